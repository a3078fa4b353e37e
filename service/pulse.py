"""How a learner shows its supervisor that it is not hung: each turn of its loops touches a file."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Pulse:
    path: Path

    def beat(self) -> None:
        # On a full disk, the learner's next write meets the fault and names it.
        with suppress(OSError):
            self.path.touch()

    def last(self) -> int | None:
        with suppress(OSError):
            return self.path.stat().st_mtime_ns
        return None
