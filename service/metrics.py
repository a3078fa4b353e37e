"""Prometheus metrics. Every counter is there from zero, and the number of series is bounded."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ensemble import Incident
from service.worker import Worker

_TIMED_ROUTES = ("/predict", "/events")
_STATUS_CLASSES = ("2xx", "4xx", "5xx")
_BUCKETS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics(Collector):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._counts: dict[str, int] = {}
        self._registry = CollectorRegistry()
        self._registry.register(self)
        latency = Histogram(
            "surefoot_request_duration_seconds",
            "Time taken to answer a request.",
            ["route", "status"],
            registry=self._registry,
            buckets=_BUCKETS,
        )
        self._latency = {
            (route, int(status[0])): latency.labels(route, status)
            for route in _TIMED_ROUTES
            for status in _STATUS_CLASSES
        }

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._latency[route, status // 100].observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def _highest(self, name: str, count: int) -> int:
        """A new learner steps back to its checkpoint. Prometheus would read that as a reset, and a leap."""
        self._counts[name] = max(self._counts.get(name, 0), count)
        return self._counts[name]

    def collect(self) -> Iterator[Metric]:
        version, snapshot, report = self._worker.served()
        model, totals, join = report.model, report.totals, report.join
        supervisor = self._worker.supervisor
        never_sent = self._worker.absences.never_sent(snapshot.presence)
        for name, text, count in (
            ("records_read", "Records taken from the log or topics.", totals.records),
            ("rows_predicted", "Rows that the learner has seen, with a label or without.", model.rows),
            ("events_learned", "Labels that the served snapshot has learned.", model.events_learned),
            ("events_rejected", "Broken events, by any way in.", self._worker.events_rejected(report)),
            ("events_skipped", "Tombstones, deletes and other messages with no event.", totals.skipped),
            ("dead_letters", "Broken events found in the log or topic.", totals.dead_letters),
            ("predictions_emitted", "Predictions sent to the output.", totals.predictions_emitted),
            ("duplicate_events", "Events dropped because their id already had a label.", join.duplicates),
            ("unknown_labels", "Labels whose row never came.", join.labels_unknown),
            ("expired_rows", "Rows whose label never came.", join.rows_expired),
            ("defaulted_rows", "Rows that were given the default label.", join.rows_defaulted),
            ("late_labels", "Labels that came after their row had expired.", join.labels_late),
            ("unsampled_events", "Rows and labels that a full join left out.", join.unsampled),
            ("source_gaps", "Times that unread records were gone from the log or topic.", totals.gaps),
            ("global_alarms", "Alarms of the aggregator's detector.", model.global_alarms),
            ("input_alarms", "Alarms about the features' distributions.", model.input_alarms),
            ("incidents", "Incidents opened.", model.incidents),
            ("rollbacks", "Returns to an earlier version.", model.rollbacks),
            ("refits", "Refits, whether scheduled or after an alarm.", model.refits),
            ("searches", "Searches started.", model.searches),
            ("failed_searches", "Searches that ended in an error.", totals.failed_searches),
            ("promotions", "Challengers that replaced the model.", model.promotions),
            ("challengers_dropped", "Challengers that lost their trial.", model.challengers_dropped),
            ("learner_restarts", "Learners started in place of one that died.", supervisor.restarts),
        ):
            yield CounterMetricFamily(f"surefoot_{name}", text, self._highest(name, count))
        for name, text, value in (
            ("prequential_error", "Recent RMSE, or share of wrong classes.", model.error),
            ("baseline_error", "The same, of the recent mean or commonest class.", model.baseline_error),
            ("incident_open", "Whether an incident is open.", model.incident is not None),
            (
                "incident_error_ratio",
                "The error now over that before the open incident; else 1.",
                _ratio(model.incident),
            ),
            ("ensemble_version", "The version of the serving ensemble.", model.version),
            ("promotions_frozen", "Whether promotions are frozen.", model.frozen),
            (
                "trial_progress_ratio",
                "How much of its longest trial a challenger has had.",
                model.trial_progress or 0,
            ),
            ("learner_heartbeat_timestamp_seconds", "When the learner last reported.", report.time),
            ("log_loss", "The recent log loss of a classifier.", model.log_loss),
            ("average_precision", "The recent average precision of a classifier.", model.average_precision),
            ("model_version", "The version of the served snapshot.", version),
            ("model_ready", "Whether /predict can answer.", not snapshot.not_ready),
            ("features_never_sent", "Features of labelled rows that /predict never gets.", len(never_sent)),
            ("searching", "Whether a search is running.", model.searching),
            ("challenger", "Whether a challenger is on trial.", model.challenger),
            ("rows_waiting", "Rows that wait for their label.", join.rows_waiting),
            ("labels_waiting", "Labels that wait for their row.", join.labels_waiting),
            ("labels_held", "Labels that wait for those of earlier rows.", join.labels_held),
            ("join_sample_ratio", "The share of ids whose rows the join keeps.", report.join_sample),
            ("label_delay_seconds", "The median delay of the latest joined labels.", report.label_delay),
            ("source_up", "Whether the learner can use the log or topic.", report.outage is None),
            ("learner_up", "Whether a learner process is running.", supervisor.pid is not None),
            ("checkpoint_timestamp_seconds", "When the last checkpoint was taken.", report.checkpoint_time),
        ):
            yield GaugeMetricFamily(f"surefoot_{name}", text, _number(value))

        moved = GaugeMetricFamily(
            "surefoot_feature_drift_distance",
            "How far each feature moved, from 0 to 1, in the latest incident that named any.",
            labels=["feature"],
        )
        incidents = reversed(self._worker.story().incidents)
        for move in next((incident.features for incident in incidents if incident.features), []):
            moved.add_metric([move.feature], move.distance)
        yield moved
        info = GaugeMetricFamily(
            "surefoot_member_info", "Each member's learner.", labels=["member", "learner"]
        )
        for index, member in enumerate(model.members):
            info.add_metric([str(index), member.learner], 1)
        yield info
        lag = GaugeMetricFamily("surefoot_lag_events", "Records not yet read.", labels=["topic", "partition"])
        for (topic, partition), count in report.lag.items():
            lag.add_metric([topic, str(partition)], count)
        yield lag
        for name, text, counts in (
            ("member_alarms", "Alarms of a member's own detector.", totals.member_alarms),
            ("member_alarm_refits", "Refits that followed a member's alarm.", totals.alarm_refits),
        ):
            highest = {index: self._highest(f"{name}/{index}", count) for index, count in enumerate(counts)}
            yield _by("member", CounterMetricFamily, name, text, highest)
        for name, text, values in (
            ("member_weight", "A member's weight in the aggregator.", [m.weight for m in model.members]),
            ("member_drifting", "Whether a member has lately alarmed.", [m.drifting for m in model.members]),
            ("member_error", "A member's recent prequential error.", [m.error for m in model.members]),
        ):
            yield _by("member", GaugeMetricFamily, name, text, dict(enumerate(values)))


def _by(
    label: str,
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    text: str,
    values: Mapping[int, float | None],
) -> Metric:
    family = kind(f"surefoot_{name}", text, labels=[label])
    for index, value in values.items():
        family.add_metric([str(index)], _number(value))
    return family


def _number(value: float | None) -> float:
    return float("nan") if value is None else float(value)


def _ratio(incident: Incident | None) -> float:
    if incident is None or incident.error_after is None or incident.error_before is None:
        return 1.0
    return (incident.error_after + 1e-12) / (incident.error_before + 1e-12)
