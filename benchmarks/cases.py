"""What the fraud and demand benchmarks share: their command line, and how they publish."""

import argparse
from collections.abc import Callable, Iterable, Mapping

import pandas as pd

from benchmarks.environment import peers_python
from benchmarks.paths import RESULTS, ROOT
from benchmarks.report.markdown import fill, table

Result = dict[str, str | int | float]


def publish(name: str, cases: Mapping[str, str], run: Callable[[str, str], Iterable[Result]]) -> None:
    """Run each case, given the peers' interpreter. Write NAME.csv, and the table in docs/NAME.md."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{name}")
    parser.add_argument("--peers-python", help="an interpreter with LightGBM; by default one is set up")
    python, results = peers_python(parser.parse_args().peers_python), []
    for case, caption in cases.items():
        for result in run(case, python):
            results.append({"Stream": caption, **result})
            print(results[-1], flush=True)
    pd.DataFrame(results).to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.4f")
    cells = ([f"{v:.2f}" if isinstance(v, float) else v for v in result.values()] for result in results)
    page = ROOT / "docs" / f"{name}.md"
    page.write_text(fill(page.read_text(), {name: table(list(results[0]), cells)}))
