"""A generated stream of deliveries. Each is predicted when it sets out, and labelled when it is reported."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

START = 1_767_600_000
"""A Monday morning, in epoch seconds."""
_ZONES = {"centre": 1.2, "suburb": 1.0, "ring": 0.85}


@dataclass(frozen=True)
class City:
    rate: float = 2.0
    """Trips a second."""
    hours: float = 6.0
    gamma: bool = False
    """Whether the luck of a trip is gamma, and not lognormal."""
    luck: float = 0.25
    """Its spread, relative to the trip."""
    looseness: float = 0.0
    """The spread of the report's delay around the trip's duration."""
    rush: float = 0.0
    """By how much the rate swings, every two hours. Traffic slows the trips with it."""
    cancelled: float = 0.0
    repeats: float = 0.0
    """How often a trip of half an hour is asked about again on its way."""
    seed: int = 0


class Trips:
    def __init__(self, city: City) -> None:
        self.city, rng = city, np.random.default_rng(city.seed)
        seconds = 3600 * city.hours
        starts = np.sort(rng.uniform(0, seconds, int(city.rate * seconds * (1 + city.rush))))
        busy = 1 + city.rush * np.sin(starts * np.pi / 3600)
        kept = rng.uniform(0, 1 + city.rush, len(starts)) < busy
        self.starts, count = starts[kept], int(kept.sum())
        self.km = rng.gamma(6, 1, count).round(2)
        self.zones = rng.integers(len(_ZONES), size=count)
        self.traffic = (1 + 0.2 * (busy[kept] - 1) + rng.normal(0, 0.08, count)).round(2)
        shape = city.luck**-2
        luck = rng.gamma(shape, 1 / shape, count) if city.gamma else rng.lognormal(0, city.luck, count)
        self.minutes = (8 + 3.4 * self.km) * self.traffic * np.array([*_ZONES.values()])[self.zones] * luck
        delays = 60 * self.minutes * rng.lognormal(0, city.looseness, count)
        again = np.repeat(np.arange(count), rng.poisson(city.repeats * delays / 1800))
        reported = np.flatnonzero(rng.random(count) >= city.cancelled)
        asked = np.concatenate((self.starts, self.starts[again] + rng.random(len(again)) * delays[again]))
        self._times = np.concatenate((asked, (self.starts + delays)[reported]))
        self._trips, self._rows = np.concatenate((np.arange(count), again, reported)), len(asked)

    def events(self) -> Iterator[tuple[float, dict[str, Any]]]:
        """Each event with its time, in order. A trip's id is its place in the arrays."""
        order, zones = np.argsort(self._times), [*_ZONES]
        for index in order[self._times[order] < 3600 * self.city.hours].tolist():
            trip = self._trips.item(index)
            if index < self._rows:
                zone = zones[self.zones.item(trip)]
                body = {
                    "features": {"km": self.km.item(trip), "zone": zone, "traffic": self.traffic.item(trip)}
                }
            else:
                body = {"label": self.minutes.item(trip)}
            yield START + self._times.item(index), {"id": str(trip), **body}
