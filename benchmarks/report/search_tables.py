"""The tables of the search part."""

import pandas as pd
from scipy import stats

from benchmarks.report.markdown import figure, table


def against_random(rows: pd.DataFrame) -> str:
    lines = []
    for count, seeds in rows.groupby(rows["evaluations"].astype(int)):
        lead = seeds["ga"] - seeds["random"]
        low, high = stats.ttest_1samp(lead, 0).confidence_interval()
        means = [f"{column.mean():.3f}" for column in (seeds["ga"], seeds["random"], lead)]
        lines.append([count, *means, f"{low:.3f} to {high:.3f}", f"{(lead > 0).sum()} of {len(lead)}"])
    return table(
        ["Genomes scored", "GA's fitness", "Random search's", "Lead", "95% interval", "Seeds won"], lines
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
