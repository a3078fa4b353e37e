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


def search(request: SearchRequest, budget: float = BUDGET) -> Genome:
    history, parameters = request.history, Parameters()
    backtest = Backtest(history, request.classes, min(2 * HORIZON, history.size // 2), request.seed)
    space = Space("classification" if request.classes else "regression", history.size)
    seeds = [*[request.running] * (parameters.population * 2 // 3 - len(request.winners)), *request.winners]
    rng = np.random.default_rng([request.seed, history.count])
    return evolve(space, Fitness(backtest, budget), seeds, parameters, rng)[0]
