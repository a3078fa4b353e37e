"""The dashboards. After a change, run `python deploy/grafana/build.py` and commit the JSON."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models

FOLDER = Path(__file__).with_name("dashboards")
SOURCE = models.DataSourceRef(type_val="prometheus", uid="$datasource")

Queries = Mapping[str, str]
"""PromQL, by its legend."""


def series(name: str, *matchers: str) -> str:
    return f"surefoot_{name}{{" + ", ".join(('job="$job"', 'model="$model"', *matchers)) + "}"


def most(expression: str, by: str = "") -> str:
    """Replicas export their leader's numbers, which a sum would count again."""
    return f"max by ({by}) ({expression})" if by else f"max({expression})"


def level(name: str, by: str = "") -> str:
    return most(series(name), by)


def pace(counter: str) -> str:
    """Not `rate`: after a crash a counter steps back to its checkpoint, and `rate` would show a leap."""
    return most(f"clamp_min(deriv({series(counter + '_total')}[$__rate_interval]), 0)")


def growth(counter: str, window: str) -> str:
    total = series(counter + "_total")
    return most(f"{total} - min_over_time({total}[{window}])")


def age(timestamp: str) -> str:
    return f"time() - {level(timestamp + '_timestamp_seconds')}"


def by_member(name: str) -> Queries:
    joined = f"{series(name)} * ignoring (learner) group_left (learner) {series('member_info')}"
    return {"{{member}} {{learner}}": most(joined, "member, learner")}


def requests(part: str, by: str, *matchers: str) -> str:
    """Each instance answers its own requests, so these do add up."""
    return f"sum by ({by}) (rate({series('request_duration_seconds_' + part, *matchers)}[$__rate_interval]))"


def latency(route: str) -> Queries:
    buckets = requests("bucket", "le", f'route="{route}"')
    return {f"p{share}": f"histogram_quantile({share / 100}, {buckets})" for share in (50, 99)}


def panel(kind: Any, title: str, text: str, queries: Queries, span: int, instant: bool = False) -> Any:
    kind.title(title).description(text).datasource(SOURCE).span(span).height(8)
    for index, (legend, expression) in enumerate(queries.items()):
        query = prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(chr(ord("A") + index))
        kind.with_target(query.instant() if instant else query.range())
    return kind


def lines(title: str, text: str, queries: Queries, unit: str = "short", span: int = 8) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(styles.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI)
    return (
        panel(timeseries.Panel(), title, text, queries, span)
        .unit(unit)
        .min(0)
        .legend(legend)
        .tooltip(tooltip)
    )


def numbers(title: str, text: str, queries: Queries, unit: str = "short", span: int = 8) -> stat.Panel:
    built = panel(stat.Panel(), title, text, queries, span, instant=True).unit(unit).height(5)
    built.reduce_options(common.ReduceDataOptions().calcs(["last"]))
    return built.color_mode(styles.BigValueColorMode.NONE).text_mode(styles.BigValueTextMode.VALUE_AND_NAME)


def bars(title: str, text: str, queries: Queries) -> bargauge.Panel:
    built = panel(bargauge.Panel(), title, text, queries, 8, instant=True).min(0).max(1).height(5)
    built.reduce_options(common.ReduceDataOptions().calcs(["last"]))
    built.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.PALETTE_CLASSIC))
    # Grafana names no lone bar unless it is told to.
    return built.orientation(styles.VizOrientation.HORIZONTAL).display_name("${__field.labels.feature}")


def states(title: str, text: str, queries: Queries, off: tuple[str, str], on: tuple[str, str]) -> Any:
    """`off` and `on` are the word and the colour for 0 and 1."""
    words = {
        str(n): models.ValueMappingResult(text=word, color=hue) for n, (word, hue) in enumerate((off, on))
    }
    built = panel(statetimeline.Panel(), title, text, queries, 8).mappings([models.ValueMap(options=words)])
    built.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED))
    return built.legend(common.VizLegendOptions().show_legend(False))


def variable(label: str, selector: str) -> dashboard.QueryVariable:
    chooser = dashboard.QueryVariable(label).datasource(SOURCE).query(f"label_values({selector}, {label})")
    return chooser.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)


def board(name: str, rows: Mapping[str, Sequence[Any]], marks: Sequence[tuple[str, str, str]]) -> str:
    """Each mark is an annotation's title, counter and colour."""
    builder = (
        dashboard.Dashboard(f"Surefoot {name}")
        .uid(f"surefoot-{name}")
        .tags(["surefoot"])
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("Surefoot")
            .type(models.DashboardLinkType.DASHBOARDS)
            .tags(["surefoot"])
            .include_vars(True)
            .keep_time(True)
        )
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(variable("job", "surefoot_model_version"))
        .with_variable(variable("model", 'surefoot_model_version{job="$job"}'))
    )
    for title, counter, colour in marks:
        total = series(counter + "_total")
        rose = f"{most(total)} > {most(total + ' offset $__interval')}"
        builder.annotation(
            dashboard.AnnotationQuery().name(title).datasource(SOURCE).icon_color(colour).expr(rose)
        )
    for title, panels in rows.items():
        builder.with_row(dashboard.Row(title))
        for each in panels:
            builder.with_panel(each)
    document = json.loads(JSONEncoder().encode(builder.build()))
    # These two belong to the Prometheus plug-in, so the SDK has no setter for them.
    for annotation in document["annotations"]["list"]:
        annotation.update(titleFormat=annotation["name"], step="5s")
    for number, each in enumerate(document["panels"], 1):
        each["id"] = number
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


