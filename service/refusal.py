"""The error that the HTTP edge answers with."""


class Refusal(Exception):
    """A request that cannot be met, with its HTTP status and any headers that say what to do."""

    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.headers = headers or {}
