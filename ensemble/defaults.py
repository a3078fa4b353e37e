"""The ensemble that serves until a search finds a better one."""

from ensemble.batch import Task
from ensemble.catalogue import BLEND
from ensemble.genome import MAX_AGE, Gene, Genome, Step


def _gene(step: Step, learner: str, span: int, detector: str, **settings: float) -> Gene:
    return Gene(step, learner, "fixed", ((0, span),), detector, tuple(sorted(settings.items())))


def default_genome(task: Task) -> Genome:
    members = [
        _gene(Step(), "linear", 4000, "cusum" if task == "classification" else "page_hinkley"),
        _gene(Step("weighted", "own"), "neighbours", 3000, "adwin"),
        _gene(Step(), "network", 8000, "page_hinkley"),
    ]
    if task == "classification":
        members += [
            _gene(Step(), "boosting", MAX_AGE, "cusum"),
            _gene(Step("labels"), "sequence", 2000, "page_hinkley"),
        ]
    else:
        members += [
            _gene(Step("standard", "rows", "root"), "boosting", MAX_AGE, "page_hinkley"),
            _gene(Step("standard", "all", "root_change"), "boosting", MAX_AGE, "cusum"),
        ]
    return Genome(tuple(members), _gene(Step(), BLEND, 500, "cusum"))