def drift() -> str:
    moved = {"{{feature}}": level("feature_drift_distance", "feature")}
    distance = "The Kolmogorov-Smirnov distance of a feature from what it was."
    error = "RMSE, or the share of wrong classes."
    rows = {
        "The latest incident": [
            bars(
                "What changed?", f"{distance} If none moved, the features' link to the label changed.", moved
            ).no_value("No feature moved"),
            numbers(
                "What did it cost?", f"The error: {error}", {"{{stage}}": level("incident_error", "stage")}
            ),
            numbers(
                "What did Surefoot do?",
                "GET /incidents has each step.",
                {"{{action}}": level("incident_actions", "action")},
            ),
        ],
        "Error and features": [
            lines(
                "Error against a baseline",
                f"{error} The baseline answers with the recent mean or the commonest class.",
                {"Surefoot": level("prequential_error"), "baseline": level("baseline_error")},
                span=16,
            ),
            lines("Features that moved", f"{distance} It shows until the next incident.", moved)
            .max(1)
            .no_value("No feature moved"),
        ],
        "Members": [
            lines(
                "Weight", "Each member's weight in the aggregator.", by_member("member_weight"), "percentunit"
            ),
            states(
                "State",
                "Whether a member's own detector has lately alarmed.",
                by_member("member_drifting"),
                ("steady", "green"),
                ("drifting", "red"),
            ),
            lines("Error", "Each member's RMSE or log loss.", by_member("member_error")),
        ],
        "Search": [
            states(
                "Search progress",
                "A search's winner runs in shadow, and is promoted only if it wins there.",
                {
                    "incident open": level("incident_open"),
                    "searching": level("searching"),
                    "challenger on trial": level("challenger"),
                    "promotions frozen": level("promotions_frozen"),
                },
                ("no", "transparent"),
                ("yes", "blue"),
            ),
            lines(
                "Trial progress",
                "How much of its longest trial the challenger has had.",
                {"trial": level("trial_progress_ratio")},
                "percentunit",
            ).max(1),
            numbers(
                "Outcomes",
                "Within the time shown.",
                {
                    counter.replace("_", " "): growth(counter, "$__range")
                    for counter in ("searches", "promotions", "challengers_dropped", "failed_searches")
                },
            ).height(8),
        ],
        "Classifiers only": [
            lines("Log loss", "Lower is better.", {"log loss": level("log_loss")}, span=12),
            lines(
                "Average precision", "Higher is better.", {"precision": level("average_precision")}, span=12
            ),
        ],
    }
    marks = [
        ("Global alarm", "global_alarms", "red"),
        ("Input alarm", "input_alarms", "orange"),
        ("Promotion", "promotions", "green"),
        ("Rollback", "rollbacks", "purple"),
    ]
    return board("drift", rows, marks)


def service() -> str:
    rows = {
        "Events": [
            lines(
                "Throughput",
                "Each second.",
                {
                    "records read": pace("records_read"),
                    "rows predicted": pace("rows_predicted"),
                    "labels learned": pace("events_learned"),
                },
                "cps",
            ),
            lines(
                "Lag",
                "Records not yet read.",
                {"{{topic}} {{partition}}": level("lag_events", "topic, partition")},
            ),
            lines(
                "Rejections",
                "Broken events each second. Dead letters are those found in the log or topic.",
                {"rejected": pace("events_rejected"), "dead letters": pace("dead_letters")},
                "cps",
            ),
        ],
        "Labels": [
            lines(
                "Label delay",
                "The median time from a row to its label.",
                {"median": level("label_delay_seconds")},
                "s",
            ),
            lines(
                "Waiting in the join",
                "Rows without a label, and labels not yet learned.",
                {
                    name.replace("_", " "): level(name)
                    for name in ("rows_waiting", "labels_waiting", "labels_held")
                },
            ),
            lines(
                "Dropped by the join",
                "Each second.",
                {
                    name.replace("_", " "): pace(name)
                    for name in ("expired_rows", "late_labels", "unknown_labels", "duplicate_events")
                },
                "cps",
            ),
        ],
        "Requests": [
            lines(
                "Requests",
                "Each second, over all instances.",
                {"{{route}} {{status}}": requests("count", "route, status")},
                "reqps",
            ),
            lines("Latency of /predict", "Measured inside the service.", latency("/predict"), "s"),
            lines("Latency of /events", "Until the events are durable.", latency("/events"), "s"),
        ],
        "Learner": [
            lines(
                "Checkpoint age",
                "It grows while no events come, as there is nothing to save.",
                {"age": age("checkpoint")},
                "s",
            ),
            lines(
                "Heartbeat age",
                "The time since the learner last reported.",
                {"age": age("learner_heartbeat")},
                "s",
            ),
            states(
                "Health",
                "GET /status names the cause of a no.",
                {
                    "learner running": level("learner_up"),
                    "source reachable": level("source_up"),
                    "model ready": level("model_ready"),
                },
                ("no", "red"),
                ("yes", "green"),
            ),
        ],
    }
    return board("service", rows, [("Learner restart", "learner_restarts", "red")])


def dashboards() -> dict[Path, str]:
    return {FOLDER / "drift.json": drift(), FOLDER / "service.json": service()}


if __name__ == "__main__":
    for path, text in dashboards().items():
        path.write_text(text)
