"""A second source of global alarms for classes: a member as it was last fitted.

When a boundary turns, the members follow so fast that the answers' loss rises for only a moment. A model that
has not learned since its fit goes on showing the change.
"""

import numpy as np
from msgspec import Struct, field

from ensemble.evidence import Evidence, squared_misses
from ensemble.genome import Gene
from ensemble.history import History
from ensemble.losses import losses
from ensemble.model import Model
from ensemble.tape import Tape


class Witness(Struct):
    gene: Gene | None = None
    evidence: Evidence = field(default_factory=Evidence)

    def judge(self, model: Model, history: History, count: int, floor: float) -> int:
        """Take the latest `count` labels, before a refit learns them. Gives the age of a rise, or 0."""
        # A linear member is the cheapest to ask twice.
        gene = min(model.aggregators[0].genome.members, key=lambda gene: gene.learner != "linear")
        if gene != self.gene:
            self.gene = gene
            self.evidence.forget()
        pipeline = next(member for member in model.members if member.gene == gene).as_fitted
        if pipeline is None or not count:
            return 0
        slots, tape = history.latest(count), Tape.predicting(count)
        said = np.empty((count, pipeline.heads, model.classes))
        pipeline.run(history.x[slots], tape, said, 0)
        (missed,) = losses(said, tape.rows, history.y[slots], np.zeros(1, np.int64), True)
        found = self.evidence.judge(squared_misses(missed), floor, 0, classify=True)
        return found.age if found and found.unusual else 0
