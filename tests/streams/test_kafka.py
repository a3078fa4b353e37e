import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from kafka import KafkaProducer, TopicPartition

from streams.errors import BadEvent, Unavailable
from streams.kafka import KafkaOutputs, KafkaSource, KafkaWriter
from streams.log import MAX_EVENT_BYTES, Record
from tests.kafka.broker import free_ports
from tests.streams.reading import numbered, read, until, values


@pytest.fixture
def opened(kafka):
    with ExitStack() as stack:
        yield lambda kind, topic: stack.enter_context(closing(kind(kafka.address, topic)))


def produce(kafka, topic, events, partition=lambda number: 0, **settings):
    """Send numbered events, each stamped with its number."""
    with KafkaProducer(bootstrap_servers=kafka.address, linger_ms=20, **settings) as producer:
        for event in events:
            number = int(event[:10])
            producer.send(topic, event, partition=partition(number), timestamp_ms=1_000 + number)


def test_a_backlog_is_merged_by_timestamp_and_resumes_midway(kafka, opened):
    topic = kafka.create_topic(partitions=6)
    # Several fetches' worth, unevenly spread, with one partition empty.
    events = [event.ljust(400) for event in numbered(15_000)]
    produce(kafka, topic, events, partition=lambda number: max(0, number % 12 - 7))
    first, second = opened(KafkaSource, topic), opened(KafkaSource, topic)
    assert first.lag() == {0: 10_000, 1: 1_250, 2: 1_250, 3: 1_250, 4: 1_250, 5: 0}
    records = read(first, 9_001)
    second.seek(first.positions())
    assert values(records + read(second, 5_999)) == events


def test_added_partitions_and_a_broker_restart_lose_nothing(kafka, opened):
    topic = kafka.create_topic(partitions=2)
    source, writer = opened(KafkaSource, topic), opened(KafkaWriter, topic)
    writer.append(numbered(100))
    records = read(source, 30)
    with kafka.admin() as admin:
        admin.create_partitions({topic: 4})
    until(lambda: len(source.lag()) == 4)
    produce(kafka, topic, numbered(100, 100), partition=lambda number: number % 4)
    records += read(source, 30)
    kafka.restart()
    writer.append(numbered(100, 200))
    records += read(source, 240)
    assert sorted(map(int, values(records))) == list(range(300))
    assert (source.poll(10, 0.2), source.gaps) == ([], 0)


def test_aborted_records_are_never_read_and_lag_reaches_zero(kafka, opened):
    topic = kafka.create_topic()
    with KafkaProducer(bootstrap_servers=kafka.address, transactional_id=topic) as producer:
        producer.init_transactions()
        for value in (b"aborted", b"kept", b"aborted", b"kept", b"aborted"):
            producer.begin_transaction()
            producer.send(topic, value).get()
            (producer.commit_transaction if value == b"kept" else producer.abort_transaction)()
    source = opened(KafkaSource, topic)
    records = []
    until(lambda: records.extend(source.poll(10, 0.1)) or source.positions()["offsets"] == {"0": 10})
    assert (values(records), source.lag()) == ([b"kept", b"kept"], {0: 0})


def test_records_deleted_past_the_checkpoint_are_a_gap(kafka, opened, caplog):
    topic = kafka.create_topic()
    produce(kafka, topic, numbered(50))
    source = opened(KafkaSource, topic)
    read(source, 10)
    with kafka.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 30})
    source.seek(source.positions())
    assert (values(read(source, 20)), source.gaps) == (numbered(20, 30), 1)
    assert "no longer holds offset 10" in caplog.text

    fresh = opened(KafkaSource, topic)
    assert (values(read(fresh, 20)), fresh.gaps) == (numbered(20, 30), 0)


@pytest.mark.parametrize("length", [5, 40])
def test_a_recreated_topic_is_read_from_its_start(kafka, opened, length):
    topic = kafka.create_topic()
    produce(kafka, topic, numbered(20))
    running, restarted = opened(KafkaSource, topic), opened(KafkaSource, topic)
    read(running, 20)
    restarted.seek(running.positions())
    with kafka.admin() as admin:
        admin.delete_topics([topic])
    kafka.create_topic(name=topic)
    produce(kafka, topic, numbered(length, 100))
    for source in (running, restarted):
        assert (values(read(source, length)), source.gaps) == (numbered(length, 100), 1)


def test_every_codec_and_a_tombstone_are_read(kafka, opened):
    topic = kafka.create_topic()
    events = [event.ljust(500) for event in numbered(4)]
    for event, codec in zip(events, ["gzip", "snappy", "lz4", "zstd"], strict=True):
        produce(kafka, topic, [event], compression_type=codec)
    with KafkaProducer(bootstrap_servers=kafka.address) as producer:
        producer.send(topic, None, key=b"gone")
    assert values(read(opened(KafkaSource, topic), 5)) == [*events, b""]


