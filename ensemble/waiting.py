"""The labelled rows that the label delay holds back, oldest first."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from ensemble.arrays import Floats
from ensemble.batch import Ticket


class _Run(Struct):
    """Tickets that share a layout, which is stored once for all of them."""

    layout: bytes
    values: list[bytes]


class Held(Struct):
    runs: list[_Run] = []
    labels: list[float] = []

    def __len__(self) -> int:
        return len(self.labels)

    def oldest_labels(self, count: int) -> Floats:
        return np.array(self.labels[:count], np.float64)

    def hold(self, tickets: Sequence[Ticket], labels: Floats) -> None:
        for ticket in tickets:
            if not self.runs or self.runs[-1].layout != ticket.layout:
                self.runs.append(_Run(ticket.layout, []))
            self.runs[-1].values.append(ticket.values)
        self.labels += labels.tolist()

    def release(self, count: int) -> list[Ticket]:
        del self.labels[:count]
        tickets: list[Ticket] = []
        while wanted := count - len(tickets):
            run = self.runs[0]
            tickets += [Ticket(run.layout, values) for values in run.values[:wanted]]
            del run.values[:wanted]
            if not run.values:
                del self.runs[0]
        return tickets
