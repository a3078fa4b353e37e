"""A stream as the numbers that a careful user would give a peer."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from benchmarks.protocol import last_known
from benchmarks.streams import Stream

RECENT_LABELS = 6
SEASONS = (24, 48, 168, 336)
"""A day and a week, of hours and of half hours."""


@dataclass(frozen=True)
class Inputs:
    features: np.ndarray
    labels: np.ndarray
    """Classes are numbered from 0, in sorted order."""
    classes: bool

    @classmethod
    def of(cls, stream: Stream) -> "Inputs":
        """Text is one-hot encoded, and the time becomes the hour, the weekday and the month."""
        frame = stream.read()
        labels = frame.pop(stream.target).to_numpy()
        if stream.time:
            times = pd.DatetimeIndex(frame.pop(stream.time))
            frame["hour"] = times.hour + times.minute / 60
            frame["day"], frame["month"] = times.weekday, times.month
        if stream.classes:
            labels = np.unique(labels, return_inverse=True)[1]
        return cls(pd.get_dummies(frame).to_numpy(float), labels, stream.classes)

    def head(self, rows: int) -> "Inputs":
        return replace(self, features=self.features[:rows], labels=self.labels[:rows])

    def with_last_label(self, delay: int) -> "Inputs":
        return self._beside(last_known(self.labels, delay))

    def with_history(self, delay: int) -> "Inputs":
        """Lags, seasonal lags and moving averages of the labels that have arrived, and of the features."""
        labels, features = pd.Series(self.labels, dtype=float), pd.DataFrame(self.features)
        lags = {delay + 1 + back for back in range(RECENT_LABELS)}
        lags |= {delay - delay % season + season for season in SEASONS}
        added = [labels.shift(lag) for lag in sorted(lags)]
        if not self.classes:
            newest = added[0]
            added += [newest.diff(), newest - newest.ewm(span=20).mean(), newest.ewm(span=200).mean()]
        return self._beside(*added, features.diff(), features - features.ewm(span=50).mean())

    def _beside(self, *columns: np.ndarray | pd.Series | pd.DataFrame) -> "Inputs":
        return replace(self, features=np.column_stack([self.features, *columns]))
