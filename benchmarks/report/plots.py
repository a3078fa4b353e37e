"""Dot plots with a line for each stream."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from benchmarks.report.error_tables import DELAY_TITLES

_STYLES = (("o", "#0072b2"), ("D", "#d55e00"), ("x", "#555555"))


def errors(rows: pd.DataFrame, path: Path) -> None:
    ratios = rows.pivot(index=["set", "stream"], columns="delay", values="ratio")
    series = {DELAY_TITLES[delay]: ratios[delay] for delay in ratios}
    _dots(series, "Surefoot's error over the best peer's (left of the line is better)", path)


def speeds(rows: pd.DataFrame, path: Path) -> None:
    rates = rows.set_index(["set", "stream"])
    series = {
        "replay over MOA's ARF": rates["replay"] / rates["moa_arf"],
        "one by one over river's ARF": rates["one_by_one"] / rates["river_arf"],
    }
    _dots(series, "Surefoot's events a second over the peer's (right of the line is better)", path)


def _dots(series: Mapping[str, pd.Series], caption: str, path: Path) -> None:
    ratios = pd.DataFrame(series)
    groups = list(reversed(list(ratios.groupby(level="set"))))
    figure = Figure(figsize=(8, 1.4 + 0.27 * len(ratios)), layout="constrained")
    heights = [len(part) for _, part in groups]
    panels = figure.subplots(len(groups), squeeze=False, sharex=True, height_ratios=heights)[:, 0]
    for axes, (group, part) in zip(panels, groups, strict=True):
        part = part.droplevel("set").sort_values(part.columns[0], ascending=False)
        for name, (marker, colour) in zip(part, _STYLES, strict=False):
            axes.scatter(part[name], range(len(part)), marker=marker, color=colour, label=name, zorder=3)
        axes.set_yticks(range(len(part)), part.index)
        axes.set(xscale="log", ylim=(-0.6, len(part) - 0.4))
        axes.set_title(group.capitalize(), loc="left")
        axes.axvline(1, color="black", linewidth=1)
        axes.grid(color="#e5e5e5")
        axes.spines[["top", "right"]].set_visible(False)
    low, high = panels[-1].get_xlim()
    ticks = (1, 2, 5) if high / low > 10 else (1, 1.2, 1.5, 2, 3, 4, 5, 6, 7, 8, 9)
    panels[-1].xaxis.set(
        major_locator=LogLocator(subs=ticks),
        major_formatter=StrMethodFormatter("{x:g}"),
        minor_formatter=NullFormatter(),
    )
    panels[-1].set_xlabel(caption)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
