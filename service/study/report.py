"""The study's tables as Markdown, and a plot of each."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from service.study.estimates import Grid, Scores, estimate

LEGEND = "Each cell is the mean ± its 95% confidence interval (the standard deviation; the data sets)."
_MARKERS = "osD^v<>P"


def markdown(grid: Grid, across: str, reasons: Mapping[tuple[str, str], str]) -> str:
    """`reasons` says, by row and column, why a cell may be empty."""
    columns = list(next(iter(grid.values())))
    lines = [[across, *columns], ["---"] * (1 + len(columns))]
    for row, cells in grid.items():
        lines.append(
            [row, *(_cell(cells[name]) or reasons.get((row, name), "no result") for name in columns)]
        )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(scores: Scores) -> str:
    mean, deviation, margin, datasets = estimate(list(scores.values()))
    if datasets < 2:
        return f"{mean:.2f} (1 data set)" if datasets else ""
    return f"{mean:.2f} ± {margin:.2f} ({deviation:.2f}; {datasets:,})"


def plot(grid: Grid, across: str, path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes, columns = figure.subplots(), list(next(iter(grid.values())))
    for place, (row, cells) in enumerate(grid.items()):
        means, _, margins, _ = zip(*(estimate(list(cells[name].values())) for name in columns), strict=True)
        positions = np.arange(len(columns)) + 0.7 * ((place + 0.5) / len(grid) - 0.5)
        axes.errorbar(positions, means, margins, fmt=_MARKERS[place], capsize=2, label=row)
    axes.set_xticks(range(len(columns)), columns)
    axes.set(xlabel=across, ylabel="Equation 2, with 95% intervals", xlim=(-0.5, len(columns) - 0.5))
    axes.grid(axis="y", color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False, fontsize="small")
    figure.savefig(path, dpi=90)
