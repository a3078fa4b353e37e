"""Tables of events a second, memory and scaling."""

from statistics import geometric_mean

import pandas as pd

from benchmarks.report.markdown import table

_PAIRS = (("replay", "moa_arf"), ("one_by_one", "river_arf"))


def speed(rows: pd.DataFrame) -> str:
    lines = []
    for group, part in reversed(list(rows.groupby("set"))):
        lines += [[row["stream"], *_rates(row), f"{row['peak_mb']:.0f}"] for _, row in part.iterrows()]
        means = part[[column for pair in _PAIRS for column in pair]].apply(geometric_mean)
        lines.append([f"**Geometric mean, {group}**", *_rates(means), ""])
    header = ["Stream", "`replay`", "MOA ARF", "Times", "One by one", "River ARF", "Times", "Peak MB"]
    return table(header, lines)


def scaling(rows: pd.DataFrame) -> str:
    rows = rows.astype({"size": int}).sort_values(["series", "size"])
    growth = rows["seconds"] / rows.groupby("series")["seconds"].shift()
    return table(
        ["Series", "Size", "Seconds", "Growth in time", "Peak MB"],
        (
            [row.series, f"{row.size:,}", f"{row.seconds:.2f}", times, f"{row.peak_mb:.0f}"]
            for row, times in zip(rows.itertuples(), map(_times, growth), strict=True)
        ),
    )


def _rates(row: pd.Series) -> list[str]:
    return [
        cell
        for ours, theirs in _PAIRS
        for cell in (f"{row[ours]:,.0f}", f"{row[theirs]:,.0f}", _times(row[ours] / row[theirs]))
    ]


def _times(factor: float) -> str:
    return "" if pd.isna(factor) else f"{factor:.1f}"
