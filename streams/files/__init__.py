"""Files of events as people save them, read in bounded memory."""

from pathlib import Path
from typing import Any

from streams.files.base import EventFile, FileBatch
from streams.files.delimited import CsvFile
from streams.files.options import FileOptions
from streams.files.records import JsonLinesFile, starts_as_json
from streams.files.source import Source

__all__ = ["EventFile", "FileBatch", "is_json_lines", "open_events"]

_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}


def is_json_lines(path: Path) -> bool:
    return path.suffix.lower() in _JSON_SUFFIXES


def open_events(
    path: Path, target: str, time: str | None = None, key: str | None = None, **more: Any
) -> EventFile:
    """A Parquet, JSON Lines or CSV file, told by its content. `more` are `FileOptions`. Raises BadFile."""
    options = FileOptions(target, time, key, **more)
    source = Source(path, options.encoding)
    if source.is_parquet:
        from streams.files.parquet import ParquetFile  # pyarrow is large.

        return ParquetFile(source, options)
    is_json = is_json_lines(Path(path.name.lower().removesuffix(".gz"))) or starts_as_json(source)
    return (JsonLinesFile if is_json else CsvFile)(source, options)
