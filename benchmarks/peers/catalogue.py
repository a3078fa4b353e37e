"""Which peers run on which streams, and in which cases."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.peers import learners
from benchmarks.peers.inputs import Inputs
from benchmarks.protocol import DELAYS

CLASSES, NUMBERS = ("classification",), ("regression",)


@dataclass(frozen=True)
class Peer:
    name: str
    prepare: Callable[[Inputs, int], learners.Run]
    tasks: tuple[str, ...] = CLASSES + NUMBERS
    delays: tuple[int, ...] = DELAYS
    own_history: bool = False
    """It reads earlier labels itself. Any other peer runs twice: with and without the last known one."""


@dataclass(frozen=True)
class Case:
    peer: Peer
    delay: int
    uses_labels: bool

    def prepare(self, inputs: Inputs) -> learners.Run:
        if self.uses_labels and not self.peer.own_history:
            inputs = inputs.with_last_label(self.delay)
        return self.peer.prepare(inputs, self.delay)


PEERS = (
    Peer("last-label", learners.last_label, own_history=True),
    Peer("lightgbm-window", learners.lightgbm_window),
    Peer("lightgbm-history", learners.lightgbm_history, own_history=True),
    Peer("lightgbm-change", learners.lightgbm_change, NUMBERS, own_history=True),
    Peer("moa-arf", learners.moa_arf),
    Peer("moa-srp", learners.moa_srp, CLASSES),
    Peer("moa-samknn", learners.moa_samknn, CLASSES),
    Peer("moa-soknl", learners.moa_soknl, NUMBERS),
    Peer("river-arf", learners.river_arf, delays=(0,)),
)


def cases(task: str) -> Iterator[Case]:
    for peer in PEERS:
        for delay in peer.delays if task in peer.tasks else ():
            for uses_labels in (True,) if peer.own_history else (False, True):
                yield Case(peer, delay, uses_labels)
