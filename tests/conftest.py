import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.kafka.broker import Broker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """A real broker, shared by all tests: one that stops it starts it again."""
    missing = [tool for tool in ("java", "mvn") if not shutil.which(tool)]
    if missing:
        reason = f"the Kafka broker needs Java 17 and Maven; not on PATH: {', '.join(missing)}"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture(scope="session")
def shared_streams(pytestconfig):
    """The folder of the benchmark streams, which are not part of the repository."""
    folder = Path(os.environ.get("SUREFOOT_STREAMS", pytestconfig.rootpath.parent / "shared" / "streams"))
    if not (folder / "streams.toml").is_file():
        pytest.skip(f"no benchmark streams in {folder}; set SUREFOOT_STREAMS to their folder")
    return folder
