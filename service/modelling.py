"""The engine and the join that the settings describe."""

from datetime import timedelta

from ensemble import Engine, Label, Status, Task
from service.errors import UserError
from service.join import JoinRules
from service.settings import ModelSettings, ServeSettings
from streams.errors import BadEvent
from streams.values import parse_label, quoted


def new_engine(settings: ModelSettings, task: Task, delay: int | timedelta | None) -> Engine:
    rows, seconds = (None, delay.total_seconds()) if isinstance(delay, timedelta) else (delay, 0.0)
    try:
        engine = Engine(task, rows, settings.seed, key=settings.key, horizon=seconds)
    except ValueError as error:  # The settings have vouched for all but the engine's limit on the delay.
        raise UserError(f"--label-delay: {error}") from None
    return deciding(engine, settings)


def deciding(engine: Engine, settings: ModelSettings) -> Engine:
    """The engine with these settings' threshold, which may change from one start to the next."""
    if engine.task == "regression" and (settings.threshold, settings.positive) != (None, None):
        raise UserError("--threshold and --positive are for classification")
    engine.positive, engine.threshold = settings.positive, settings.threshold
    return engine


def undecided(settings: ModelSettings, status: Status) -> list[str]:
    """Why a threshold or a positive class has no effect. The class may yet come, so it is no error."""
    if status.positive is not None or len(status.classes) < 2:
        return []
    if settings.positive is not None:
        return [f"--positive {quoted(settings.positive)} is none of the classes that have come"]
    needed = settings.threshold is not None and (len(status.classes) > 2 or status.log_loss is not None)
    return ["--threshold has no effect: with these classes, it needs --positive"] if needed else []


def default_label(settings: ModelSettings, task: Task) -> Label | None:
    try:
        return parse_label(settings.default_label, task)
    except BadEvent as error:
        raise UserError(f"--default-label: {error}") from None


def join_rules(settings: ServeSettings) -> JoinRules:
    timeout = settings.label_timeout.total_seconds() if settings.label_timeout else None
    default = default_label(settings, settings.task)
    own_time = settings.time is not None
    own_clock = not own_time and settings.kafka is None
    return JoinRules(settings.join_window, settings.max_pending, timeout, default, own_time, own_clock)
