"""From a running model to a checkpoint, and back."""

import time
from datetime import timedelta

from ensemble import Engine, Frozen, freeze, thaw
from service.checkpoints import Checkpoint, Checkpoints, Place
from service.errors import UserError
from service.folder import DataFolder
from service.join import JoinState
from service.modelling import new_engine
from service.packing import PackedArray
from service.report import Totals
from service.settings import ServeSettings, flag_of
from service.settings.values import spelled
from service.story import Story

_FIXED_SETTINGS = ("task", "label_delay", "time", "key", "topic")


def restore(checkpoints: Checkpoints, settings: ServeSettings) -> Checkpoint:
    """The checkpoint to go on from. A new folder gets its first, which fixes the settings."""
    folder = DataFolder(settings.data_dir)
    checkpoint = checkpoints.restore()
    if checkpoint is None:
        if folder.versions.exists():
            raise UserError(
                f"{folder.root} has served a model, but its checkpoints are gone; "
                "restore it from a backup, or remove it to start afresh"
            )
        engine = new_engine(settings, settings.task, settings.label_delay)
        checkpoint = capture(settings, engine, Place(None, JoinState()), Totals(), Story())
        checkpoints.save(checkpoint)
    for name, given in _fixed(settings).items():
        if (saved := checkpoint.settings.get(name)) != given:
            flag = flag_of(ServeSettings, name).name
            was, now = (f"no {flag}" if value is None else f"{flag} {value}" for value in (saved, given))
            raise UserError(
                f"the model in {folder.root} was learned with {was} and cannot go on with {now}; "
                "change it back or use another --data-dir"
            )
    return checkpoint


def capture(
    settings: ServeSettings, engine: Engine, place: Place, totals: Totals, story: Story
) -> Checkpoint:
    meta, arrays = freeze(engine)
    return Checkpoint(
        time.time(), _fixed(settings), place, totals, meta, [PackedArray.of(array) for array in arrays], story
    )


def engine_of(checkpoint: Checkpoint) -> Engine:
    try:
        return thaw(Frozen(checkpoint.meta, [array.unpack() for array in checkpoint.arrays]), Engine)
    except ValueError as error:
        raise UserError(f"this version of Surefoot cannot use the checkpoint's model: {error}") from None


def _fixed(settings: ServeSettings) -> dict[str, str | int | None]:
    values = {name: getattr(settings, name) for name in _FIXED_SETTINGS}
    return {name: spelled(value) if isinstance(value, timedelta) else value for name, value in values.items()}
