"""The count of events that `POST /events` rejected. They reach no log, so no checkpoint counts them."""

import logging
import sqlite3
from pathlib import Path

from service.errors import UserError

logger = logging.getLogger(__name__)

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS rejections (total INTEGER NOT NULL);
INSERT INTO rejections SELECT 0 WHERE NOT EXISTS (SELECT * FROM rejections);
"""


class Rejections:
    """Shared by processes, and kept across restarts."""

    def __init__(self, path: Path) -> None:
        try:
            self._sql = sqlite3.connect(path, isolation_level=None)
            self._sql.executescript(_SCHEMA)
        except sqlite3.Error as error:
            raise UserError(f"cannot open {path}: {error}") from None

    def add(self, count: int) -> None:
        """A failure is only logged: the request's other events are durable, and its sender must hear so."""
        try:
            self._sql.execute("UPDATE rejections SET total = total + ?", [count])
        except sqlite3.Error as error:
            logger.error("%d rejected events were not counted: %s", count, error)

    def total(self) -> int:
        return self._sql.execute("SELECT total FROM rejections").fetchall()[0][0]

    def close(self) -> None:
        self._sql.close()
