import json
import uuid
from contextlib import closing

import pytest
from kafka import KafkaProducer

from streams.kafka import KafkaSource
from tests.service.harness import eventually, linear_events


def per_member(metrics, name):
    return {key[1]: value for key, value in metrics.items() if key[0] == name}


def read(kafka, topic):
    with closing(KafkaSource(kafka.address, topic)) as source:
        return [json.loads(record.value) for record in eventually(lambda: source.poll(10, 1))]


def test_a_concept_reverses(serve, kafka):
    topic = kafka.create_topic()
    service = serve("--kafka", kafka.address, "--topic", topic).start()
    sent = 0

    def feed(slope, count=100):
        """Send events and wait for them. `/predict` must answer all the while."""
        nonlocal sent
        for event in linear_events(count, seed=sent, slope=slope):
            producer.send(topic, json.dumps(event).encode())
        producer.flush()
        sent += count
        status = service.until(
            lambda status: (sent == count or predict()) and status["events_learned"] == sent
        )
        for member in status["members"]:
            assert member["alarm_refits"] == member["alarms"]
        metrics = service.metrics()
        alarms = per_member(metrics, "surefoot_member_alarms_total")
        for member, refits in per_member(metrics, "surefoot_member_alarm_refits_total").items():
            assert refits <= alarms[member], "a member was refitted for another's alarm"
        return status

    def predict():
        return service.predict(x=1, city="Oslo")

    def settled(status):
        return status["searches"] and not status["searching"]

    with closing(KafkaProducer(bootstrap_servers=kafka.address)) as producer:
        feed(3, 1_500)
        eventually(lambda: settled(feed(3, 20)))
        assert predict()["prediction"] == pytest.approx(4, abs=0.3)
        before, calm = service.status(), service.metrics()

        eventually(lambda: feed(-3, 20)["searches"] > before["searches"])
        eventually(lambda: settled(feed(-3, 20)))
        after, metrics = feed(-3, 1_000), service.metrics()

    assert predict()["prediction"] == pytest.approx(-2, abs=0.3)
    assert after["error"] < 0.5
    notices = [notice for notice in after["notices"] if notice["events_learned"] > before["events_learned"]]
    kinds = [notice["kind"] for notice in notices]
    assert "search" in kinds[kinds.index("global_alarm") :]
    alarmed, refitted = (
        {n["member"] for n in notices if n["kind"] == kind} for kind in ("member_alarm", "refit")
    )
    assert alarmed and refitted - {None} == alarmed

    for name in ("surefoot_member_alarms_total", "surefoot_member_alarm_refits_total"):
        was, now = per_member(calm, name), per_member(metrics, name)
        assert {int(member) for member in now if now[member] > was[member]} == alarmed
    for name in ("global_alarms", "searches", "refits", "events_learned"):
        assert metrics[f"surefoot_{name}_total"] == after[name] > before[name]
    assert metrics["surefoot_promotions_total"] == after["promotions"]
    assert metrics["surefoot_prequential_error"] == after["error"]
    assert metrics["surefoot_failed_searches_total"] == 0
    eventually(lambda: service.metrics()["surefoot_lag_events", "0"] == 0)


def test_a_missing_topic_is_named_and_waited_for(serve, kafka):
    topic = f"late-{uuid.uuid4().hex[:8]}"
    service = serve("--kafka", kafka.address, "--topic", topic, "--no-search").start()
    outage = service.until(lambda status: status["source"]["outage"])["source"]["outage"]
    assert f'"{topic}" does not exist' in outage and outage in service.output()
    assert service.metrics()["surefoot_source_up"] == 0
    response = service.http.post("/events", json=next(linear_events(1)))
    assert response.status_code == 503 and topic in response.json()["detail"]

    kafka.create_topic(name=topic)
    with closing(KafkaProducer(bootstrap_servers=kafka.address)) as producer:
        producer.send(topic, b"garbage").get()
    service.send([*linear_events(200), {"id": "a1", "features": {"x": 1, "city": "Oslo"}}])
    status = service.learned(200)
    assert (status["source"]["outage"], status["events_rejected"]) == (None, 1)
    (letter,), (emitted,) = read(kafka, f"{topic}.dead-letters"), read(kafka, f"{topic}.predictions")
    assert letter["value"] == "garbage"
    assert (emitted["id"], emitted["prediction"]) == ("a1", pytest.approx(4, abs=0.5))
    assert service.stop() == 0
