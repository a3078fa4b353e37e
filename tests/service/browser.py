"""Chromium, for which every name but the tests' own is unknown."""

import os
import shutil
import subprocess

import pytest

REBOUND = "rebound.test"
"""A foreign name that leads to this machine, as after DNS rebinding."""


def render(url, profile):
    """The page once its scripts have run, and what the browser logged."""
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    names = f"MAP {REBOUND} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server", "--enable-logging=stderr"]
    flags += [f"--user-data-dir={profile}", f"--host-resolver-rules={names}", "--virtual-time-budget=5000"]
    done = subprocess.run(["chromium", *flags, "--dump-dom", url], capture_output=True, text=True, check=True)
    return done.stdout, done.stderr
