"""One search, from the engine's request to a winner."""

import numpy as np

from ensemble.backtest import Backtest
from ensemble.genome import Genome
from ensemble.searching import SearchRequest
from ga.algorithm import Parameters, evolve
from ga.fitness import Fitness
from ga.space import Space

BUDGET = 3e9
"""The counted work of one search: a few seconds."""
HORIZON = 1024


def backtest_for(request: SearchRequest) -> Backtest:
    """Step back by two horizons, so that both "now" and one horizon later lie in labelled history."""
    history = request.history
    return Backtest(history, request.classes, min(2 * HORIZON, history.size // 2), request.seed)


def space_for(request: SearchRequest, paper: bool = False) -> Space:
    return Space("classification" if request.classes else "regression", request.history.size, paper=paper)


def search(request: SearchRequest, budget: float = BUDGET) -> Genome:
    """The default search, which starts from the running ensemble and earlier winners."""
    parameters, rng = Parameters(), np.random.default_rng([request.seed, request.history.count])
    seeds = [*[request.running] * (parameters.population * 2 // 3 - len(request.winners)), *request.winners]
    return evolve(space_for(request), Fitness(backtest_for(request), budget), seeds, parameters, rng)[0]


def paper_search(
    request: SearchRequest, budget: float = BUDGET, parameters: Parameters | None = None
) -> Genome:
    """The paper's method alone, from a random population."""
    rng, fitness = (
        np.random.default_rng([request.seed, request.history.count]),
        Fitness(backtest_for(request), budget),
    )
    return evolve(space_for(request, paper=True), fitness, [], parameters or Parameters(), rng)[0]
