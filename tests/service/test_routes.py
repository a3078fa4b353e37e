import json
import math
import sqlite3
from contextlib import closing

import pytest

from service.hot_routes import LARGEST_BODY
from streams.embedded import EmbeddedWriter
from tests.service.harness import Service, linear_events


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("routes")


@pytest.fixture(scope="module")
def service(folder):
    """A regression service that has learned `3x + [Oslo]`."""
    flags = ["--task", "regression", "--target", "price", "--data-dir", folder, "--no-search"]
    with closing(Service(folder, "serve", *flags)) as service:
        service.start().send(linear_events(600))
        service.learned(600)
        yield service
        assert "Traceback" not in service.output()


def output(folder, table):
    with closing(sqlite3.connect(folder / "log.sqlite")) as sql:
        return [json.loads(value) for (value,) in sql.execute(f"SELECT value FROM {table}")]


def test_get_and_post_give_the_same_answers(service):
    one = service.predict(x=1, city="Oslo")
    assert one.keys() == {"prediction", "interval", "model_version"}
    assert one["prediction"] == pytest.approx(4, abs=0.3)
    assert one["interval"][0] < one["prediction"] < one["interval"][1]
    row = {"x": 1, "city": "Oslo"}
    assert service.http.post("/predict", json=row).json() == one
    assert service.http.post("/predict", json={"features": row}).json() == one
    many = service.http.post("/predict", json=[row, {"x": -1, "city": "Rome"}] * 1_000).json()
    assert [answer["prediction"] for answer in many] == pytest.approx([4, -3] * 1_000, abs=0.3)
    assert service.http.post("/predict", json=[]).json() == []


def test_predicting_changes_nothing(service):
    before = service.predict(x=1, city="Oslo")
    assert math.isfinite(service.predict(x=1e308, city="Atlantis")["prediction"])
    assert service.predict(x=1, city="Oslo") == before


def test_nan_and_empty_are_missing_and_odd_names_are_listed(service):
    absent = service.predict(city="Oslo")
    assert absent["missing"] == ["x"]
    for x in ("nan", ""):
        assert service.predict(x=x, city="Oslo")["prediction"] == absent["prediction"]
    assert service.predict(x=1, ctiy="Oslo")["unknown"] == ["ctiy"]
    assert math.isfinite(service.predict()["prediction"])


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/predict?x=abc", None, 422, "x: "),
        ("GET", "/predict?x=1e999", None, 422, "x: "),
        ("GET", "/predict?ex=1", None, 422, '"ex"'),
        ("GET", "/predict?x=1&x=2", None, 422, '"x" is given more than once'),
        ("GET", "/predict?x=1&city=%ff", None, 400, "UTF-8"),
        ("POST", "/predict", b"", 400, "not JSON"),
        ("POST", "/predict", b"\xff\xfe", 400, "not JSON"),
        ("POST", "/predict", b"[" * 100_000, 400, "not JSON"),
        ("POST", "/predict", b"3", 422, "a row is a JSON object"),
        ("POST", "/predict", b'{"x": 1e999}', 422, '"x"'),
        ("POST", "/predict", b'{"x": 1' + b"0" * 400 + b"}", 422, '"x"'),
        ("POST", "/predict", b'[{"x": 1}, {"x": [1]}]', 422, 'row 1: feature "x"'),
        ("POST", "/predict", b'{"x": 1, "id": {}}', 422, "id"),
        ("POST", "/predict?id=7", b'{"x": 1}', 422, "in the body"),
        ("PUT", "/predict", None, 405, "GET or POST"),
        ("GET", "/events", None, 405, "POST"),
        ("POST", "/events", b" ", 400, "empty"),
        ("POST", "/events", b" " * (LARGEST_BODY + 1), 413, "several requests"),
    ],
    ids=lambda value: str(value[:24] if isinstance(value, bytes) else value),
)
def test_a_bad_request_names_its_cause(service, method, path, body, status, cause):
    response = service.http.request(method, path, content=body)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_broken_events_are_rejected_and_their_neighbours_learned(service):
    before = service.status()
    good = b'{"x": 1, "city": "Oslo", "price": 4}'
    lines = [good, b"{oops", b'{"x": 1, "price": "n/a"}', good]
    response = service.http.post("/events", content=b"\n".join(lines))
    assert (response.status_code, response.json()["accepted"]) == (202, 2)
    broken, unusable = response.json()["rejected"]
    assert (broken["index"], unusable) == (1, {"index": 2, "reason": 'label "n/a" is not a number'})
    assert service.http.post("/events", content=good).json() == {"accepted": 1, "rejected": []}
    assert service.http.post("/events", content=b"{oops").status_code == 422
    after = service.learned(before["events_learned"] + 3)
    assert after["events_rejected"] == before["events_rejected"] + 3
    assert service.metrics()["surefoot_events_rejected_total"] == after["events_rejected"]


