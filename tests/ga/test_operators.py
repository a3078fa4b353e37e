"""Each operator against its definition in section 4.2 of the paper."""

from collections import Counter

import numpy as np
import pytest

from ensemble.genome import MAX_AGE, Genome
from ga.operators import WINDOW_SPREAD, cross_population, crossover, move_window, mutate, select
from ga.space import COMPONENTS, Space, tidy_window
from tests.ensemble.drifting import gene, genome

SPACE = Space("regression", 4000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def parent(size, first):
    return genome(*(gene("linear", span=first + 100 * index) for index in range(size)))


def test_a_mutation_replaces_one_uniformly_chosen_component_of_one_member(rng):
    before, changed = parent(4, 2000), Counter()
    for _ in range(2000):
        after = mutate(before, SPACE, 0.0, rng)
        assert after.aggregator == before.aggregator
        if len(after.members) == 4:
            pairs = zip(before.members, after.members, strict=True)
            differences = [
                (i, c) for i, (a, b) in enumerate(pairs) for c in COMPONENTS if getattr(a, c) != getattr(b, c)
            ]
            assert len(differences) <= 1
            changed.update(differences)
    assert len(changed) == 4 * len(COMPONENTS)
    assert min(changed[i, c] for i in range(4) for c in COMPONENTS if c != "window") > 0.6 * 2000 / len(
        changed
    )


def test_the_aggregator_mutates_with_its_own_probability(rng):
    before = Genome(parent(3, 2000).members, gene("tree"))
    share = np.mean([mutate(before, SPACE, 0.3, rng).members == before.members for _ in range(2000)])
    assert share == pytest.approx(0.3 + 0.7 * 0.05, abs=0.04)  # a window at age 0 cannot start later


def test_a_window_moves_at_one_end_by_a_normal_draw(rng):
    moves = np.array([move_window(((4000, 12_000),), SPACE, rng)[0] for _ in range(2000)]) - (4000, 12_000)
    assert ((moves != 0).sum(axis=1) <= 1).all()
    assert (moves[:, 0] != 0).mean() == pytest.approx(0.5, abs=0.04)
    assert moves.sum(axis=1).std() == pytest.approx(WINDOW_SPREAD * SPACE.depth, rel=0.06)


def test_first_windows_thin_out_towards_the_past(rng):
    windows = np.array([SPACE.window(rng)[0] for _ in range(3000)])
    newest = np.bincount(windows[:, 0] // 1000)
    assert (np.diff(newest[:4]) < 0).all()
    assert (windows[:, 0] < windows[:, 1]).all()


def test_windows_are_kept_in_order_and_in_bounds():
    assert tidy_window([(900, 500), (-20, 5), (800, 99_999)]) == ((0, 32), (500, MAX_AGE))


def test_crossover_swaps_complementary_subsets(rng):
    a, b, sizes = parent(4, 1000), parent(6, 3000), set()
    for _ in range(100):
        ab, ba = crossover(a, b, rng)
        assert Counter(ab.members + ba.members) == Counter(a.members + b.members)
        assert (len(ab.members), len(ba.members)) == (6, 4)
        size = len(set(ab.members) & set(a.members))
        assert size == len(set(ba.members) & set(b.members))
        sizes.add(size)
    assert sizes == {2, 3}


def test_crossover_pairs_off_the_whole_population(rng):
    population = [parent(3, 1000 * index) for index in range(1, 6)]
    children = cross_population(population, rng)
    assert Counter(g for child in children for g in child.members) == Counter(
        g for p in population for g in p.members
    )
    assert len(set(children) & set(population)) == 1


def test_royalty_keeps_the_best_and_draws_the_rest_in_proportion_to_shifted_fitness(rng):
    drawn = Counter()
    for _ in range(1000):
        chosen = select("abcd", [0.0, -1.0, 3.0, 2.0], 4, 0.5, rng)
        assert chosen[:2] == ["c", "d"]
        drawn.update(chosen[2:])
    assert [drawn[name] / 2000 for name in "abcd"] == pytest.approx([1 / 8, 0, 4 / 8, 3 / 8], abs=0.03)
