"""Telling the log when an outage begins, changes its cause and ends."""

import logging

logger = logging.getLogger(__name__)


class Outage:
    def __init__(self) -> None:
        self.cause: str | None = None

    def note(self, cause: str | None) -> None:
        """Say what the last try met: an outage's cause, or None."""
        if cause != self.cause:
            logger.warning("%s", f"Waiting: {cause}" if cause else "The outage is over.")
            self.cause = cause
