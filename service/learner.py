"""The learner: the one process that reads events and changes the model."""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any, TypeVar

import msgspec

from ensemble import Engine, Frozen, Outcome, freeze, thaw, warm_up
from ga import Searches
from service.answers import answers_of
from service.checkpoints import Checkpoint, Checkpoints, Place
from service.errors import UserError
from service.folder import DataFolder
from service.join import Join, Joined, JoinState
from service.packing import PackedArray
from service.report import Report, Totals
from service.searching import search_method
from service.settings import ServeSettings, flag_of
from service.snapshots import SnapshotWriter, versions
from service.wiring import decoder_for, open_outputs, open_source
from streams.errors import BadEvent, Unavailable
from streams.events import Event
from streams.log import Record

logger = logging.getLogger(__name__)

_BATCH_EVENTS = 2_000
_IDLE_SECONDS = 0.2
_RETRY_SECONDS = 1.0
_FIXED_SETTINGS = ("task", "label_delay", "time", "key", "topic")

T = TypeVar("T")


def learn(settings: ServeSettings) -> None:
    """Restore the model, learn until SIGTERM, and checkpoint."""
    with DataFolder(settings.data_dir).for_learner(), ExitStack() as resources:
        learner = Learner(settings, resources)
        warm_up()
        # Until here there is nothing to save, and the signal ends the process at once.
        signal.signal(signal.SIGTERM, lambda *_: learner.stop())
        learner.run()


class Learner:
    def __init__(self, settings: ServeSettings, resources: ExitStack) -> None:
        folder = DataFolder(settings.data_dir)
        self._settings = settings
        self._stopping = False
        self._decoder = decoder_for(settings)
        self._checkpoints = Checkpoints(folder.checkpoints)
        checkpoint = _restore(self._checkpoints, settings)
        self._engine = _thaw(checkpoint)
        self._totals = checkpoint.totals
        self._restored = msgspec.structs.replace(checkpoint.totals)
        self._place = checkpoint.place
        self._checkpoint_time = checkpoint.time
        self._checkpoint_due = time.monotonic() + settings.checkpoint_interval

        join = Join(folder.join, checkpoint.place.join, settings.join_window)
        self._join = resources.enter_context(closing(join))
        self._source = resources.enter_context(closing(open_source(settings)))
        self._outputs = resources.enter_context(closing(open_outputs(settings)))
        searches = Searches(wait=False, method=search_method(settings))
        self._searches = resources.enter_context(searches) if settings.search else None
        self._snapshots = SnapshotWriter(folder.snapshots, versions(folder.versions))
        self._model_changed = True
        self._lag: dict[int, int] = {}
        self._outage: str | None = None

    def run(self) -> None:
        self._publish()
        if self._place.positions is not None:
            self._patiently(self._source.seek, self._place.positions)
        while not self._stopping:
            wait = self._snapshots.pause if self._model_changed else _IDLE_SECONDS
            records = self._patiently(self._source.poll, _BATCH_EVENTS, wait)
            events = self._decode(records)
            for joined in self._join.batches(events):
                outcome = self._engine.run(joined.batch(), self._searches)
                self._join.settle(joined, outcome)
                self._emit(joined, outcome)
            self._patiently(self._outputs.flush)
            if not self._snapshots.pause:
                self._lag = self._patiently(self._source.lag)
                self._publish()
            if time.monotonic() >= self._checkpoint_due:
                self._checkpoint()
        self._checkpoint()

    def stop(self) -> None:
        self._stopping = True

    def _decode(self, records: list[Record]) -> list[tuple[Record, Event]]:
        events = []
        for record in records:
            try:
                events.append((record, self._decoder.decode(record.value)))
            except BadEvent as error:
                self._reject(record, error.reason)
        return events

    def _reject(self, record: Record, reason: str) -> None:
        self._patiently(self._outputs.dead_letter, record, reason)
        self._totals.dead_letters += 1

    def _emit(self, joined: Joined, outcome: Outcome) -> None:
        self._model_changed |= bool(joined.steps)
        for notice in outcome.notices:
            self._totals.note(notice)
        for step, reason in outcome.rejected:
            self._reject(joined.records[step], reason)
        answers = answers_of(outcome.predictions) if joined.asked else []
        for row, id_ in joined.asked.items():
            answers[row].id = id_
            self._patiently(self._outputs.prediction, id_, msgspec.json.encode(answers[row]))
        self._totals.predictions_emitted += len(joined.asked)

    def _publish(self) -> None:
        report = Report(
            model=self._engine.status(),
            totals=self._tally(),
            join=self._join.state,
            lag=self._lag,
            outage=self._outage,
            warnings=self._checkpoints.warnings,
            checkpoint_time=self._checkpoint_time,
        )
        self._snapshots.publish(report, self._engine.snapshot() if self._model_changed else None)
        self._model_changed = False

    def _checkpoint(self) -> None:
        """Outputs are flushed by now, and the join is synced first: a checkpoint vouches for both."""
        positions = self._patiently(self._source.positions)
        if positions != self._place.positions:
            self._place = Place(positions, self._join.save())
            checkpoint = _capture(self._settings, self._engine, self._place, self._tally())
            oldest = self._checkpoints.save(checkpoint)
            self._checkpoint_time = checkpoint.time
            self._patiently(self._source.commit, positions)
            if oldest is not None and oldest.positions is not None:
                self._join.trim(oldest.join)
                self._patiently(self._source.trim, oldest.positions)
        self._checkpoint_due = time.monotonic() + self._settings.checkpoint_interval

    def _tally(self) -> Totals:
        """The totals, with the counts that the source and the searches keep from their own start."""
        self._totals.gaps = self._restored.gaps + self._source.gaps
        if self._searches is not None:
            self._totals.failed_searches = self._restored.failed_searches + self._searches.failures
        return self._totals

    def _patiently(self, call: Callable[..., T], *arguments: Any) -> T:
        """Repeat a call to the log until it works, naming the outage in `/status` meanwhile."""
        while True:
            try:
                result = call(*arguments)
            except Unavailable as error:
                if self._stopping:
                    logger.warning("Stopping in an outage; the next start goes on from the last checkpoint.")
                    raise SystemExit from None
                if self._outage != str(error):
                    logger.warning("Waiting: %s", error)
                self._outage = str(error)
                self._publish()
                time.sleep(_RETRY_SECONDS)
            else:
                if self._outage is not None:
                    logger.warning("The outage is over.")
                self._outage = None
                return result


