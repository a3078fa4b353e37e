"""Surefoot, run through its own command line."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.streams import Stream


@dataclass(frozen=True)
class Replayed:
    events_per_second: float
    seconds: float
    """Without start-up and compilation."""
    peak_mb: float


def replay(stream: Stream, delay: int | None, search: bool, predictions: Path | None = None) -> Replayed:
    command = [str(Path(sys.executable).with_name("surefoot")), "replay", str(stream.path), "--json"]
    flags = {
        "--target": stream.target,
        "--task": stream.task,
        "--time": stream.time,
        "--label-delay": delay,
        "--predictions": predictions,
    }
    command += [f"{flag}={value}" for flag, value in flags.items() if value is not None]
    command += [] if search else ["--no-search"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        # Only wait4 gives the memory of this one child.
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"exit status {process.returncode} from: {' '.join(command)}")
    summary = json.loads(output)
    rate = summary["events_per_second"]
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Replayed(rate, summary["events"] / rate, peak_bytes / 1e6)
