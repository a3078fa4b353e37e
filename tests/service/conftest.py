from contextlib import ExitStack

import pytest

from tests.service.harness import Service


@pytest.fixture
def command(tmp_path):
    """Makes a `surefoot` command, not yet started, and ends its processes after the test."""
    with ExitStack() as stack:

        def make(*arguments, **options):
            service = Service(tmp_path, *arguments, **options)
            stack.callback(service.close)
            return service

        yield make


@pytest.fixture
def serve(command, tmp_path):
    """Makes a `surefoot serve` on the test's data folder."""
    return lambda *flags, task="regression": command(
        "serve", "--task", task, "--data-dir", tmp_path / "data", *flags
    )