def test_only_a_commit_moves_the_offsets_that_lag_tools_see(kafka, opened):
    topic = kafka.create_topic()
    produce(kafka, topic, numbered(20))
    source = opened(KafkaSource, topic)
    read(source, 5)
    checkpoint = source.positions()
    read(source, 15)
    source.commit(checkpoint)
    until(lambda: source.poll(1, 0.1) == [] and not source._uncommitted)
    with kafka.admin() as admin:
        offsets = admin.list_group_offsets(source.group)[source.group]
    assert offsets[TopicPartition(topic, 0)].offset == 5


def test_events_with_one_id_share_a_partition(kafka, opened):
    topic = kafka.create_topic(partitions=4)
    writer = opened(KafkaWriter, topic)
    for _ in range(3):
        writer.append(numbered(20), [f"id{number}" for number in range(20)])
    places = {(record.value, record.partition) for record in read(opened(KafkaSource, topic), 60)}
    assert len(places) == 20
    assert len({partition for _, partition in places}) > 1


def test_a_missing_topic_is_named_not_created_and_used_once_it_exists(kafka, opened):
    topic = f"later-{uuid.uuid4().hex}"
    source, writer = opened(KafkaSource, topic), opened(KafkaWriter, topic)
    for call in (lambda: source.poll(1, 0), lambda: writer.append([b"1"])):
        with pytest.raises(Unavailable, match=f'"{topic}" does not exist'):
            call()
    kafka.create_topic(name=topic)
    writer.append([b"1"])
    assert values(read(source, 1)) == [b"1"]


def test_an_oversized_event_is_refused_and_the_largest_is_written(kafka, opened):
    topic = kafka.create_topic()
    writer = opened(KafkaWriter, topic)
    with pytest.raises(BadEvent, match="the limit is 1,000,000"):
        writer.append([b"1", b"x" * (MAX_EVENT_BYTES + 1)])
    writer.append([b"x" * MAX_EVENT_BYTES])
    assert values(read(opened(KafkaSource, topic), 1)) == [b"x" * MAX_EVENT_BYTES]


def test_outputs_create_their_topics(kafka, opened):
    topic = kafka.create_topic()
    outputs = opened(KafkaOutputs, topic)
    outputs.prediction("a1", b'{"prediction":3}')
    outputs.dead_letter(Record(b"oops", 0, 7, 0.0), "not JSON")
    outputs.flush()
    assert values(read(opened(KafkaSource, f"{topic}.predictions"), 1)) == [b'{"prediction":3}']
    (letter,) = read(opened(KafkaSource, f"{topic}.dead-letters"), 1)
    assert json.loads(letter.value) == {"reason": "not JSON", "partition": 0, "offset": 7, "value": "oops"}


def test_an_output_topic_that_cannot_be_created_is_named_and_nothing_is_lost(kafka, opened):
    topic = kafka.create_topic()
    # Kafka refuses a name that differs from another only in "." and "_".
    obstacle = kafka.create_topic(name=f"{topic}_predictions")
    outputs = opened(KafkaOutputs, topic)
    outputs.prediction("a1", b"{}")
    with pytest.raises(Unavailable, match=rf'cannot create .*"{topic}\.predictions" .*collides'):
        outputs.flush()
    with kafka.admin() as admin:
        admin.delete_topics([obstacle])
    outputs.flush()
    assert values(read(opened(KafkaSource, f"{topic}.predictions"), 1)) == [b"{}"]


def test_an_unreachable_broker_is_named_and_leaves_no_thread(monkeypatch):
    monkeypatch.setattr("streams.kafka.cluster._BOOTSTRAP_MS", 200)
    address = f"127.0.0.1:{free_ports(1)[0]}"
    threads = set(threading.enumerate())
    with pytest.raises(Unavailable, match=f"cannot reach Kafka at {address}"):
        KafkaSource(address, "events").poll(1, 0)
    assert set(threading.enumerate()) <= threads


def test_threads_share_one_failed_attempt_to_connect(monkeypatch):
    monkeypatch.setattr("streams.kafka.cluster._BOOTSTRAP_MS", 500)
    writer = KafkaWriter(f"127.0.0.1:{free_ports(1)[0]}", "events")
    with ThreadPoolExecutor(8) as pool:
        errors = [done.exception() for done in [pool.submit(writer.append, [b"1"]) for _ in range(8)]]
    assert all("cannot reach Kafka" in str(error) for error in errors)
    assert sum(error.__cause__ is not None for error in errors) < 8
