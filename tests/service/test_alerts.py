"""What a real Prometheus makes of a service's metrics, and that those stay few."""

import json
from contextlib import ExitStack, closing

from ensemble.trial import Trial
from service.decoding import decoder_for
from service.learner import Learner
from service.metrics import Metrics
from service.rejections import Rejections
from service.settings import ServeSettings
from service.snapshots import SnapshotReader
from service.supervisor import Supervisor
from service.worker import Worker
from streams.embedded import EmbeddedWriter
from tests.ensemble.drifting import Given, gene, genome
from tests.service.harness import eventually, linear_events


def test_the_first_alarm_and_an_outcome_field_each_fire_an_alert(serve, prometheus):
    service = serve("--no-search").start()
    watcher = prometheus(service.port)
    service.send(linear_events(2_000))
    service.learned(2_000)
    assert not watcher.firing()
    service.send(linear_events(600, seed=1, slope=-3))
    assert service.learned(2_600)["global_alarms"] == 1
    eventually(lambda: watcher.firing() == {"SurefootDrift"})

    # An extra field on a label event is no feature. On a labelled row it is one, and /predict lacks it.
    service.send([{"id": "a", "features": {"x": 1}}, {"id": "a", "label": 1, "courier": "z"}])
    service.send(
        {"features": event["features"] | {"actual_minutes": event["label"]}, "label": event["label"]}
        for event in linear_events(300, seed=2, slope=-3)
    )
    assert service.learned(2_901)["features"] == ["actual_minutes", "city", "x"]
    for call in range(25):
        row = {"x": 1} if call % 2 else {"x": 1, "city": "Oslo"}
        assert "actual_minutes" in service.predict(**row)["missing"]
    assert service.status()["features_never_sent"] == ["actual_minutes"]
    eventually(lambda: "SurefootFeatureNeverSent" in watcher.firing())


def test_a_hundred_promotions_add_no_series_and_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(Trial, "verdict", lambda *_: True)
    settings = ServeSettings(task="regression", data_dir=tmp_path, search=False, checkpoint_interval=1e-9)
    winners = [genome(gene("linear", span=300 + n), gene("neighbours", span=3000 + n)) for n in range(100)]
    with ExitStack() as resources:
        learner, snapshots = Learner(settings, resources), SnapshotReader(tmp_path / "snapshots")
        learner.start()
        log = resources.enter_context(closing(EmbeddedWriter(tmp_path / "log.sqlite")))
        rejections = resources.enter_context(closing(Rejections(tmp_path / "rejections.sqlite")))
        metrics = Metrics(Worker(decoder_for(settings), snapshots, log, rejections, Supervisor(settings), 1))
        learner.intake.searcher, core, sizes = Given(*winners), learner.intake.engine.core, []
        while core.totals.promotions < 100:
            core.plan.want(128)
            log.append([json.dumps(event).encode() for event in linear_events(400, seed=len(sizes))])
            learner.step()
            learner.publish()
            snapshots.refresh()
            sizes.append((metrics.text().count(b"\n"), len(list(tmp_path.rglob("*")))))
    assert core.totals.searches >= 100
    series, files = zip(*sizes[10:], strict=True)
    assert len(set(series)) == 1 and max(files[-30:]) <= max(files[:30])
