import os
import re
import signal

from tests.service.harness import eventually


def test_the_demo_shows_a_drift_and_the_recovery_and_cleans_up(command, tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    environment = {"TMPDIR": str(temporary), "SUREFOOT_DATA_DIR": str(tmp_path / "real")}
    demo = command("demo", environment=environment).start()
    demo.until(lambda status: not status["not_ready"])
    url = eventually(lambda: re.search(r"curl '(.*)'", demo.output()))[1]

    def told_it_all():
        assert demo.http.get(url).json()["prediction"] > 0
        story = demo.output().partition("Drift:")[2].partition("Drift:")[0]
        search = story.partition("Global alarm:")[2]
        return "Member alarm:" in story and "A search" in search and "Recovered:" in story

    eventually(told_it_all, demo.output)
    assert list(temporary.iterdir())

    os.killpg(demo.process.pid, signal.SIGINT)  # As Ctrl-C does.
    assert demo.wait() == 0
    assert "Traceback" not in demo.output() and "INFO" not in demo.output()
    assert list(temporary.iterdir()) == [] and not (tmp_path / "real").exists()
