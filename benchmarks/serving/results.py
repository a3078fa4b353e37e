"""A result, its target, and the tables of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pandas as pd

from benchmarks.paths import RESULTS, ROOT
from benchmarks.report.markdown import figure, fill, table

_HEADER = ["Measure", "Rows", "Surefoot", "Against", "Its figure", "Ratio", "Target"]


@dataclass(frozen=True)
class Result:
    part: str
    measure: str
    rows: str
    surefoot: float
    against: str
    other: float
    target: float | None = None
    """The least ratio of rates, or the greatest of latencies."""

    @property
    def ratio(self) -> float:
        return self.surefoot / self.other

    @property
    def is_latency(self) -> bool:
        return self.part == "latency"

    @property
    def missed(self) -> bool:
        if pd.isna(self.target):
            return False
        return not (self.ratio <= self.target if self.is_latency else self.ratio >= self.target)

    def cells(self) -> list[str]:
        target = (
            f"{'≤' if self.is_latency else '≥'} {self.target or 0:g}: {'missed' if self.missed else 'met'}"
        )
        figures = figure(self.surefoot), self.against, figure(self.other), f"{self.ratio:.2f}"
        return [self.measure, self.rows, *figures, "" if pd.isna(self.target) else target]


def publish(results: Sequence[Result]) -> None:
    """Earlier results stay for the parts and rows that were not run."""
    path, page = RESULTS / "serving.csv", ROOT / "docs" / "speed.md"
    earlier = [Result(**row) for row in pd.read_csv(path).to_dict("records")] if path.exists() else []
    measured = {(result.part, result.rows) for result in results}
    every = [*(result for result in earlier if (result.part, result.rows) not in measured), *results]
    pd.DataFrame(map(asdict, every)).to_csv(path, index=False, float_format="%.6g")
    blocks = {
        "latency": ["latency"],
        "predicting": ["predict"],
        "learning": ["events", "kafka", "files", "python"],
    }
    tables = {
        name: table(_HEADER, [result.cells() for part in parts for result in every if result.part == part])
        for name, parts in blocks.items()
    }
    page.write_text(fill(page.read_text(), tables))
