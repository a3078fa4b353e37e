"""The model: a two-level ensemble that follows a stream as it drifts. No I/O, clock or thread."""

from ensemble.batch import Answer, Batch, Label, Notice, Predictions, Task, Ticket
from ensemble.commands import Command, Version
from ensemble.engine import Engine
from ensemble.estimators import Classifier, Regressor
from ensemble.genome import Gene, Genome, Step
from ensemble.incidents import Incident
from ensemble.news import News, Outcome
from ensemble.rows import Rows, Value
from ensemble.scores import Reading
from ensemble.searching import Searcher, SearchRequest
from ensemble.snapshot import Review, Snapshot
from ensemble.state import Frozen, freeze, thaw
from ensemble.status import MemberStatus, Status
from ensemble.warming import warm_up

__all__ = [
    "Answer",
    "Batch",
    "Classifier",
    "Command",
    "Engine",
    "Frozen",
    "Gene",
    "Genome",
    "Incident",
    "Label",
    "MemberStatus",
    "News",
    "Notice",
    "Outcome",
    "Predictions",
    "Reading",
    "Regressor",
    "Review",
    "Rows",
    "SearchRequest",
    "Searcher",
    "Snapshot",
    "Status",
    "Step",
    "Task",
    "Ticket",
    "Value",
    "Version",
    "freeze",
    "thaw",
    "warm_up",
]
