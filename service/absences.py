"""Features that labelled rows have and rows to predict never do, such as a field of the outcome itself."""

import math
from collections.abc import Mapping, Sequence

from service.note import Note

_CHANCE = 1e-6
"""A feature is named once a run of absences this long would be this unlikely in labelled rows."""


class Absences:
    """Each HTTP worker counts its own rows, and all report the verdict of the last whose verdict changed."""

    def __init__(self, shared: Note) -> None:
        self._shared = shared
        self._runs: dict[str, int] = {}
        self._verdict: list[str] | None = None

    def note(self, missing: Sequence[str]) -> None:
        """Take the model's features that one more row lacked."""
        if (runs := self._runs) or missing:
            self._runs = {name: runs.get(name, 0) + 1 for name in missing}

    def judge(self, presence: Mapping[str, float]) -> None:
        """`presence` has each feature's share of the labelled rows. It takes 20 rows at least."""
        verdict = [
            name
            for name, run in self._runs.items()
            if run * math.log1p(-min(0.5, presence.get(name, 0))) < math.log(_CHANCE)
        ]
        if verdict != self._verdict:
            self._verdict = verdict
            self._shared.write(verdict)

    def never_sent(self, presence: Mapping[str, float]) -> list[str]:
        return [name for name in self._shared.read(list[str]) if presence.get(name)]
