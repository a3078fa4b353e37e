"""One member of the ensemble: when it refits, on what, and within what budget."""

import numpy as np
from msgspec import Struct, structs

from ensemble.arrays import Floats
from ensemble.catalogue import DETECTORS, LEARNERS
from ensemble.features.columns import Column
from ensemble.genome import Gene
from ensemble.history import History
from ensemble.pipeline import Pipeline, fit, reads
from ensemble.tape import PERIOD, Tape
from ensemble.watch import Watch

BUDGET = 4000.0
"""The refit work that a member earns with each label."""
GRANT = 4e7
"""What it starts with and can save up, so that a young window is refitted often."""
LEAST_ROWS = 16


class Member(Struct):
    gene: Gene
    seed: int
    watch: Watch
    pipeline: Pipeline | None = None
    cut: int = 0
    """Labels before this number belong to a concept that has passed."""
    due: int = 0
    credit: float = GRANT
    paid_to: int = 0
    work: float = 0.0
    """All that its refits have cost."""
    refits: int = 0
    alarm_refits: int = 0

    @classmethod
    def of(cls, gene: Gene, seed: int) -> "Member":
        return cls(gene, seed, Watch(gene.detector))

    @property
    def heads(self) -> int:
        return LEARNERS[self.gene.learner].heads

    @property
    def cost(self) -> float:
        """The work for each event, refits aside."""
        detector = DETECTORS[self.gene.detector]
        fitted = self.pipeline.form.cost + 3 * len(self.pipeline.transform.columns) if self.pipeline else 0
        return 250 + fitted + detector.cost / detector.block

    @property
    def steady_cost(self) -> float:
        """The work for each event, with refits as frequent as the schedule and the budget allow."""
        spacing = max(PERIOD, self.gene.span * LEARNERS[self.gene.learner].growth)
        return self.cost + min(BUDGET, self.work / max(1, self.refits) / spacing)

    def bind(self, columns: tuple[Column, ...], width: int) -> None:
        if self.pipeline:
            self.pipeline.bind(columns, width)

    def run(self, x: Floats, tape: Tape, outputs: Floats, head: int) -> None:
        if self.pipeline:
            # A window that leaves out the newest labels must not learn from them between refits either.
            online = self.gene.online and self.gene.window[0][0] == 0
            self.pipeline.run(x, tape if online else tape.without_labels(), outputs, head, self.heads)

    def review(self, losses: Floats, floor: float, history: History, classes: int) -> bool:
        """Take the losses since the last review; refit if they alarm or one is due. True on an alarm."""
        age = self.watch.observe(losses, floor)
        self.maintain(age, history, classes)
        return age > 0

    def maintain(self, age: int, history: History, classes: int) -> None:
        """Refit if the concept changed `age` labels ago, or if a refit is due and the budget allows it."""
        self.credit = min(GRANT, self.credit + BUDGET * (history.count - self.paid_to))
        self.paid_to = history.count
        if age:
            self.cut = history.count - max(age, LEAST_ROWS)
            self.alarm_refits += 1
        if age or (history.count >= self.due and self.credit > 0):
            self.refit(history, classes)

    def refit(self, history: History, classes: int) -> None:
        labels = history.window(self.gene.window, self.cut)
        rng = np.random.default_rng([self.seed, self.gene.seed, history.count])
        self.pipeline, work = fit(self.gene, history, labels, classes, rng, self.pipeline)
        self.credit, self.work, self.refits = self.credit - work, self.work + work, self.refits + 1
        self.due = history.count + int(len(labels) * LEARNERS[self.gene.learner].growth)

    def join(self, history: History, change: int, classes: int) -> None:
        """Start late, in a stream whose concept last changed at label `change`."""
        self.paid_to = history.count
        self.refit(history, classes)

    def columns_changed(self, added: set[Column], removed: set[Column]) -> None:
        """A column gained is worth a refit when the budget allows. One lost cannot wait."""
        if self.pipeline and removed.intersection(self.pipeline.columns):
            self.due, self.credit = 0, max(self.credit, 0.0)
        elif any(reads(self.gene, column) for column in added):
            self.due = 0

    def for_serving(self) -> "Member":
        return structs.replace(self, watch=self.watch.for_serving())
