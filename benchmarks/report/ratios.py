"""Sets each of Surefoot's errors beside the best peer's."""

import pandas as pd

from benchmarks.peers.catalogue import cases
from benchmarks.protocol import NO_DELAY, ratio

CASE = ["set", "stream", "delay"]


def best_peers(peers: pd.DataFrame) -> pd.DataFrame:
    """One row for each stream and delay. A stream is left out until every peer has run on it."""
    expected = peers["task"].map(lambda task: len(list(cases(task))))
    peers = peers[peers.groupby(["set", "stream"])["peer"].transform("size") >= expected]
    plain = peers[(peers["delay"] == "0") & (peers["uses_labels"] == "0")].assign(delay=NO_DELAY)
    best = pd.concat([peers, plain]).sort_values("error", kind="stable").drop_duplicates(CASE)
    return best[[*CASE, "peer", "error"]].rename(columns={"error": "peer_error"})


def with_ratios(accuracy: pd.DataFrame, peers: pd.DataFrame) -> pd.DataFrame:
    """The rows of `accuracy` that have a best peer, with its `peer`, `peer_error` and the `ratio`."""
    rows = accuracy.merge(best_peers(peers), on=CASE)
    ratios = map(ratio, rows["error"], rows["peer_error"], rows["task"] == "classification")
    return rows.assign(ratio=list(ratios))


def against(rows: pd.DataFrame, baseline: pd.DataFrame, also: tuple[str, ...] = ()) -> pd.DataFrame:
    """The rows that the baseline has too, with `ratio` now their error over the baseline's."""
    key = [*CASE, *also]
    pairs = rows.merge(baseline[[*key, "ratio"]], on=key, suffixes=("", "_baseline"))
    return pairs.assign(ratio=pairs["ratio"] / pairs["ratio_baseline"])
