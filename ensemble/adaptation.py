"""How the model keeps up with its data: at each review, the alarms, refits, searches and promotions."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import field

from ensemble import balance
from ensemble.arrays import Floats, Ints
from ensemble.commands import Command, Version
from ensemble.concepts import LEAST_ROWS
from ensemble.defaults import default_genome, rare_genome
from ensemble.evidence import Evidence, squared_misses
from ensemble.features import choice
from ensemble.features.columns import Column
from ensemble.features.table import Features
from ensemble.genome import Genome
from ensemble.history import History
from ensemble.incidents import Incidents, Progress
from ensemble.inputs import Inputs, Move
from ensemble.losses import negligible
from ensemble.model import Model
from ensemble.news import News
from ensemble.rises import Rises
from ensemble.scores import Scores
from ensemble.searching import Searcher
from ensemble.sheet import Sheet
from ensemble.status import MemberStatus
from ensemble.succession import Succession
from ensemble.tape import PERIOD, Tape, next_review
from ensemble.witness import Witness

_WARY_PERIOD = 32
"""The labels between reviews while the loss may be rising."""


class Adaptation(Succession):
    varied: bool = False
    """Whether it had learned two classes by the last review."""
    scores: Scores = field(default_factory=Scores)
    evidence: Evidence = field(default_factory=Evidence)
    witness: Witness = field(default_factory=Witness)
    rises: Rises = field(default_factory=Rises)
    inputs: Inputs = field(default_factory=Inputs)
    incidents: Incidents = field(default_factory=Incidents)
    due: int = next_review(0)
    """The history's count at the next review."""

    @classmethod
    def new(cls, classify: bool, genome: Genome, seed: int, features: Features) -> "Adaptation":
        model = Model(classify, features, [], [])
        model.add("0", genome, seed)
        core = cls(model, History.empty(features.columns), seed, [Version(1, "default", 0, None, genome)])
        core.inputs.set_columns(features.columns)
        return core

    def remember(self, sheet: Sheet, tape: Tape, steps: Ints, weights: Floats | None) -> None:
        """Keep the tape's steps that the model has learned from."""
        history, model = self.history, self.model
        rows, labels = tape.rows[steps], tape.labels[steps]
        history.append(sheet.x, rows, labels, sheet.known, sheet.numbers)
        if weights is not None:
            history.weights[history.latest(len(steps))] = weights[steps]
        self.scores.record(sheet.outputs, rows, labels, model.watched, model.classify)

    def obey(self, command: Command) -> None:
        ensembles = [aggregator.name for aggregator in self.model.aggregators]
        super().obey(command)
        if ensembles != [aggregator.name for aggregator in self.model.aggregators]:
            self.scores.losses[:] = math.nan  # they are those of other members

    def widen(self, width: int) -> None:
        self.model.width = width
        self.model.bind()

    def set_columns(self, columns: Iterable[Column]) -> None:
        features, had = self.model.features, self.model.features.columns
        features.set_columns(columns)
        if features.columns != had:
            self.history = self.history.with_columns(features.columns)
            features.backfill(self.history.x, self.history.numbers, had)
            self.inputs.set_columns(features.columns)
            self.model.bind()

    def review(self, searcher: Searcher | None, news: News) -> None:
        model, history, losses = self.model, self.history, self.scores.take()
        news.readings.append(self.scores.reading(self.learned, history.count, self.time, model.classify))
        self.incidents.read(news.readings[-1], self.rises.waiting)
        if choice.is_due(history.count, model.features.key is not None):
            self._revise_columns()
        members = len(model.members)
        age = self._review_parts(losses[:members], losses[members:])
        if self.trial and (won := self.trial.verdict(losses[-2], losses[-1])) is not None:
            self._end_trial(self.trial, won)
        if model.classify:
            self._rebalance()
        if searcher:
            self.search(searcher)
        wary = self.evidence.suspicious or self.witness.evidence.suspicious
        self.due = min(next_review(history.count), self.due + (_WARY_PERIOD if wary else PERIOD))
        self.tell(news, age)
        if self.incidents.open:
            predicted_at = int(np.median(self.history.known[self.history.latest(PERIOD)]))
            news.add_incidents(self.incidents.settle(self._progress(), predicted_at, self.busy))

    def look(self, news: News) -> None:
        """Test the latest rows' features."""
        if moves := self.inputs.look(self.time):
            if not self.incidents.has_warned(self.inputs.rows):
                self.totals.input_alarms += 1
                self._notice("input_alarm", detail=", ".join(move.feature for move in moves[:5]))
            self.tell(news, moves=moves)
        incident = self.incidents.open
        if incident and (settled := self.inputs.settled(incident.features)) != incident.features:
            incident.features = settled
            news.add_incidents([incident])

    def tell(self, news: News, age: int = 0, moves: Sequence[Move] = ()) -> None:
        """Hand over the notices, and the incidents that they change."""
        notices, self.notices = self.notices, []
        news.notices += notices
        news.add_incidents(self.incidents.take(notices, self._progress(), age, moves))

    def _progress(self) -> Progress:
        return Progress(self.inputs.rows, self.learned, self.history.count, self.time)

    def _revise_columns(self) -> None:
        had = set(self.model.features.columns)
        columns = set(choice.revise(self.model.features, self.history, self.model.classes))
        self.set_columns(columns)
        for member in self.model.members:
            member.columns_changed(added=columns - had, removed=had - columns)
        if self.model.features.levels and self.history.full:
            self.model.balance = balance.Balance(
                balance.ALL, choice.stride(self.model.features, self.history)
            )
            self.model.bind()

    def _rebalance(self) -> None:
        model, history, slots = self.model, self.history, self.history.latest(balance.LOOKED_AT)
        self.varied = self.varied or bool(np.ptp(history.y[slots]))
        revised = model.balance.revised(history.y[slots], history.weights[slots])
        if revised == model.balance:
            return
        turned = (revised.weight > 1) != (model.balance.weight > 1)
        model.balance = history.balance = revised
        model.bind()
        for member in model.members:
            member.rebalance(history, model.classes)
        for aggregator in model.aggregators:
            aggregator.watch.forget()
        self._forget_losses()
        # What suited classes in the old shares is no guide now, and too few are rare ones to hold a trial.
        genome = rare_genome() if revised.weight > 1 else default_genome("classification")
        if turned and not self.frozen and genome != model.aggregators[0].genome:
            self.install(genome, "default")

    def _forget_losses(self, alarmed: bool = False) -> None:
        self.evidence.forget(alarmed)
        self.witness.evidence.forget(alarmed)

    def _resumed(self, start: int) -> bool | None:
        """Whether most of the members that cut their windows at that label have since undone the cut."""
        before = start - 2 * PERIOD
        cut = [member.concepts for member in self.model.members if member.concepts.cut > before]
        back = [any(first <= before < stop for first, stop in concepts.recalled) for concepts in cut]
        # They often follow a change of classes with no cut, so there the lack of one says nothing.
        return 2 * sum(back) > len(cut) if cut or self.model.classify else None

    def _review_parts(self, members: Floats, answers: Floats) -> int:
        """Gives the age of the change, if there is a global alarm."""
        model, history, totals = self.model, self.history, self.totals
        floor, running = negligible(history, model.classify), model.aggregators[0].genome.members
        alarmed = []
        seen = self.witness.judge(model, history, answers.shape[1], floor) if model.classify else 0
        for member, losses in zip(model.members, members, strict=True):
            refits, alarm_refits = member.refits, member.alarm_refits
            if member.review(losses, floor, history, model.classes):
                alarmed.append(member.gene)
            if member.gene not in running:
                continue
            totals.refits += member.refits - refits
            if member.gene in alarmed:
                totals.member_alarms += 1
                self._notice("member_alarm", running.index(member.gene), member.gene.name)
            if member.alarm_refits > alarm_refits:
                self._notice("refit", running.index(member.gene), member.gene.name)
        ages = [
            a.review(own, floor, alarmed, model.classes)
            for a, own in zip(model.aggregators, answers, strict=True)
        ]
        missed = squared_misses(answers[0]) if model.classify else answers[0]
        found = self.evidence.judge(missed, floor, ages[0], model.classify)
        if not (found and found.unusual):
            found = self.evidence.bears_out(seen, floor) or found
        if age := self.rises.review(missed, history.count, found, self.incidents.time_at, self._resumed):
            self._forget_losses(alarmed=True)
            model.aggregators[0].watch.forget()
            totals.global_alarms += 1
            self.plan.alarm(history.count - age)
            self._notice("global_alarm", detail=f"the loss rose {age} labels ago")
        return age

    def not_ready(self) -> str | None:
        running = self.model.aggregators[0]
        if not any(member.pipeline for member in self.model.members) or not running.ready:
            return f"no model yet: it needs {LEAST_ROWS} labelled events and has learned {self.history.count}"
        if self.model.classify and not (self.varied or np.ptp(self.history.y[: self.history.size])):
            return (
                "no model yet: every label so far has been of one class; "
                "if the other is never reported, set --default-label and --label-timeout"
            )
        return None

    def member_statuses(self) -> list[MemberStatus]:
        running, statuses = self.model.aggregators[0], []
        by_gene = {member.gene: member for member in self.model.members}
        for gene, weight in zip(running.genome.members, running.weights(), strict=True):
            member = by_gene[gene]
            loss = member.watch.loss
            error = loss if loss is None or self.model.classify else math.sqrt(loss)
            parts = gene.name, gene.learner, gene.step.name, gene.tuner, gene.window, gene.detector
            counts = member.watch.alarms, member.alarm_refits, member.refits
            statuses.append(MemberStatus(*parts, weight, error, *counts, member.watch.drifting))
        return statuses
