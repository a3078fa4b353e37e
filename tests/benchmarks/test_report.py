from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from benchmarks import paths, store
from benchmarks.peers.catalogue import cases
from benchmarks.report import error_tables, markdown, page
from benchmarks.report.ratios import with_ratios


@pytest.fixture(autouse=True)
def empty_results(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("PEERS", "ACCURACY", "SPEED", "SCALING"):
        monkeypatch.setattr(store, name, replace(getattr(store, name), path=tmp_path / f"{name}.csv"))


def add_peers(stream: str, without: str = "") -> None:
    """The best peer scores 10 at delay 0, 20 without earlier labels, and 40 at delay 100."""
    for case in cases("regression"):
        best = 40.0 if case.delay else 10.0 if case.uses_labels else 20.0
        if case.peer.name != without:
            key = {
                "stream": stream,
                "delay": case.delay,
                "peer": case.peer.name,
                "uses_labels": case.uses_labels,
            }
            error = best if case.peer.name == "moa-arf" else 99.0
            store.PEERS.put(set="toy", **key, task="regression", error=error)


def add_ours(
    stream: str, delay: str, error: float, search: bool = True, variant: str = store.DEFAULT
) -> None:
    key = {"variant": variant, "stream": stream, "delay": delay, "search": search}
    store.ACCURACY.put(set="toy", **key, task="regression", error=error, coverage=90.0)


def rows() -> pd.DataFrame:
    return with_ratios(store.ACCURACY.frame(), store.PEERS.frame())


def test_the_summary_has_geometric_means_and_the_worst_ratio() -> None:
    for stream, errors in {"a": (2, 44, 30), "b": (8, 44, 30)}.items():
        add_peers(stream)
        for delay, error in zip(("0", "100", "none"), errors, strict=True):
            add_ours(stream, delay, error)
    assert error_tables.summary(rows()).endswith(
        "| toy | on | 2 | 0.400 | 1.100 | 1.500 | 1.100 (a, delay 100) |"
    )


def test_a_stream_has_no_ratio_until_every_peer_has_run() -> None:
    add_peers("a", without="river-arf")
    add_ours("a", "0", 5)
    assert rows().empty


def test_the_search_and_an_ablation_are_set_against_their_own_baselines() -> None:
    add_peers("a")
    add_ours("a", "0", 4)
    add_ours("a", "0", 5, search=False)
    assert "| toy | 1 | 0.800 |" in error_tables.search(rows())
    add_ours("a", "0", 6, search=False, variant="no-recall")
    assert "| no-recall | toy | off | 1 | 1.200 |" in error_tables.ablations(rows())


def test_a_new_result_replaces_the_old_one() -> None:
    assert not store.SCALING.has(series="rows", size=10)
    store.SCALING.put(series="rows", size=10, seconds=1.0)
    store.SCALING.put(series="rows", size=10, seconds=2.0)
    assert store.SCALING.has(series="rows", size=10)
    assert store.SCALING.frame()["seconds"].tolist() == [2]


def test_only_the_marked_blocks_are_rewritten() -> None:
    text = "before\n<!-- begin a -->\nold\n<!-- end a -->\nafter"
    assert markdown.fill(text, {"a": "new"}) == "before\n<!-- begin a -->\n\nnew\n\n<!-- end a -->\nafter"
    with pytest.raises(SystemExit, match='block "a"'):
        markdown.fill(text, {"b": "new"})


def test_the_real_page_is_filled_from_no_results_and_from_some(tmp_path: Path) -> None:
    copy = tmp_path / "benchmarks.md"
    copy.write_text(paths.PAGE.read_text())
    page.write(copy)
    assert markdown.NOT_MEASURED in copy.read_text()
    add_peers("a")
    add_ours("a", "0", 12)
    page.write(copy)
    assert "| a | toy | 12 | 10 moa-arf | **1.20** |" in copy.read_text()
    assert (tmp_path / "benchmark-errors.png").exists()
