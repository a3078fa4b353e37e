"""The peers part: scores every case that has no result yet."""

from collections.abc import Collection, Sequence

from benchmarks import store
from benchmarks.peers.catalogue import cases
from benchmarks.peers.inputs import Inputs
from benchmarks.protocol import error
from benchmarks.streams import Stream


def measure(streams: Sequence[Stream], peers: Collection[str], again: bool) -> None:
    for stream in streams:
        inputs = Inputs.of(stream)
        for case in cases(stream.task):
            key = {
                "set": stream.group,
                "stream": stream.name,
                "delay": case.delay,
                "peer": case.peer.name,
                "uses_labels": case.uses_labels,
            }
            if case.peer.name in peers and (again or not store.PEERS.has(**key)):
                predictions = case.prepare(inputs)()
                store.PEERS.put(
                    **key, task=stream.task, error=error(predictions, inputs.labels, stream.classes)
                )
