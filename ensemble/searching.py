"""When the engine asks for a search, and what it needs from whoever runs one."""

from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct

from ensemble.genome import Genome
from ensemble.history import History

WARM_UP = 1024
"""The labels before the first search."""
NEW_CONCEPT = 512
"""The labels of a new concept that a search waits for."""
LANDING = 256
"""A replay's search lands this many labels after it starts."""


@dataclass(frozen=True)
class SearchRequest:
    classes: int
    """0 for regression."""
    history: History
    change: int
    """The number of the label at which the present concept began."""
    running: Genome
    winners: tuple[Genome, ...]
    seed: int


class Searcher(Protocol):
    @property
    def busy(self) -> bool:
        """Whether it has a search whose result has not been collected."""

    def start(self, request: SearchRequest) -> None:
        """Start a search, in the place of any that is under way."""

    def collect(self, due: bool) -> Genome | None:
        """The winner, once there is one. A repeatable searcher answers only, and always, when due."""


class SearchPlan(Struct):
    wanted_at: int | None = WARM_UP
    started_at: int | None = None
    change: int = 0
    history_was_full: bool = False

    def want(self, learned: int) -> None:
        self.wanted_at = learned if self.wanted_at is None else self.wanted_at

    def alarm(self, change: int) -> None:
        """A search that is already waiting keeps its turn, so a run of alarms cannot put it off."""
        self.change = change
        self.want(change + NEW_CONCEPT)
