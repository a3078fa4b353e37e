"""Whether a model's learner is running. Its supervisor tells the HTTP workers through a file."""

import msgspec


class Vitals(msgspec.Struct, frozen=True):
    pid: int | None = None
    restarts: int = 0
    failure: str | None = None
    """Why no learner can run."""
