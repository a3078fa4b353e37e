"""Growing one tree from binned inputs, always splitting the leaf that gains most."""

import numpy as np
from numpy.typing import NDArray

from ensemble.arrays import Floats, Ints, Singles, kernel

BINS = 64
Bytes = NDArray[np.uint8]


@kernel
def _histogram(bins: Bytes, pairs: NDArray[np.complex64], order: NDArray[np.uint32], sums: Singles) -> None:
    """sums (BINS, inputs, 2): the gradients and weights of the rows in `order`, by bin."""
    sums[:] = 0
    cells, inputs = sums.reshape(-1).view(np.complex64), np.uint64(bins.shape[1])
    for i in range(len(order)):
        row = order[i]
        pair = pairs[row]  # a gradient and its weight, added as one number
        for j in range(inputs):
            cells[np.uint64(bins[row, j]) * inputs + np.uint64(j)] += pair


@kernel
def _best_split(sums: Singles, least: float, scratch: Singles) -> tuple[float, int, int]:
    """The gain, input and bin of the best split. All inputs advance together, so the loop vectorises."""
    inputs = sums.shape[1]
    gradient, weight, best, best_bin = scratch[0], scratch[1], scratch[2], scratch[3]
    all_gradient, all_weight = np.float32(0), np.float32(0)
    for b in range(BINS):
        all_gradient, all_weight = all_gradient + sums[b, 0, 0], all_weight + sums[b, 0, 1]
    scratch[:] = 0
    floor, one = np.float32(least), np.float32(1)
    if all_weight < 2 * floor:
        return 0.0, 0, 0
    for b in range(BINS - 1):
        level, here = sums[b].reshape(-1), np.float32(b)
        for j in range(inputs):
            left, mass = gradient[j] + level[2 * j], weight[j] + level[2 * j + 1]
            gradient[j], weight[j] = left, mass
            right, rest = all_gradient - left, all_weight - mass
            gain = (left * left * (rest + one) + right * right * (mass + one)) / ((mass + one) * (rest + one))
            better = (gain > best[j]) & (mass >= floor) & (rest >= floor)
            best[j], best_bin[j] = gain if better else best[j], here if better else best_bin[j]
    j = best.argmax()
    return best[j] - all_gradient * all_gradient / (all_weight + one), j, int(best_bin[j])


@kernel
def grow(
    bins: Bytes, gradients: Singles, leaves: int, least: int, max_depth: int
) -> tuple[Ints, Floats, int]:
    """The splits, each a node, an input and the last bin that goes left; their gains; and the depth.

    bins (rows, inputs); gradients (rows, 2), each with its weight. The root is node 0, and split `s`
    makes nodes `2s + 1` and `2s + 2`. A leaf keeps the weight of at least `least` average rows.
    """
    count, inputs = bins.shape
    size, pairs = 2 * leaves - 1, gradients.reshape(-1).view(np.complex64)
    floor = least * gradients[:, 1].mean()
    order, spare = np.arange(count).astype(np.uint32), np.empty(count, np.uint32)
    sums, scratch = np.empty((leaves, BINS, inputs, 2), np.float32), np.empty((4, inputs), np.float32)
    gains, splits, gained = np.zeros(size), np.empty((leaves - 1, 3), np.int64), np.empty(leaves - 1)
    # For each node: its rows' range in `order`, its depth, its place in `sums`, and its best input and bin.
    nodes = np.zeros((size, 6), np.int64)
    nodes[0, 1] = count
    _histogram(bins, pairs, order, sums[0])
    gains[0], nodes[0, 4], nodes[0, 5] = _best_split(sums[0], floor, scratch)
    for s in range(leaves - 1):
        node = gains.argmax()
        if gains[node] <= 1e-7:
            return splits[:s], gained[:s], nodes[:, 2].max()
        start, stop, depth, place, column, edge = nodes[node]
        gained[s], gains[node], splits[s] = gains[node], 0.0, (node, column, edge)
        middle, moved = np.uint64(start), np.uint64(0)
        for i in range(start, stop):
            row = order[np.uint64(i)]
            right = np.uint64(bins[row, np.uint64(column)] > edge)
            order[middle], spare[moved] = row, row
            middle, moved = middle + np.uint64(1) - right, moved + right
        for i in range(moved):
            order[middle + np.uint64(i)] = spare[i]
        small, large = (2 * s + 1, 2 * s + 2) if 2 * moved > stop - start else (2 * s + 2, 2 * s + 1)
        nodes[2 * s + 1, :3], nodes[2 * s + 2, :3] = (
            (start, np.int64(middle), depth + 1),
            (np.int64(middle), stop, depth + 1),
        )
        if depth + 1 == max_depth or s == leaves - 2:
            continue
        # The larger child's sums are what the smaller one leaves of its parent's.
        nodes[small, 3], nodes[large, 3] = s + 1, place
        _histogram(bins, pairs, order[nodes[small, 0] : nodes[small, 1]], sums[s + 1])
        parent, child = sums[place].reshape(-1), sums[s + 1].reshape(-1)
        for i in range(len(parent)):
            parent[i] -= child[i]
        for side in (small, large):
            gains[side], nodes[side, 4], nodes[side, 5] = _best_split(sums[nodes[side, 3]], floor, scratch)
    return splits, gained, nodes[:, 2].max()
