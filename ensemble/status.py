"""What the engine says of itself."""

from msgspec import Struct

from ensemble.batch import Label, Task
from ensemble.genome import Window
from ensemble.incidents import Incident


class MemberStatus(Struct, frozen=True):
    name: str
    learner: str
    feature_step: str
    tuner: str
    window: Window
    detector: str
    weight: float | None
    error: float | None
    """Its recent log loss or RMSE."""
    alarms: int
    alarm_refits: int
    refits: int
    drifting: bool


class Totals(Struct):
    """Counts since the model began."""

    member_alarms: int = 0
    global_alarms: int = 0
    input_alarms: int = 0
    refits: int = 0
    searches: int = 0
    promotions: int = 0
    challengers_dropped: int = 0
    rollbacks: int = 0


class Status(Totals, kw_only=True):
    task: Task
    rows: int
    """How many it has predicted."""
    events_learned: int
    error: float | None
    """The RMSE, or the share of wrong classes, of the latest answers that have a label."""
    baseline_error: float | None
    """The same, of the recent mean or the recently commonest class."""
    log_loss: float | None
    average_precision: float | None
    """That of the positive class or, if there is none, the mean over the classes."""
    positive: Label | None
    keys: int | None
    """How many keys have a level."""
    classes: list[Label]
    features: list[str]
    searching: bool
    challenger: bool
    trial_progress: float | None
    """The share of its longest trial that the challenger has had."""
    frozen: bool
    version: int
    """That of the ensemble."""
    incidents: int
    incident: Incident | None
    """The one that is open."""
    members: list[MemberStatus]
