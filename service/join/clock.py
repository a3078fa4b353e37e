"""The join's time. It follows the events' own times, never the machine's, so a backlog acts as live."""

from msgspec import Struct

from service.join.journal import Entry

_LEAP_SECONDS = 2 * 86_400
_LEAP_TIMEOUTS = 10
_WITNESSES = 3


class Clock(Struct):
    now: float = 0.0
    """Seconds since the first event."""
    latest: float | None = None
    """The stamp that it last followed."""
    doubted: int = 0
    undoubted: int = 0
    """How many entries had been made when the latest doubt began."""
    leap: tuple[int, float] | None = None
    """That count for the last leap that was believed, and the time that it led to."""

    def follow(self, stamp: float, timeout: float, entries: int) -> None:
        """A leap is believed only from several events in a row: one wild stamp must not expire every row."""
        step = 0.0 if self.latest is None else stamp - self.latest
        if abs(step) > max(_LEAP_SECONDS, _LEAP_TIMEOUTS * timeout):
            self.undoubted = self.undoubted if self.doubted else entries
            self.doubted += 1
            if self.doubted < _WITNESSES:
                return
            step = max(step, 0.0)  # after a leap back, rows go on waiting from where they were
            self.leap = self.undoubted, self.now + step
        self.now, self.latest, self.doubted = self.now + step, stamp, 0

    def waited(self, entry: Entry) -> float:
        """Rows that came while a true leap was still doubted have waited only since it."""
        if self.leap and entry.number > self.leap[0]:
            return self.now - max(entry.time, self.leap[1])
        return self.now - entry.time
