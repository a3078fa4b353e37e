"""The model: a two-level ensemble that follows a stream as it drifts. No I/O, clock or thread."""

from ensemble.batch import Answer, Batch, Label, Notice, Outcome, Predictions, Task, Ticket
from ensemble.engine import Engine
from ensemble.estimators import Classifier, Regressor
from ensemble.genome import Gene, Genome, Step
from ensemble.rows import Rows, Value
from ensemble.searching import Searcher, SearchRequest
from ensemble.snapshot import Review, Snapshot
from ensemble.state import Frozen, freeze, thaw
from ensemble.status import MemberStatus, Status
from ensemble.warming import warm_up

__all__ = [
    "Answer",
    "Batch",
    "Classifier",
    "Engine",
    "Frozen",
    "Gene",
    "Genome",
    "Label",
    "MemberStatus",
    "Notice",
    "Outcome",
    "Predictions",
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
    "freeze",
    "thaw",
    "warm_up",
]
