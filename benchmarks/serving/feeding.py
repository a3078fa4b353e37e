"""The parts that feed a model without HTTP: `kafka`, `files` and `python`."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from kafka import KafkaProducer

from benchmarks import speed
from benchmarks.environment import call
from benchmarks.replay import replay
from benchmarks.serving import peer, servers
from benchmarks.serving.results import Result
from benchmarks.serving.workloads import Workload
from benchmarks.streams import Stream
from tests.kafka.broker import Broker
from tests.pausing import paused


def kafka(workloads: Sequence[Workload], python: str) -> Iterator[Result]:
    with TemporaryDirectory() as folder:
        broker = Broker(Path(folder))
        broker.start()
        try:
            for workload in workloads:
                topic, name = broker.create_topic(), workload.stream.name
                rate = _kafka_rate(workload, broker.address, topic)
                other = call(python, peer.kafka_rate, broker.address, topic, workload.lesson)
                target = 5 if workload.has_targets else None
                yield Result("kafka", "Kafka to learned", name, rate, "kafka-python", other, target)
        finally:
            broker.stop()


def _kafka_rate(workload: Workload, address: str, topic: str) -> float:
    """The learner is stopped while the topic fills, so that the producer's work is not timed."""
    with servers.surefoot("--kafka", address, "--topic", topic) as service:
        service.until(lambda status: status["source"]["lag"])
        learner = service.status()["learner"]["pid"]
        producer = KafkaProducer(bootstrap_servers=address, linger_ms=50, batch_size=1 << 18)
        with paused(learner), closing(producer):
            for event in workload.events:
                producer.send(topic, msgspec.json.encode(event))
            producer.flush()
        start = time.perf_counter()
        service.learned(len(workload.events))
        return len(workload.events) / (time.perf_counter() - start)


def file(workload: Workload, python: str) -> Result:
    stream = workload.stream
    rate = replay(stream, delay=None, search=False).events_per_second
    other = call(python, peer.file_rate, stream.path, stream.target, workload.lesson)
    return Result("files", "`replay --no-search`", stream.name, rate, "a CSV loop", other)


def one_by_one(stream: Stream, python: str) -> Result:
    rate, other = call(sys.executable, speed.surefoot_rate, stream), call(python, speed.river_rate, stream)
    return Result("python", "`predict_one`, `learn_one`", stream.name, rate, "the same loop", other)
