"""Finding the best split of one node.

For each feature, the non-empty bins are put in order, and candidate i sends the first i + 1 of
them left. The kernels share these arguments:

- `histogram` (STRIDE, n_stats) is one feature's histogram of the node's events;
- `bin_order` (STRIDE,) lists the codes of the `n_bins` non-empty bins;
- `left_sums` (n_stats, STRIDE) holds in column i the statistics to the left of candidate i;
- `sums` (n_nodes, n_stats) holds the statistics of every node, and `node_sums` is one row of it.
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float64, Int64, UInt8, UInt64
from mvakit.methods.trees.gains import (
    best_value,
    count_of,
    fill_gains,
    padded,
    weight_of,
    weighted_impurity,
)
from mvakit.methods.trees.histograms import add_to_histogram, clear
from mvakit.methods.trees.intrinsics import STRIDE
from mvakit.methods.trees.nodes import (
    ENTROPY,
    GINI,
    SQUARED_ERROR,
    BinnedEvents,
    GrowthParams,
    NodeRecord,
    max_descendants,
    random_bits,
    random_index,
)
from mvakit.methods.trees.sums import StatUnits
from mvakit.runtime.intrinsics import trailing_zeros
from mvakit.runtime.jit import inline, kernel, without_allocation

# Each feature of a node reads the noise for its gains from this table, at a random offset.
_N_OFFSETS = 4096
_NOISE = np.random.default_rng(0).normal(size=_N_OFFSETS + 256)
_FEW_EVENTS = 128  # in a smaller node, most bins are empty


class SplitBuffers(NamedTuple):
    """The working arrays of `split_node`, allocated once for many nodes."""

    features: Int64
    histogram: Int64  # all zero between two features
    occupied: UInt64  # a bit for each bin that may hold events
    bin_order: UInt8
    left_sums: Int64
    gains: Float64


@kernel
def new_buffers(n_features: int, n_stats: int) -> SplitBuffers:
    return SplitBuffers(
        np.empty(n_features, np.int64),
        np.zeros((STRIDE, n_stats), np.int64),
        np.empty(4, np.uint64),
        np.empty(STRIDE, np.uint8),
        np.zeros((n_stats, STRIDE), np.int64),
        np.zeros(STRIDE),
    )


@without_allocation
def split_node(
    nodes: Array,
    sums: Int64,
    node_index: int,
    histograms: Int64,
    sample_indices: Array,
    events: BinnedEvents,
    units: StatUnits,
    params: GrowthParams,
    buffers: SplitBuffers,
) -> bool:
    """Give a node its best split and two children. Returns False if no split gains enough.

    `histograms` has the shape (n_features, STRIDE, n_stats). If it is empty instead, each
    histogram that is needed is built from the node's events, `sample_indices`.
    """
    node, node_sums = nodes[node_index], sums[node_index]
    features, bin_order = buffers.features, buffers.bin_order
    left_sums, gains = buffers.left_sums, buffers.gains
    min_gain = _min_gain(node, node_sums, left_sums, units, params)
    if max_descendants(node.count, node.depth, params) == 0 or min_gain == np.inf:
        return False
    for feature in range(len(features)):
        features[feature] = feature
    best_rank, is_sparse = 0, not len(histograms) and len(sample_indices) < _FEW_EVENTS
    for n_tried in range(len(features)):
        # Features beyond `max_features` are tried only while there is no valid split.
        if n_tried >= params.max_features and best_rank > 0:
            break
        bits = random_bits(node.seed, n_tried + 2)  # counters 0 and 1 seed the children
        drawn = n_tried + random_index(bits, len(features) - n_tried)
        feature, features[drawn] = features[drawn], features[n_tried]
        histogram = histograms[feature] if len(histograms) else buffers.histogram
        if not len(histograms):
            add_to_histogram(histogram, events.by_column[feature], events.stats, sample_indices)
        if is_sparse:
            _mark_bins(buffers.occupied, events.by_column[feature], sample_indices)
        categorical, direction = events.categorical[feature], events.monotonic_cst[feature]
        has_missing = histogram[0, 0] != 0
        # A numerical feature is scanned with its missing values on the right (scan 0) and on the
        # left (scan 1). A categorical one is scanned once for each target, sorted by its mean.
        for scan in range(units.n_targets if categorical else 1 + has_missing):
            first_code = np.uint64(not (categorical or scan))
            if is_sparse:
                n_bins = _list_marked_bins(
                    left_sums, bin_order, histogram, first_code, buffers.occupied
                )
            else:
                n_bins = _list_bins(left_sums, bin_order, histogram, first_code)
            if categorical:
                l2 = params.l2_regularization
                _sort_categories(
                    bin_order, n_bins, histogram, node_sums, 1 + scan, gains, units, l2
                )
            _cumulate(left_sums, bin_order, n_bins, histogram, 0 if categorical else 2)
            first, stop = _candidate_range(
                left_sums, n_bins, node.count, units, params.min_samples_leaf
            )
            fill_gains(gains, left_sums, first, stop, node_sums, node, direction, units, params)
            noise_offset = bits & np.uint64(_N_OFFSETS - 1)
            key = _best_candidate(gains, first, stop, min_gain, params.gain_noise, noise_offset)
            if key >> 8 > best_rank:
                best_rank, candidate = key >> 8, 255 - (key & 255)
                node.feature, node.gain = feature, gains[candidate]
                for stat in range(len(node_sums)):
                    sums[node.left, stat] = left_sums[stat, candidate]
                heavier_left = left_sums[0, candidate] >= node_sums[0] - left_sums[0, candidate]
                node.missing_left = scan == 1 if has_missing else heavier_left
                if categorical:
                    _set_categories(node, sums, node_sums, bin_order, candidate, n_bins, histogram)
                elif candidate + 1 < n_bins:  # the threshold lies midway across any empty bins
                    last_left, first_right = bin_order[candidate], bin_order[candidate + 1]
                    node.bin_threshold = (np.int64(last_left) + np.int64(first_right) - 1) // 2
                else:  # only missing values go right
                    node.bin_threshold = 255
        if is_sparse:  # the last scan has listed every bin that has events
            for stat in range(histogram.shape[1]):
                for i in range(n_bins):
                    histogram[bin_order[i], stat] = 0
        elif not len(histograms):
            clear(histogram)
    if best_rank > 0:
        _make_children(nodes, sums, node_index, events.monotonic_cst[node.feature], units, params)
    return best_rank > 0


@inline
def _min_gain(
    node: NodeRecord, node_sums: Int64, left_sums: Int64, units: StatUnits, params: GrowthParams
) -> float:
    """The gain that a split must exceed, allowing for rounding. It is infinite for a pure node."""
    weight = weight_of(node_sums[0], units)
    if params.criterion == SQUARED_ERROR:
        return max(params.min_gain, 1e-13 * weight * node.value**2, 1e-20 * weight)
    impurity = weighted_impurity(
        left_sums, np.uint64(0), node_sums, np.int64(0), units, params.criterion
    )
    if not impurity > 1e-12 * weight:
        return np.inf
    if params.min_gain == 0 and params.criterion in (GINI, ENTROPY):
        return -1e-12 * weight  # accept a gain of zero, which the first split of XOR has
    return max(params.min_gain, 1e-12 * weight)


@inline
def _list_bins(left_sums: Int64, bin_order: UInt8, histogram: Int64, first_code: int) -> np.int64:
    """List the non-empty bins from `first_code` on, and return their number.

    The same pass fills the first two rows of `left_sums`, which are all that most trees have.
    """
    n_bins, sum_packed, sum_targets = np.uint64(0), 0, 0
    for code in range(first_code, np.uint64(256)):
        packed = histogram[code, 0]
        sum_packed, sum_targets = sum_packed + packed, sum_targets + histogram[code, 1]
        bin_order[n_bins] = code
        left_sums[0, n_bins], left_sums[1, n_bins] = sum_packed, sum_targets
        n_bins += np.uint64(packed != 0)  # the next bin overwrites an empty one
    return np.int64(n_bins)


@inline
def _mark_bins(occupied: UInt64, codes: UInt8, sample_indices: Array) -> None:
    for word in range(4):
        occupied[word] = 0
    for event in sample_indices:
        code = np.uint64(codes[event])
        occupied[code >> np.uint64(6)] |= np.uint64(1) << (code & np.uint64(63))


@inline
def _list_marked_bins(
    left_sums: Int64, bin_order: UInt8, histogram: Int64, first_code: int, occupied: UInt64
) -> np.int64:
    """`_list_bins`, in a time that does not depend on the number of empty bins."""
    n_bins, sum_packed, sum_targets = np.uint64(0), 0, 0
    for word in range(4):
        bits = occupied[word] & ~np.uint64(first_code if word == 0 else 0)
        while bits:
            code = np.uint64(64 * word) + trailing_zeros(bits)
            bits &= bits - np.uint64(1)
            sum_packed, sum_targets = (
                sum_packed + histogram[code, 0],
                sum_targets + histogram[code, 1],
            )
            bin_order[n_bins] = code
            left_sums[0, n_bins], left_sums[1, n_bins] = sum_packed, sum_targets
            n_bins += np.uint64(1)
    return np.int64(n_bins)


@inline
def _cumulate(
    left_sums: Int64, bin_order: UInt8, n_bins: int, histogram: Int64, first_stat: int
) -> None:
    """Fill the rows of `left_sums` from `first_stat` on with cumulative sums along `bin_order`."""
    for stat in range(first_stat, len(left_sums)):
        running_sum = 0
        for i in range(n_bins):
            running_sum += histogram[bin_order[i], stat]
            left_sums[stat, i] = running_sum


@inline
def _candidate_range(
    left_sums: Int64, n_bins: int, count: int, units: StatUnits, min_samples_leaf: int
) -> tuple[np.uint64, np.uint64]:
    """The range of candidates that leave enough of the node's `count` events on each side."""
    first, stop = 0, n_bins
    while first < stop and count_of(left_sums[0, first], units) < min_samples_leaf:
        first += 1
    while first < stop and count - count_of(left_sums[0, stop - 1], units) < min_samples_leaf:
        stop -= 1
    return np.uint64(first), np.uint64(stop)


