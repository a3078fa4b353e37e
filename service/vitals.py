"""Whether a model's learner is running. Its supervisor tells the HTTP workers through a file."""

from pathlib import Path

import msgspec


class Vitals(msgspec.Struct, frozen=True):
    pid: int | None = None
    restarts: int = 0
    failure: str | None = None
    """Why no learner can run."""


def write_vitals(path: Path, vitals: Vitals) -> None:
    draft = path.with_suffix(".draft")
    draft.write_bytes(msgspec.json.encode(vitals))
    draft.replace(path)


def read_vitals(path: Path) -> Vitals:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Vitals)
    except FileNotFoundError:
        return Vitals()
