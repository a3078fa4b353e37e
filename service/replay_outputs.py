"""The files that a replay writes at its end, checked before it starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from service.errors import UserError
from service.settings import ReplaySettings, flag_of


def check_outputs(settings: ReplaySettings) -> None:
    """Changes no file, so that a run that fails leaves the last run's report and model as they were."""
    taken = {settings.file: "the file to replay"}
    for name in ("predictions", "report", "save_model"):
        if (path := getattr(settings, name)) is None:
            continue
        flag = flag_of(ReplaySettings, name).name
        with writing(path):
            for other, role in taken.items():
                if _same(path, other):
                    raise UserError(f"{flag} would overwrite {other}, {role}")
            # The predictions are opened before the run in any case, and a pipe must be opened only once.
            if name != "predictions" and not path.is_fifo():
                _try_writing(path)
        taken[path] = f"the file of {flag}"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def _same(path: Path, other: Path) -> bool:
    return path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve()


def _try_writing(path: Path) -> None:
    existed = path.exists()
    path.open("ab").close()
    if not existed:
        path.resolve().unlink()
