"""The report part. A new table is one entry in `blocks` and a pair of markers in the page."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from benchmarks import store
from benchmarks.protocol import DELAYS, NO_DELAY
from benchmarks.report import error_tables, markdown, plots, search_tables, speed_tables
from benchmarks.report.ratios import with_ratios


def write(page: Path) -> None:
    page.write_text(markdown.fill(page.read_text(), blocks(page.parent)))


def blocks(folder: Path) -> dict[str, str]:
    """Every block's Markdown, by name. Plots are drawn into the folder."""
    every = with_ratios(store.ACCURACY.frame(), store.PEERS.frame())
    default = every[every["variant"] == store.DEFAULT]
    searched, speed = default[default["search"] == "1"], store.SPEED.frame()
    probabilities = {"log_loss": "Log loss", "calibration_error": "Calibration error"}
    return {
        "summary": error_tables.summary(default),
        "error-plot": _plot(plots.errors, searched, folder / "benchmark-errors.png", "Error ratios"),
        "errors": error_tables.by_stream(searched, [str(delay) for delay in DELAYS]),
        "errors-no-delay": error_tables.by_stream(default[default["search"] == "0"], [NO_DELAY]),
        "search": error_tables.search(default),
        "against-random": search_tables.against_random(store.AGAINST_RANDOM.frame()),
        "search-costs": search_tables.costs(store.SEARCH_COSTS.frame()),
        "ablations": error_tables.ablations(every),
        "coverage": error_tables.measures(searched, {"coverage": "Percent covered"}, digits=1),
        "calibration": error_tables.measures(searched, probabilities, digits=2),
        "speed": speed_tables.speed(speed),
        "speed-plot": _plot(plots.speeds, speed, folder / "benchmark-speed.png", "Speed ratios"),
        "scaling": speed_tables.scaling(store.SCALING.frame()),
    }


def _plot(draw: Callable[[pd.DataFrame, Path], None], rows: pd.DataFrame, path: Path, title: str) -> str:
    if rows.empty:
        return ""
    draw(rows, path)
    return f"![{title}, by stream]({path.name})"
