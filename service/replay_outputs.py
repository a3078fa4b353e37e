"""The files that a replay writes at its end, checked before it starts."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from service.errors import UserError
from service.settings import ReplaySettings, flag_of
from service.settings.values import spelled

_SERVED_ALIKE = "task", "target", "time", "key", "id", "ignore", "label_delay", "threshold", "positive"


def check_outputs(settings: ReplaySettings) -> None:
    """Changes no file, so that a run that fails leaves the last run's report and model as they were."""
    taken = {settings.file: "the file to replay"}
    for name in ("predictions", "report", "save_model"):
        if (path := getattr(settings, name)) is None:
            continue
        flag = flag_of(ReplaySettings, name).name
        if str(path) == "-":
            raise UserError(f"{flag} needs a file's name, since standard output has the summary")
        with writing(path):
            for other, role in taken.items():
                if _same(path, other):
                    raise UserError(f"{flag} would overwrite {other}, {role}")
            # The predictions are opened before the run in any case, and a pipe must be opened only once.
            if name != "predictions" and not path.is_fifo():
                _try_writing(path)
        taken[path] = f"the file of {flag}"


def serving_command(settings: ReplaySettings) -> str:
    """The command that serves the saved model, with the task and the label delay that the replay chose."""
    # A service cannot give the default label without a timeout, though a replay can.
    names = _SERVED_ALIKE + (("default_label", "label_timeout") if settings.label_timeout else ())
    words = ["surefoot", "serve"]
    for name in names:
        if (value := getattr(settings, name)) != ReplaySettings.model_fields[name].default:
            words += [str(flag_of(ReplaySettings, name).name), _as_typed(value)]
    return shlex.join([*words, "--model", str(settings.save_model)])


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def _as_typed(value: object) -> str:
    if isinstance(value, timedelta):
        return spelled(value)
    if isinstance(value, tuple):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value)


def _same(path: Path, other: Path) -> bool:
    return path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve()


def _try_writing(path: Path) -> None:
    existed = path.exists()
    path.open("ab").close()
    if not existed:
        path.resolve().unlink()