def _restore(checkpoints: Checkpoints, settings: ServeSettings) -> Checkpoint:
    """The checkpoint to go on from. A new folder gets its first, which fixes the settings."""
    folder = DataFolder(settings.data_dir)
    checkpoint = checkpoints.restore()
    if checkpoint is None:
        if folder.versions.exists():
            raise UserError(
                f"{folder.root} has served a model, but its checkpoints are gone; "
                "restore it from a backup, or remove it to start afresh"
            )
        engine = Engine(settings.task, settings.label_delay, settings.seed)
        checkpoint = _capture(settings, engine, Place(None, JoinState()), Totals())
        checkpoints.save(checkpoint)
    for name, saved in checkpoint.settings.items():
        if saved != (given := getattr(settings, name)):
            flag = flag_of(ServeSettings, name).name
            was, now = (f"no {flag}" if value is None else f"{flag} {value}" for value in (saved, given))
            raise UserError(
                f"the model in {folder.root} was learned with {was} and cannot go on with {now}; "
                "change it back or use another --data-dir"
            )
    return checkpoint


def _capture(settings: ServeSettings, engine: Engine, place: Place, totals: Totals) -> Checkpoint:
    meta, arrays = freeze(engine)
    fixed = {name: getattr(settings, name) for name in _FIXED_SETTINGS}
    return Checkpoint(time.time(), fixed, place, totals, meta, [PackedArray.of(array) for array in arrays])


def _thaw(checkpoint: Checkpoint) -> Engine:
    try:
        return thaw(Frozen(checkpoint.meta, [array.unpack() for array in checkpoint.arrays]), Engine)
    except ValueError as error:
        raise UserError(f"this version of Surefoot cannot use the checkpoint's model: {error}") from None
