"""Measures Surefoot beside its peers. With no part named it runs them all, in order."""

import argparse
import os
from collections.abc import Callable

from benchmarks import accuracy, paths, scaling, searching, speed, store, streams
from benchmarks.ablations import ABLATIONS
from benchmarks.environment import call, peers_python
from benchmarks.peers import errors
from benchmarks.peers.catalogue import PEERS
from benchmarks.protocol import SETTINGS
from benchmarks.report import error_tables, page, search_tables, speed_tables
from benchmarks.report.ratios import with_ratios
from benchmarks.set_aside import recipes

Options = argparse.Namespace
_SEARCHES = {"off": [False], "on": [True], "both": [False, True]}


def build_streams(options: Options) -> None:
    if "set-aside" in options.sets and not (paths.SET_ASIDE / streams.INDEX).exists():
        call(peers_python(options.peers_python), recipes.build)


def run_peers(options: Options) -> None:
    call(peers_python(options.peers_python), errors.measure, _streams(options), options.peers, options.again)


def run_accuracy(options: Options) -> None:
    chosen = _streams(options)
    accuracy.measure(chosen, options.delays, _SEARCHES[options.search], options.jobs)
    # Only the chosen streams are shown, so that tuning on one set reveals nothing of the other.
    rows = with_ratios(store.ACCURACY.frame(), store.PEERS.frame())
    rows = rows[rows["stream"].isin([stream.name for stream in chosen])]
    if waiting := {stream.name for stream in chosen} - set(rows["stream"]):
        print(f"\nLeft out until the peers part has finished them: {', '.join(sorted(waiting))}")
    ours = rows[rows["variant"] == store.DEFAULT]
    _show("Error over the best peer's", error_tables.summary(ours))
    _show("Error with the search over error without", error_tables.search(ours))


def run_ablations(options: Options) -> None:
    chosen = _streams(options)
    accuracy.ablate(chosen, options.variants)
    rows = with_ratios(store.ACCURACY.frame(), store.PEERS.frame())
    rows = rows[rows["stream"].isin([stream.name for stream in chosen])]
    _show("Error over the default's", error_tables.ablations(rows))


def run_speed(options: Options) -> None:
    chosen = _streams(options)
    speed.measure(chosen, peers_python(options.peers_python))
    rows = store.SPEED.frame()
    _show(
        "Events a second", speed_tables.speed(rows[rows["stream"].isin([stream.name for stream in chosen])])
    )


def run_scaling(options: Options) -> None:
    scaling.measure(options.series)
    _show("Scaling", speed_tables.scaling(store.SCALING.frame()))


def run_against_random(options: Options) -> None:
    searching.against_random()
    _show("The GA against random search", search_tables.against_random(store.AGAINST_RANDOM.frame()))


def run_search_costs(options: Options) -> None:
    searching.costs()
    _show("The cost of a search and of its winner", search_tables.costs(store.SEARCH_COSTS.frame()))


def write_report(options: Options) -> None:
    page.write(paths.PAGE)
    print(f"Wrote {paths.PAGE.relative_to(paths.ROOT)}")


PARTS: dict[str, Callable[[Options], None]] = {
    "streams": build_streams,
    "peers": run_peers,
    "accuracy": run_accuracy,
    "ablations": run_ablations,
    "speed": run_speed,
    "scaling": run_scaling,
    "against-random": run_against_random,
    "search-costs": run_search_costs,
    "report": write_report,
}


def _streams(options: Options) -> list[streams.Stream]:
    build_streams(options)
    return streams.select(options.sets, options.streams)


def _show(title: str, table: str) -> None:
    print(f"\n{title}\n\n{table}")


def _options() -> Options:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument

    def some_of(flag: str, choices: list[str], purpose: str, **more: str) -> None:
        purpose = f"{purpose}: any of {', '.join(choices)}"
        add(flag, nargs="+", choices=choices, default=choices, metavar="NAME", help=purpose, **more)

    add("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    some_of("--set", list(streams.SETS), "the sets of streams", dest="sets")
    add("--streams", nargs="+", default=[], metavar="NAME", help="only these streams")
    some_of("--peers", [peer.name for peer in PEERS], "the peers to score")
    add("--again", action="store_true", help="score peers that already have a result")
    some_of("--delays", list(SETTINGS), "accuracy's label delays")
    add("--search", choices=_SEARCHES, default="both", help="accuracy with the search, without, or both")
    some_of("--variants", list(ABLATIONS), "the ablations to run")
    add("--jobs", type=int, default=1, metavar="N", help="accuracy's replays at a time")
    some_of("--series", list(scaling.SERIES), "what to scale")
    add(
        "--peers-python",
        default=os.environ.get("SUREFOOT_PEERS_PYTHON"),
        metavar="PATH",
        help="an interpreter that has benchmarks/requirements.txt (or SUREFOOT_PEERS_PYTHON)",
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part named {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    return options


def main() -> None:
    options = _options()
    for part in options.parts or PARTS:
        PARTS[part](options)


if __name__ == "__main__":
    main()