@kernel
def _sort_categories(
    bin_order: UInt8,
    n_bins: int,
    histogram: Int64,
    node_sums: Int64,
    stat: int,
    keys: Float64,
    units: StatUnits,
    l2: float,
) -> None:
    """Sort `bin_order` by the mean of target `stat`, with `keys` (STRIDE,) as working space.

    For a single target, the best division of the categories is a cut through this order.
    """
    node_mean = node_sums[stat] * units.target / weight_of(node_sums[0], units)
    for i in range(n_bins):
        code = bin_order[i]
        weight = weight_of(histogram[code, 0], units)
        excess = histogram[code, stat] * units.target - node_mean * weight
        key = excess / (abs(weight) + l2 + units.weight)
        position = i
        while position and keys[position - 1] > key:
            keys[position], bin_order[position] = keys[position - 1], bin_order[position - 1]
            position -= 1
        keys[position], bin_order[position] = key, code


@kernel
def _best_candidate(
    gains: Float64, first: int, stop: int, min_gain: float, noise: float, noise_offset: int
) -> int:
    """Find the candidate whose gain, with noise added, exceeds `min_gain` the most.

    Returns one integer key, because an integer maximum vectorises and an argmax does not. Its
    upper 56 bits rank the candidate: they are those of the excess, and positive floats sort as
    their bits do. Its last byte is 255 - candidate, so the first of equal candidates wins.
    """
    best_key = 0
    for i in range(padded(stop)):
        excess = gains[i] - min_gain
        excess = excess if (i >= first) & (i < stop) else 0.0
        if noise:
            root = np.sqrt(np.float32(excess))
            noisy = max(root + noise * _NOISE[noise_offset + i], 1e-300)
            excess = noisy if excess > 0 else 0.0
        key = (np.float64(excess).view(np.int64) & ~255) | (255 - np.int64(i))
        best_key = max(best_key, int(key))
    return best_key


