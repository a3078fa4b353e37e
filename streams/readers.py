"""The rows of CSV and JSON Lines files. Empty rows are left out, and a broken row comes as its error.

CSV goes through the standard library because the faster readers of data frames fail a whole file on
one stray quote, and cannot say which rows had too many or too few cells.
"""

import codecs
import csv
from collections.abc import Iterator
from itertools import tee
from typing import Any, BinaryIO

from streams.errors import BadEvent
from streams.events import parse_object


def csv_rows(lines: Iterator[str]) -> Iterator[list[str] | BadEvent]:
    """Each row's cells, the header first. `lines` keep their ends, and bad bytes as surrogates."""
    while True:
        lines, behind = tee(lines)
        reader = csv.reader(lines, strict=True, skipinitialspace=True)
        passed = 0
        try:
            for cells in reader:
                text = ""
                while passed < reader.line_num:
                    text += next(behind)
                    passed += 1
                if not (text.isascii() or _is_utf8(text)):
                    yield BadEvent("the text is not UTF-8")
                elif any(map(str.strip, cells)):
                    yield cells
            return
        except csv.Error as error:
            yield BadEvent(f"not valid CSV ({error}); check its quotes")
            # An unclosed quote swallows the lines after it, so read those again.
            next(behind)
            lines = behind


def json_rows(file: BinaryIO) -> Iterator[dict[str, Any] | BadEvent]:
    for line in file:
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            try:
                yield parse_object(line)
            except BadEvent as error:
                yield error


def _is_utf8(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
