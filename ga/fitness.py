"""The paper's equation 2, measured on stored history."""

from collections.abc import Sequence

import numpy as np

from ensemble.arrays import Floats
from ensemble.backtest import Backtest, MemberPass
from ensemble.genome import Gene, Genome

NOW_WEIGHT, DRIFT_WEIGHT = 1.0, 0.6
WORST = -1.0
"""No skill counts as lower than this, so that one hopeless genome does not flatten selection."""


def equation_2(
    now: float, later: float, now_weight: float = NOW_WEIGHT, drift_weight: float = DRIFT_WEIGHT
) -> float:
    """Performance now, less a charge for what is lost one horizon later."""
    return now_weight * now - drift_weight * (now - later)


def skill(losses: Floats, baseline: float) -> float:
    """The share of a constant prediction's loss that is saved: R², or its like for log loss."""
    return max(WORST, 1 - float(np.nan_to_num(losses, nan=baseline).mean()) / baseline)


class Fitness:
    """Scores genomes on a backtest whose first half is "now" and whose second is one horizon later."""

    def __init__(self, backtest: Backtest, budget: float) -> None:
        self.backtest, self.budget, self.work = backtest, budget, 0.0
        self.baseline = float(backtest.baseline().mean()) + 1e-100
        self.passes: dict[Gene, MemberPass] = {}
        self.scores: dict[tuple[frozenset[Gene], Gene], float] = {}

    @property
    def spent(self) -> bool:
        return self.work >= self.budget

    def __call__(self, genomes: Sequence[Genome]) -> list[float]:
        return [self._score(genome) for genome in genomes]

    def _score(self, genome: Genome) -> float:
        key = frozenset(genome.members), genome.aggregator
        if key not in self.scores:
            for gene in genome.members:
                if gene not in self.passes:
                    if self.spent and self.scores:
                        return WORST
                    self.passes[gene] = self.backtest.member_pass(gene)
                    self.work += self.passes[gene].work
            losses, _, work = self.backtest.aggregator_pass(
                genome, [self.passes[gene] for gene in genome.members]
            )
            self.work += work
            self.scores[key] = equation_2(*(skill(half, self.baseline) for half in np.array_split(losses, 2)))
        return self.scores[key]