@kernel
def _set_categories(
    node: NodeRecord,
    sums: Int64,
    node_sums: Int64,
    bin_order: UInt8,
    candidate: int,
    n_bins: int,
    histogram: Int64,
) -> None:
    """Store in `node` which categories go left.

    Unseen categories go right and should follow the missing values. So the sides are swapped if
    the missing values are on the left or, where there are none, if the left side is the heavier.
    """
    swap = node.missing_left and not histogram[0, 0]
    for i in range(candidate + 1):
        swap = swap or bin_order[i] == 0
    node.bin_threshold, node.missing_left = -1, False
    for i in range(32):
        node.left_categories[i] = 0
    for i in range(n_bins):
        if (i <= candidate) != swap:
            node.left_categories[bin_order[i] >> 3] |= 1 << (bin_order[i] & 7)
    if swap:
        for stat in range(len(node_sums)):
            sums[node.left, stat] = node_sums[stat] - sums[node.left, stat]


@inline
def make_root(root: NodeRecord, root_sums: Int64, units: StatUnits, params: GrowthParams) -> None:
    root.feature, root.left, root.count = -1, 1, count_of(root_sums[0], units)
    root.lower_bound, root.upper_bound = -np.inf, np.inf
    regularised_hessian = weight_of(root_sums[0], units) + params.l2_regularization
    if regularised_hessian > 0:
        root.value = root_sums[1] * units.target / regularised_hessian


@kernel
def _make_children(
    nodes: Array,
    sums: Int64,
    node_index: int,
    direction: int,
    units: StatUnits,
    params: GrowthParams,
) -> None:
    """Initialise both children as leaves. The left child's sums must be in place already."""
    node = nodes[node_index]
    for stat in range(sums.shape[1]):
        sums[node.left + 1, stat] = sums[node_index, stat] - sums[node.left, stat]
    lower, upper = node.lower_bound, node.upper_bound
    next_free = node.left + 2
    for side in range(2):
        child, child_sums = nodes[node.left + side], sums[node.left + side]
        child.feature, child.depth, child.seed = -1, node.depth + 1, random_bits(node.seed, side)
        child.count, child.left = count_of(child_sums[0], units), next_free
        next_free += max_descendants(child.count, child.depth, params)
        child.lower_bound, child.upper_bound = lower, upper
        target, weight = child_sums[1] * units.target, weight_of(child_sums[0], units)
        child.value = best_value(target, weight, lower, upper, params.l2_regularization)[0]
    if direction:
        low_child = nodes[node.left + (direction < 0)]
        high_child = nodes[node.left + (direction > 0)]
        low_child.upper_bound = high_child.lower_bound = (low_child.value + high_child.value) / 2
