"""Tables of Surefoot's errors. Each takes rows from `ratios.with_ratios`."""

from collections.abc import Sequence
from statistics import geometric_mean

import pandas as pd

from benchmarks.protocol import NO_DELAY, SETTINGS
from benchmarks.report.markdown import figure, table
from benchmarks.report.ratios import against
from benchmarks.store import DEFAULT

DELAY_TITLES = {delay: "no label delay" if delay == NO_DELAY else f"delay {delay}" for delay in SETTINGS}
_SEARCH = {"1": "on", "0": "off"}
_MEANS = [f"Mean, {title}" for title in DELAY_TITLES.values()]


def summary(rows: pd.DataFrame) -> str:
    """The worst ratio is over the delays at which every peer competes."""
    return table(
        ["Set", "Search", "Streams", *_MEANS, "Worst"],
        (
            [group, _SEARCH[search], *_means(part), _worst(part[part["delay"] != NO_DELAY])]
            for (group, search), part in reversed(list(rows.groupby(["set", "search"])))
        ),
    )


def search(rows: pd.DataFrame) -> str:
    """The error with the search over the error without it."""
    pairs = against(rows[rows["search"] == "1"], rows[rows["search"] == "0"])
    return table(
        ["Set", "Streams", *_MEANS, "Worst"],
        ([group, *_means(part), _worst(part)] for group, part in reversed(list(pairs.groupby("set")))),
    )


def ablations(rows: pd.DataFrame) -> str:
    """Each variant's error over the default's, in the cases that both ran."""
    default = rows["variant"] == DEFAULT
    pairs = against(rows[~default], rows[default], also=("search",))
    return table(
        ["Variant", "Set", "Search", "Streams", *_MEANS, "Worst"],
        (
            [variant, group, _SEARCH[search], *_means(part), _worst(part)]
            for (variant, group, search), part in pairs.groupby(["variant", "set", "search"])
        ),
    )


def by_stream(rows: pd.DataFrame, delays: Sequence[str]) -> str:
    """Losses are in bold."""
    header = [
        title for delay in delays for title in (f"Surefoot, {DELAY_TITLES[delay]}", "Best peer", "Ratio")
    ]
    lines = []
    for (group, stream), part in _streams(rows[rows["delay"].isin(delays)]):
        cells = [stream, group]
        for delay in delays:
            if delay not in part.index:
                cells += [""] * 3
                continue
            row = part.loc[delay]
            ratio = f"**{row.ratio:.2f}**" if row.ratio > 1 else f"{row.ratio:.2f}"
            cells += [figure(row.error), f"{figure(row.peer_error)} {row.peer}", ratio]
        lines.append(cells)
    return table(["Stream", "Set", *header], lines)


def measures(rows: pd.DataFrame, titles: dict[str, str], digits: int) -> str:
    """These columns of the results at each delay, for the streams that have them."""
    cells = [(column, delay) for column in titles for delay in SETTINGS]
    return table(
        ["Stream", "Set", *(f"{titles[column]}, {DELAY_TITLES[delay]}" for column, delay in cells)],
        (
            [stream, group, *(f"{part.at[d, c]:.{digits}f}" if d in part.index else "" for c, d in cells)]
            for (group, stream), part in _streams(rows.dropna(subset=list(titles)))
        ),
    )


def _streams(rows: pd.DataFrame) -> list[tuple[tuple[str, str], pd.DataFrame]]:
    ordered = rows.sort_values(["set", "stream"], ascending=[False, True]).set_index("delay")
    return list(ordered.groupby(["set", "stream"], sort=False))


def _means(rows: pd.DataFrame) -> list[str]:
    """The number of streams, then the geometric mean at each delay. A mean over fewer streams says so."""
    streams = rows["stream"].nunique()
    cells = [str(streams)]
    for delay in SETTINGS:
        ratios = rows.loc[rows["delay"] == delay, "ratio"]
        fewer = f" ({len(ratios)} of {streams})" if len(ratios) < streams else ""
        cells.append(f"{geometric_mean(ratios):.3f}{fewer}" if len(ratios) else "")
    return cells


def _worst(rows: pd.DataFrame) -> str:
    if rows.empty:
        return ""
    row = rows.loc[rows["ratio"].idxmax()]
    return f"{row.ratio:.3f} ({row.stream}, {DELAY_TITLES[row.delay]})"
