"""How the model keeps up with its data: at each review, the alarms, refits, searches and promotions."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field

from ensemble import balance
from ensemble.arrays import Floats, Ints
from ensemble.batch import Notice, NoticeKind
from ensemble.concepts import LEAST_ROWS, Ranges
from ensemble.defaults import default_genome, rare_genome
from ensemble.features import choice
from ensemble.features.columns import Column
from ensemble.features.table import Features
from ensemble.genome import Genome
from ensemble.history import History
from ensemble.losses import negligible
from ensemble.model import Model
from ensemble.scores import Scores
from ensemble.searching import LANDING, Searcher, SearchPlan, SearchRequest
from ensemble.sheet import Sheet
from ensemble.state import clone
from ensemble.status import MemberStatus, Totals
from ensemble.tape import Tape
from ensemble.trial import Trial

KEPT_WINNERS = 4


class Adaptation(Struct):
    model: Model
    history: History
    seed: int
    learned: int = 0
    """All the labels so far. The history counts only those that the balance samples."""
    ensembles: int = 0
    """How many have been started after the first. Each is named by its number."""
    varied: bool = False
    """Whether it had learned two classes by the last review."""
    scores: Scores = field(default_factory=Scores)
    plan: SearchPlan = field(default_factory=SearchPlan)
    trial: Trial | None = None
    winners: list[Genome] = []
    totals: Totals = field(default_factory=Totals)
    notices: list[Notice] = []

    @classmethod
    def new(cls, classify: bool, genome: Genome, seed: int, features: Features) -> "Adaptation":
        model = Model(classify, features, [], [])
        model.add("0", genome, seed)
        return cls(model, History.empty(features.columns), seed)

    def remember(self, sheet: Sheet, tape: Tape, steps: Ints, weights: Floats | None) -> None:
        """Keep the tape's steps that the model has learned from."""
        history, model = self.history, self.model
        history.append(sheet.x, tape.rows[steps], tape.labels[steps], sheet.known, sheet.numbers)
        if weights is not None:
            history.weights[history.latest(len(steps))] = weights[steps]
        self.scores.record(sheet.outputs, tape, steps, model.watched, model.classify)

    def widen(self, width: int) -> None:
        self.model.width = width
        self.model.bind()

    def set_columns(self, columns: Iterable[Column]) -> None:
        features, had = self.model.features, self.model.features.columns
        features.set_columns(columns)
        if features.columns != had:
            self.history = self.history.with_columns(features.columns)
            features.backfill(self.history.x, self.history.numbers, had)
            self.model.bind()

    def review(self, searcher: Searcher | None) -> list[Notice]:
        model, losses = self.model, self.scores.take()
        if choice.is_due(self.history.count, model.features.key is not None):
            self._revise_columns()
        members = len(model.members)
        self._review_parts(losses[:members], losses[members:])
        if self.trial and (won := self.trial.verdict(losses[-2], losses[-1])) is not None:
            self._end_trial(self.trial, won)
        if model.classify:
            self._rebalance()
        if searcher:
            self._search(searcher)
        notices, self.notices = self.notices, []
        return notices

    def _notice(self, kind: NoticeKind, member: int | None = None, detail: str = "") -> None:
        self.notices.append(Notice(kind, self.learned, member, detail))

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
        # What suited classes in the old shares is no guide now, and too few are rare ones to hold a trial.
        genome = rare_genome() if revised.weight > 1 else default_genome("classification")
        if turned and genome != model.aggregators[0].genome:
            self.install(genome)

    def install(self, genome: Genome) -> None:
        """Put another ensemble in the running one's place, with no trial."""
        self.model, self.trial = self.model.only(self.model.aggregators[0]), None
        self.model.bind()
        self._join(genome)
        self.model = self.model.only(self.model.aggregators[1])
        self.model.bind()

    def _join(self, genome: Genome) -> None:
        concepts, self.ensembles = self._concepts(), self.ensembles + 1
        for member in self.model.add(str(self.ensembles), genome, self.seed):
            member.join(self.history, concepts, self.model.classes)

    def _review_parts(self, members: Floats, answers: Floats) -> None:
        model, history, totals = self.model, self.history, self.totals
        floor, running = negligible(history, model.classify), model.aggregators[0].genome.members
        alarmed = []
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
        if ages[0]:
            totals.global_alarms += 1
            self.plan.alarm(history.count - ages[0])
            self._notice("global_alarm", detail=f"the loss rose {ages[0]} labels ago")

    def _search(self, searcher: Searcher) -> None:
        plan, learned = self.plan, self.history.count
        plan.grow(self.history, self.totals.promotions)
        if plan.started_at is not None and not searcher.busy:
            # It was under way when the checkpoint was written, and has been lost since.
            plan.started_at = None
            plan.want(learned)
        if plan.started_at is not None:
            winner = searcher.collect(due=learned >= plan.started_at + LANDING)
            if not searcher.busy:
                plan.started_at = None
            if winner:
                self.challenge(winner)
        if (
            plan.started_at is None
            and not self.trial
            and plan.wanted_at is not None
            and plan.wanted_at <= learned
        ):
            searcher.start(self._request(plan.start(learned)))
            self.totals.searches += 1
            self._notice("search")

    def _request(self, effort: float) -> SearchRequest:
        return SearchRequest(
            self.model.classes,
            clone(self.history),
            self.plan.change,
            self.model.aggregators[0].genome,
            tuple(self.winners),
            self.seed,
            self._concepts(),
            effort,
        )

    def _concepts(self) -> list[Ranges]:
        running = self.model.aggregators[0]
        weights = [weight or 0 for weight in running.weights()]
        leader = running.genome.members[weights.index(max(weights))]
        return next(m for m in self.model.members if m.gene == leader).concepts.ranges(self.history.count)

    def challenge(self, genome: Genome) -> None:
        """Start a genome in shadow. Members that it shares with the running ensemble run only once."""
        if genome == self.model.aggregators[0].genome:
            self.plan.ended(promoted=False)
            self._notice("dropped", detail="the search found nothing better than the running ensemble")
            return
        self._join(genome)
        self.trial = Trial()
        self._notice("challenger", detail=", ".join(gene.learner for gene in genome.members))

    def _end_trial(self, trial: Trial, won: bool) -> None:
        running, challenger = self.model.aggregators
        self.model, self.trial = self.model.only(challenger if won else running), None
        self.model.bind()
        self.plan.ended(won)
        if won:
            self.winners = list(dict.fromkeys([running.genome, *self.winners]))[:KEPT_WINNERS]
            self.totals.promotions += 1
        else:
            self.totals.challengers_dropped += 1
        detail = f"its loss was {trial.ratio:.3f} of the running ensemble's over {len(trial.running)} labels"
        self._notice("promotion" if won else "dropped", detail=detail)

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
