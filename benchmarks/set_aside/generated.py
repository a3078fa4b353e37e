"""Seeded generators, each with one kind of change."""

import numpy as np
import pandas as pd


def phases() -> pd.DataFrame:
    """A machine goes round 12 phases, staying 1 to 6 rows in each and skipping one in ten."""
    rng, rows = np.random.default_rng(201), 9000
    visited = np.cumsum(1 + (rng.random(rows) < 0.1)) % 12
    phase = np.repeat(visited, rng.integers(1, 7, rows))[:rows]
    sensors = rng.normal(size=(12, 6))[phase] + 0.9 * rng.normal(size=(rows, 6))
    return labelled(sensors * 10 ** rng.uniform(-1, 2, 6), phase)


def returning() -> pd.DataFrame:
    """Four concepts take turns of 400 to 1,400 rows. Each reads 4 of 12 features; 3% of labels are random."""
    rng, rows = np.random.default_rng(202), 12000
    x = rng.normal(size=(rows, 12))
    answers = np.array([_surface(rng, x[:, rng.choice(8, 4, replace=False)], 3).argmax(1) for _ in range(4)])
    turns = np.cumsum(rng.integers(1, 4, 30)) % 4
    concept = np.repeat(turns, rng.integers(400, 1401, 30))[:rows]
    label = np.where(rng.random(rows) < 0.03, rng.integers(0, 3, rows), answers[concept, np.arange(rows)])
    return labelled(x, label)


def pinwheel() -> pd.DataFrame:
    """Five curved arms make one full turn, beside four features of noise."""
    rng, rows = np.random.default_rng(203), 10000
    arm, radius = rng.integers(0, 5, rows), rng.uniform(0.3, 2, rows)
    angle = 2 * np.pi * (arm / 5 + np.arange(rows) / rows) + 1.2 * radius + 0.25 * rng.normal(size=rows)
    x = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), rng.normal(size=(rows, 4))])
    return labelled(x, arm)


def morph() -> pd.DataFrame:
    """One smooth surface over 5 of 25 features turns into a second, and that into a third."""
    rng, rows = np.random.default_rng(204), 12000
    x = rng.uniform(-2, 2, (rows, 25))
    surfaces = _surface(rng, x[:, rng.choice(25, 5, replace=False)], 3)
    shares = np.maximum(0, 1 - np.abs(np.linspace(0, 2, rows)[:, None] - np.arange(3)))
    return labelled(x, 10 * (shares * surfaces).sum(1) + 2 * rng.normal(size=rows))


def labelled(x: np.ndarray, label: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x").assign(label=label).round(4)


def _surface(rng: np.random.Generator, x: np.ndarray, outputs: int) -> np.ndarray:
    """Random smooth functions of x, standardised: waves and steps, so as to suit no one kind of learner."""
    waves = np.sin(0.6 * x @ rng.normal(size=(x.shape[1], 6)) + rng.uniform(0, 2 * np.pi, 6))
    steps = np.tanh(4 * (x - rng.uniform(-1, 1, x.shape[1])))
    values = np.column_stack([waves, steps]) @ rng.normal(size=(6 + x.shape[1], outputs))
    return (values - values.mean(0)) / values.std(0)
