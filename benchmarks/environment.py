"""Runs a function in another interpreter: current river and frouros cannot share an environment."""

import os
import pickle
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from benchmarks import paths

Result = TypeVar("Result")
REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def peers_python(existing: str | None) -> str:
    """The given interpreter, or else one that is set up from the pinned requirements, once."""
    if existing:
        if not os.access(existing, os.X_OK):
            raise SystemExit(f"the peers' interpreter {existing} cannot be run")
        return str(Path(existing).absolute())
    folder = paths.CACHE / "venv"
    python, installed = folder / "bin" / "python", folder / REQUIREMENTS.name
    if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
        print(f"Setting up the peers' environment in {folder}", flush=True)
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        install = ["install", "--quiet", "--disable-pip-version-check", "--no-deps", "-r", REQUIREMENTS]
        subprocess.run([python, "-m", "pip", *install], check=True)
        installed.write_text(REQUIREMENTS.read_text())
    return str(python)


def call(python: str, function: Callable[..., Result], *arguments: Any) -> Result:
    """The function's module must import in both environments, and its values be plain."""
    with tempfile.TemporaryDirectory() as folder:
        letter = Path(folder) / "call"
        letter.write_bytes(pickle.dumps((function, arguments)))
        status = subprocess.run([python, "-m", __name__, letter], cwd=paths.ROOT).returncode
        if status:
            raise SystemExit(f"{function.__module__}.{function.__name__} failed in {python}")
        return pickle.loads(letter.read_bytes())


def _answer(letter: Path) -> None:
    function, arguments = pickle.loads(letter.read_bytes())
    letter.write_bytes(pickle.dumps(function(*arguments)))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