def test_garbage_in_the_log_becomes_a_dead_letter(service, folder):
    before = service.status()
    with closing(EmbeddedWriter(folder / "log.sqlite")) as writer:
        writer.append([b"garbage", b'{"x": 0, "city": "Rome", "price": 0}'])
    assert service.learned(before["events_learned"] + 1)["events_rejected"] == before["events_rejected"] + 1
    (letter,) = output(folder, "dead_letters")
    assert letter["value"] == "garbage" and "not JSON" in letter["reason"]


def test_rows_and_labels_join_by_id(service, folder):
    learned, row = service.status()["events_learned"], {"x": 1, "city": "Oslo"}
    assert service.predict(id="served", **row)["id"] == "served"
    service.send([{"id": "sent", "features": row}, {"id": "early", "label": 4}])
    status = service.until(lambda status: status["join"]["labels_waiting"])
    assert (status["events_learned"], status["join"]["rows_waiting"]) == (learned, 2)
    (emitted,) = output(folder, "predictions")
    assert (emitted["id"], emitted["prediction"]) == ("sent", pytest.approx(4, abs=0.3))

    labels = [{"id": id_, "label": 4} for id_ in ("served", "sent", "sent")]
    service.send([*labels, {"id": "early", "features": row}])
    join = service.learned(learned + 3)["join"]
    assert (join["rows_waiting"], join["labels_waiting"], join["duplicates"]) == (0, 0, 1)


def test_the_schema_and_the_pages_are_served(service):
    paths = service.http.get("/openapi.json").json()["paths"]
    assert paths.keys() == {"/predict", "/events", "/status", "/metrics", "/healthz", "/readyz", "/"}
    assert paths["/predict"].keys() == {"get", "post"}
    assert "swagger" in service.http.get("/docs").text
    page = service.http.get("/")
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "<h1>Surefoot</h1>" in page.text and "://" not in page.text


def test_requests_are_timed_and_add_no_series(service):
    before = service.metrics()
    service.predict(x=1, **{"<script>": 1})
    service.http.get("/no/such/page")
    after = service.metrics()
    assert after.keys() == before.keys()
    timed = ("surefoot_request_duration_seconds_count", "/predict", "2xx")
    assert after[timed] == before[timed] + 1


def test_a_classifier_from_its_first_moment(serve):
    service = serve("--no-search", task="classification").start()
    status, metrics = service.status(), service.metrics()
    assert (status["events_learned"], status["events_rejected"], status["searches"]) == (0, 0, 0)
    names = {key: key if isinstance(key, str) else key[0] for key in metrics}
    assert all(name.startswith("surefoot_") for name in names.values())
    assert {metrics[key] for key, name in names.items() if name.endswith("_total")} == {0}
    assert {"surefoot_member_alarms_total", "surefoot_global_alarms_total"} <= set(names.values())
    for path in ("/predict?x=1", "/readyz"):
        response = service.http.get(path)
        assert (response.status_code, response.json()) == (503, {"detail": status["not_ready"]})

    # With nothing but /predict and labels, a model must still come about.
    for number, event in enumerate(linear_events(200)):
        service.http.get("/predict", params={"id": number, **event["features"]})
        service.send([{"id": number, "label": event["features"]["x"] > 0}])
    service.learned(200)
    assert service.http.get("/readyz").status_code == 200
    answer = service.predict(x=-1.5, city="Oslo")
    assert answer["prediction"] is False
    assert answer["probabilities"].keys() == {"true", "false"}
    assert sum(answer["probabilities"].values()) == pytest.approx(1)
