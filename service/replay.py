"""`surefoot replay`: a file through the engine, each row predicted before its label is learned."""

import math
import sys
import time
from contextlib import ExitStack
from itertools import islice
from typing import Any

import msgspec

from ensemble import Batch, Engine, Rows, warm_up
from ga import Searches
from service.errors import UserError
from service.modelling import default_label, new_engine
from service.predictions_file import PredictionsFile, predictions_file
from service.progress import RejectedRows, progress
from service.replay_scores import ClassificationScores, RegressionScores
from service.searching import search_method
from service.settings import ReplaySettings
from service.time_order import TimeOrder
from streams.files import EventFile, FileBatch, open_events
from streams.values import Task, number, quoted

_SAMPLED_LABELS = 10_000
_MOST_NUMBERED_CLASSES = 50
_LEAST_ROWS_A_CLASS = 5
_MOST_HELD = 5_000_000
"""Far more than a service may hold under a label delay, since a replay writes no checkpoints."""

_CAPTIONS = {
    "events": "Events",
    "rejected": "Rejected",
    "events_learned": "Learned",
    "percent_wrong": "Error, percent wrong",
    "log_loss": "Log loss",
    "average_precision": "Average precision",
    "rmse": "Error, RMSE",
    "mae": "Mean absolute error",
    "percent_in_interval": "Percent in interval",
    "member_alarms": "Member alarms",
    "global_alarms": "Global alarms",
    "refits": "Refits",
    "searches": "Searches",
    "promotions": "Promotions",
    "events_per_second": "Events a second",
}


def replay(settings: ReplaySettings) -> None:
    file = open_events(settings.file, **settings.reading())
    classes = settings.threshold is not None or settings.positive is not None
    task = settings.task or ("classification" if classes else infer_task(file))
    with ExitStack() as stack:
        output = None
        if settings.predictions is not None:
            output = stack.enter_context(predictions_file(settings.predictions, settings.file))
        summary = _run(settings, file, task, output)
    print(msgspec.json.encode(summary).decode() if settings.json_output else _readable(summary))


def infer_task(file: EventFile) -> Task:
    """Text, or a few whole numbers that repeat, are classes. Says what it chose."""
    every = (label for batch in file.batches("classification") for label in batch.labels if label is not None)
    labels = list(islice(every, _SAMPLED_LABELS))
    if not labels:
        raise _nothing_to_learn(file)
    numbers = [amount for amount in map(number, labels) if amount is not None and math.isfinite(amount)]
    distinct = set(numbers)
    few = len(distinct) <= max(2, min(_MOST_NUMBERED_CLASSES, len(numbers) / _LEAST_ROWS_A_CLASS))
    task: Task
    if 2 * len(numbers) < len(labels):
        task, evidence = "classification", "its labels are not numbers"
    elif few and all(amount.is_integer() for amount in distinct):
        task, evidence = "classification", f"its labels are whole numbers, {len(distinct)} distinct"
    else:
        task, evidence = "regression", f"its labels are numbers, {len(distinct):,} distinct"
    print(f"Taking {quoted(file.target)} as {task}: {evidence}. --task overrides this.", file=sys.stderr)
    return task


def _run(
    settings: ReplaySettings, file: EventFile, task: Task, output: PredictionsFile | None
) -> dict[str, Any]:
    engine, method = _engine(settings, task), search_method(settings)
    default = default_label(settings, task)
    scores = RegressionScores() if task == "regression" else ClassificationScores(engine.labels)
    rejected, order = RejectedRows(), TimeOrder(engine.horizon)
    events = 0
    with progress("Replaying", file) as advance, ExitStack() as stack:
        warm_up()
        searches = stack.enter_context(Searches(wait=True, method=method)) if settings.search else None
        started = time.perf_counter()
        for batch in file.batches(task):
            given = batch.labels if default is None else [default if y is None else y for y in batch.labels]
            rows = _rows(batch)
            order.check(rows.times, batch.numbers)
            outcome = engine.run(Batch.labelled(rows, given), searches)
            refused = dict(outcome.rejected)
            rejected.add([*batch.rejected, *((batch.numbers[step], why) for step, why in refused.items())])
            labels = [None if step in refused else label for step, label in enumerate(given)]
            scores.add(outcome.predictions, labels)
            size = len(batch.numbers) + len(batch.rejected)
            if output is not None:
                output.add(size, [row - events - 1 for row in batch.numbers], outcome.predictions)
            events += size
            advance(events)
        engine.flush(searches)
        seconds = time.perf_counter() - started

    status = engine.status()
    if not status.events_learned:
        raise _nothing_to_learn(file)
    if output is not None and task == "classification":
        output.classes = status.classes
    return {
        "task": task,
        "events": events,
        "rejected": rejected.count,
        "events_learned": status.events_learned,
        "events_scored": scores.rows,
        **(scores.means(status) if scores.rows else {}),
        "alarms": status.member_alarms + status.global_alarms,
        "member_alarms": status.member_alarms,
        "global_alarms": status.global_alarms,
        "refits": status.refits,
        "searches": status.searches,
        "promotions": status.promotions,
        "events_per_second": round(events / seconds, 1),
    }


def _engine(settings: ReplaySettings, task: Task) -> Engine:
    """With a default label, the service learns every row at its timeout, so that is the label delay."""
    delay = settings.label_delay
    if delay is None and settings.label_timeout is not None:
        if settings.time is None:
            raise UserError("in a replay, --label-timeout needs --time, the column with each row's time")
        delay = settings.label_timeout
    engine = new_engine(settings, task, delay)
    if engine.embargo:
        engine.embargo.most = _MOST_HELD
    return engine


def _nothing_to_learn(file: EventFile) -> UserError:
    rejected = next((batch.rejected for batch in file.batches("classification")), [])
    cause = "; row {:,}: {}".format(*rejected[0]) if rejected else ""
    return UserError(f"{file.path} has no usable row with a label in {quoted(file.target)}{cause}")


def _rows(batch: FileBatch) -> Rows:
    if isinstance(batch.features, dict):
        return Rows.from_columns(batch.features, batch.times, batch.keys)
    return Rows.from_records(batch.features, batch.times, batch.keys)


def _readable(summary: dict[str, Any]) -> str:
    lines = [
        f"{caption:<22}{_figure(summary[key]):>12}"
        for key, caption in _CAPTIONS.items()
        if summary.get(key) is not None
    ]
    if not summary["events_scored"]:
        lines.append("No error to report: the file ended before the first model.")
    return "\n".join(lines)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1_000 <= value < 1e12 else f"{value:.4g}"
