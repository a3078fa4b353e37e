import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from service.errors import UserError
from service.send import send
from service.settings import SendSettings
from streams.events import Decoder, Event
from streams.kafka import KafkaSource
from tests.kafka.broker import free_ports
from tests.streams.reading import read


@pytest.fixture
def service():
    """A `POST /events` that rejects the label 13, and is down once it has had `limit` requests."""
    state = SimpleNamespace(requests=[], limit=None)

    class Events(BaseHTTPRequestHandler):
        def do_POST(self):
            events = list(map(json.loads, self.rfile.read(int(self.headers["content-length"])).splitlines()))
            if self.path != "/events" or len(state.requests) == state.limit:
                status, answer = 503, {"detail": "the disk is full"}
            else:
                state.requests.append(events)
                bad = [
                    {"index": i, "reason": "unlucky"} for i, e in enumerate(events) if e.get("label") == 13
                ]
                status, answer = 202, {"accepted": len(events) - len(bad), "rejected": bad}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Events) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        state.url = f"http://127.0.0.1:{server.server_port}"
        yield state
        server.shutdown()


def send_text(folder, text, name="events.csv", **settings):
    (folder / name).write_text(text)
    send(SendSettings(file=folder / name, target="y", **settings))


def test_rows_are_sent_and_rejections_are_named_by_row(service, tmp_path, capsys):
    send_text(tmp_path, "x,city,y\n1.5,Oslo,0\n1,2\n2,,13\n3,Bergen,\n", url=service.url + "/")
    assert service.requests == [
        [
            {"features": {"x": 1.5, "city": "Oslo"}, "label": 0},
            {"features": {"x": 2, "city": None}, "label": 13},
        ]
    ]
    out, err = capsys.readouterr()
    assert out == "Sent 1 event to the service; 3 rejected.\n"
    assert sorted(line[:6] for line in err.splitlines()) == ["row 2:", "row 3:", "row 4:"]
    assert "row 3: unlucky" in err


def test_json_lines_keep_their_ids_and_shapes(service, tmp_path):
    events = [{"id": "a", "features": {"x": 1}, "at": 60}, {"id": "a", "label": 2}]
    send_text(tmp_path, "\n".join(map(json.dumps, [*events, {"x": 1, "y": 2}])), "a.jsonl", url=service.url)
    assert service.requests == [[*events, {"features": {"x": 1}, "label": 2}]]


def test_the_rate_spaces_events_out(service, tmp_path, monkeypatch):
    naps = []
    monkeypatch.setattr("service.send.time", SimpleNamespace(monotonic=lambda: sum(naps), sleep=naps.append))
    send_text(tmp_path, "x,y\n" + "1,2\n" * 50, url=service.url, rate=100)
    assert [len(events) for events in service.requests] == [5] * 10
    assert naps == pytest.approx([0.05] * 10)


def test_a_failure_says_how_far_the_file_got(service, tmp_path):
    service.limit = 1
    with pytest.raises(UserError, match=r"503.*disk is full.*before row 1,001 were sent"):
        send_text(tmp_path, "x,y\n" + "1,2\n" * 1_500, url=service.url)


def test_a_bad_url_and_an_empty_file_are_named(service, tmp_path):
    with pytest.raises(UserError, match="must start with http"):
        send_text(tmp_path, "x,y\n1,2\n", url="127.0.0.1:8000")
    with pytest.raises(UserError, match="cannot reach the service"):
        send_text(tmp_path, "x,y\n1,2\n", url=f"http://127.0.0.1:{free_ports(1)[0]}")
    with pytest.raises(UserError, match="no row"):
        send_text(tmp_path, "x,y\n", url=service.url)


def test_rows_reach_a_topic_in_order(kafka, tmp_path):
    topic = kafka.create_topic()
    send_text(
        tmp_path, "x,y\n" + "".join(f"{n},{n}\n" for n in range(2_500)), kafka=kafka.address, topic=topic
    )
    with closing(KafkaSource(kafka.address, topic)) as source:
        events = [Decoder("regression").decode(record.value) for record in read(source, 2_500)]
    assert events == [Event({"x": n}, n) for n in range(2_500)]
