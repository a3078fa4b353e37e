"""The answer of `GET /status`."""

from typing import Any

import msgspec

from service.absences import Absences
from service.snapshots import Served
from service.vitals import Vitals

_SAMPLING = "more rows wait for labels than --max-pending allows, so a sample of {:.2%} of the ids is kept"


def describe(served: Served, vitals: Vitals, rejected: int, absences: Absences) -> dict[str, Any]:
    version, snapshot, report = served
    totals, join = report.totals, report.join
    lag = {f"{topic}/{partition}".lstrip("/"): count for (topic, partition), count in report.lag.items()}
    return {
        **msgspec.structs.asdict(report.model),
        "model_version": version,
        "role": report.role,
        "snapshot_age_seconds": report.age,
        "not_ready": snapshot.not_ready,
        "features_never_sent": absences.never_sent(snapshot.presence),
        "events_rejected": rejected,
        "events_skipped": totals.skipped,
        "dead_letters": totals.dead_letters,
        "predictions_emitted": totals.predictions_emitted,
        "failed_searches": totals.failed_searches,
        "join": msgspec.structs.asdict(join),
        "join_sample": report.join_sample,
        "label_delay_seconds": report.label_delay,
        "source": {"outage": report.outage, "lag": lag, "gaps": totals.gaps},
        "learner": vitals,
        "checkpoint_time": report.checkpoint_time,
        "warnings": [
            *report.warnings,
            *([_SAMPLING.format(report.join_sample)] if report.join_sample < 1 else []),
        ],
        "notices": totals.notices,
    }
