"""Features that labelled rows have and rows to predict never do, such as a field of the outcome itself."""

import math
from collections.abc import Mapping, Sequence

_CHANCE = 1e-6
"""A feature is named once a run of absences this long would be this unlikely in labelled rows."""


class Absences:
    def __init__(self) -> None:
        self._runs: dict[str, int] = {}

    def note(self, missing: Sequence[str]) -> None:
        """Take the model's features that one more row lacked."""
        if (runs := self._runs) or missing:
            self._runs = {name: runs.get(name, 0) + 1 for name in missing}

    def never_sent(self, presence: Mapping[str, float]) -> list[str]:
        """`presence` has each feature's share of the labelled rows. It takes 20 rows at least."""
        return [
            name
            for name, run in self._runs.items()
            if run * math.log1p(-min(0.5, presence.get(name, 0))) < math.log(_CHANCE)
        ]
