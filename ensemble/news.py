"""What comes of a batch: its predictions, and what happened on the way."""

from collections.abc import Iterable

from msgspec import Struct

from ensemble.batch import Notice, Predictions, Ticket
from ensemble.incidents import Incident
from ensemble.scores import Reading
from ensemble.state import clone


class News(Struct):
    notices: list[Notice] = []
    readings: list[Reading] = []
    """One for each review."""
    incidents: list[Incident] = []
    """An incident as it stood each time that it was opened, added to or closed."""

    def add_incidents(self, incidents: Iterable[Incident]) -> None:
        self.incidents += map(clone, incidents)


class Outcome(Struct, frozen=True):
    predictions: Predictions
    """One for each of the batch's rows."""
    tickets: dict[int, Ticket]
    """By row, for the rows that still wait for a label."""
    rejected: list[tuple[int, str]]
    """The steps left out, each with the reason. A rejected label leaves its row waiting, if it was."""
    news: News

    @property
    def notices(self) -> list[Notice]:
        return self.news.notices
