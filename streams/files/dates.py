"""Dates as people write them: 31/01/2024 and Jan 31, 2024 8:05 PM."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from streams.values import number

SERIAL, EPOCH = "excel", "epoch"
"""The date formats that count days from 1900, as spreadsheets do, and seconds from 1970."""
_SERIAL_ZERO = datetime(1899, 12, 30)
LIKELY_SERIALS = 20_000, 80_000
"""The years 1954 to 2119."""

_WRITTEN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>(?:\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ]+"
    r"(?:\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+\d{1,4})"
    r"(?:(?:t|,?\s+)(?P<hour>\d\d?)(?P<rest>(?::\d\d){1,2}(?:[.,]\d+)?)\s?(?P<half>[ap]m)?)?"
    r"\s?(?:z|utc|gmt)?(?P<offset>[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_NUMBERED = {"day": "%d %m %Y", "month": "%m %d %Y", "year": "%Y %m %d"}
_NAMED = "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def written_date(text: str) -> dict[str, datetime]:
    """The moments that a text may mean, by what comes first in it: day, month or year."""
    found = _WRITTEN.fullmatch(text)
    if found is None:
        return {}
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "pm" else 0)
    try:
        clock = time.fromisoformat(f"{hour:02}{found['rest'] or ':00'}{found['offset'] or ''}")
    except ValueError:
        return {}
    return {first: datetime.combine(day, clock) for first, day in _days(found["day"]).items()}


def formatted_date(text: str, form: str) -> datetime | None:
    """The moment that a text means in a format of `strptime`, or as a serial number."""
    with suppress(ValueError, OverflowError):
        if form != SERIAL:
            return datetime.strptime(text, form)
        if (days := number(text)) is not None:
            return _SERIAL_ZERO + timedelta(seconds=round(days * 86_400))
    return None


def is_iso(text: str) -> bool:
    try:
        return number(text) is None and bool(datetime.fromisoformat(text))
    except ValueError:
        return False


def first_part(form: str) -> str | None:
    """Whether a format of `strptime` begins with the day, the month or the year."""
    found = re.search("%([dmyY])", form)
    return {"d": "day", "m": "month"}.get(found[1], "year") if found else None


def compact_format(texts: list[str]) -> str | None:
    """The format of texts such as 20240131, which as epoch counts would all lie in 1970 or far ahead."""
    form = _COMPACT.get(len(texts[0]))
    fit = form and all(text.startswith(("19", "20")) and formatted_date(text, form) for text in texts)
    return form if fit else None


def iso(moment: datetime) -> str:
    """One spelling for each moment: in UTC, and at midnight only the date."""
    if moment.tzinfo is not None:
        with suppress(OverflowError):
            moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat().removesuffix("T00:00:00")


@lru_cache(maxsize=1_024)
def _days(text: str) -> dict[str, date]:
    parts = re.findall(r"\d+|[a-z]{3,}", text.lower())
    plain = " ".join(part if part.isdecimal() else part[:3] for part in parts)
    if not all(map(str.isdecimal, parts)):
        named = next(filter(None, (formatted_date(plain, form) for form in _NAMED)), None)
        return {} if named is None else dict.fromkeys(_NUMBERED, named.date())
    year = "%Y" if max(map(len, parts)) == 4 else "%y"
    moments = {first: formatted_date(plain, form.replace("%Y", year)) for first, form in _NUMBERED.items()}
    days = {first: moment.date() for first, moment in moments.items() if moment}
    # A full year in front says nothing about how the column's other dates are written.
    return dict.fromkeys(_NUMBERED, days["year"]) if len(parts[0]) == 4 and days else days
