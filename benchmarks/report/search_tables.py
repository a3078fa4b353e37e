"""The tables of the search part."""

import pandas as pd
from scipy import stats

from benchmarks.report.markdown import NOT_MEASURED, figure, table


def against_random(rows: pd.DataFrame) -> str:
    if len(rows) < 2:
        return NOT_MEASURED
    lead = rows["ga"] - rows["random"]
    low, high = stats.ttest_1samp(lead, 0).confidence_interval()
    means = [f"{rows[name].mean():.3f}" for name in ("ga", "random")]
    return table(
        ["Seeds", "GA's fitness", "Random search's", "GA's lead", "95% interval", "Seeds won"],
        [[len(rows), *means, f"{lead.mean():.3f}", f"{low:.3f} to {high:.3f}", int((lead > 0).sum())]],
    )


def costs(rows: pd.DataFrame) -> str:
    return table(
        ["Task", "Seed", "Seconds", "Default's events a second", "Winner's", "Share"],
        [
            [
                r.task,
                r.seed,
                f"{r.seconds:.1f}",
                figure(r.default),
                figure(r.winner),
                f"{r.winner / r.default:.2f}",
            ]
            for r in rows.itertuples()
        ],
    )
