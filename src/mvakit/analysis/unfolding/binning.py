"""The bins of the true quantity, and those of its estimate."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from mvakit.arrays import Bool, Float64, Int64
from mvakit.stats.events import binned_variance

FEWEST_EVENTS = 10  # effective simulated events in any bin
_SLICES = 8  # of each true bin
_SUBDIVISIONS = 4  # bins of the estimate for each true bin
_WIDE = 1.8  # a bin of this many times the resolution has halves that the data tell apart


@dataclass(frozen=True)
class Counts:
    """Sums of weights. Their covariance is not diagonal where an event has rows in several."""

    sums: Float64
    covariance: sparse.csr_array

    @classmethod
    def of(cls, index: Int64, weight: Float64, size: int, cluster: Int64 | None = None) -> "Counts":
        sums = np.bincount(index, weight, size).astype(float)
        if cluster is None or not len(index):
            squares = np.bincount(index, weight**2, size).astype(float)
            return cls(sums, sparse.diags_array(squares, format="csr"))
        by_event = sparse.csr_array((weight, (cluster, index)), (cluster.max() + 1, size))
        return cls(sums, (by_event.T @ by_event).tocsr())

    @property
    def variances(self) -> Float64:
        return self.covariance.diagonal()


@dataclass(frozen=True)
class TrueBins:
    """The user's bins, and up to two on each side for the events that migrate in from there.

    Each is cut into slices, so that the simulation can be given another shape within a bin.
    """

    edges: Float64  # the user's
    slice_edges: Float64
    bin_of_slice: Int64
    positions: Float64  # of each slice: the mean of its events, or else its middle

    @classmethod
    def around(cls, edges: Float64, true: Float64, weight: Float64) -> "TrueBins":
        below = _outer_edges(-edges[0], edges[1] - edges[0], -true, weight)
        above = _outer_edges(edges[-1], edges[-1] - edges[-2], true, weight)
        slice_edges = np.concatenate([-below[0][::-1], _subdivided(edges, _SLICES), above[0]])
        n_bins = len(edges) - 1
        inner = np.arange(n_bins).repeat(_SLICES)
        bin_of_slice = np.concatenate([-below[1][::-1], inner, n_bins - 1 + above[1]])
        bin_of_slice -= bin_of_slice[0]
        index, size = _slice_index(true, slice_edges, edges[-1]), np.abs(weight)
        middles = (slice_edges[1:] + slice_edges[:-1]) / 2
        sizes, sums = (np.bincount(index, w, len(middles)) for w in (size, size * true))
        positions = np.divide(sums, sizes, out=middles, where=sizes > 0)
        return cls(edges, slice_edges, bin_of_slice, positions)

    def with_halves(self, true: Float64, estimate: Float64, weight: Float64) -> "TrueBins":
        """Each of the user's bins as two, where the resolution and the simulation allow it."""
        index, n_slices, size = self.slice_of(true), len(self.positions), np.abs(weight)
        residual = estimate - true

        def in_halves(terms: Float64) -> Float64:
            by_slice = np.bincount(index, terms, n_slices)[self.inside]
            return by_slice.reshape(-1, 2, _SLICES // 2).sum(axis=2)

        total, first, second = (in_halves(size * residual**k).sum(axis=1) for k in range(3))
        wide = np.diff(self.edges) ** 2 >= _WIDE**2 * (second / total - (first / total) ** 2)
        halved = wide & is_filled(in_halves(weight), in_halves(weight**2)).all(axis=1)
        starts = np.diff(self.bin_of_slice, prepend=0)
        starts[np.flatnonzero(self.inside)[_SLICES // 2 :: _SLICES]] = halved
        return replace(self, bin_of_slice=starts.cumsum())

    def slice_of(self, true: Float64) -> Int64:
        return _slice_index(true, self.slice_edges, self.edges[-1])

    @cached_property
    def inside(self) -> Bool:
        """The slices that lie within the user's edges."""
        return (self.slice_edges[:-1] >= self.edges[0]) & (self.slice_edges[:-1] < self.edges[-1])

    @cached_property
    def membership(self) -> Float64:
        """Slices by bins, with a 1 where the slice belongs to the bin."""
        return np.eye(self.bin_of_slice[-1] + 1)[self.bin_of_slice]

    @cached_property
    def slices_to_users(self) -> Float64:
        """The user's bins by slices, with a 1 where the slice lies in the bin."""
        matrix = np.zeros((len(self.edges) - 1, len(self.positions)))
        matrix[:, self.inside] = np.eye(len(matrix)).repeat(_SLICES, axis=1)
        return matrix

    @cached_property
    def to_users(self) -> Float64:
        """The user's bins by all bins, with a 1 for the bin itself or for each of its halves."""
        return np.sign(self.slices_to_users @ self.membership)

    def estimate_edges(self, estimate: Float64, weight: Float64, cluster: Int64 | None) -> Float64:
        """Narrower bins than the true ones, merged where the simulation has too few events.

        Equally filled bins would lose the tail of a steep spectrum.
        """
        edges = _subdivided(np.unique(self.slice_edges[::_SLICES]), _SUBDIVISIONS)
        return filled_edges(edges, estimate, weight, cluster)


def filled_edges(
    edges: Float64, values: Float64, weight: Float64, cluster: Int64 | None
) -> Float64:
    """Those of the edges that leave enough simulated events in each bin."""
    index, n_bins = estimate_bin(values, edges), len(edges) - 1
    sums = np.bincount(index, weight, n_bins)
    variances = binned_variance(index, weight, n_bins, cluster)
    kept = [0]
    for stop in range(1, n_bins):
        parts = slice(kept[-1], stop), slice(stop, None)
        if all(is_filled(sums[part].sum(), variances[part].sum()) for part in parts):
            kept.append(stop)
    return edges[[*kept, n_bins]]


def probability_keys(probabilities: Float64, simulated: int) -> Int64:
    """A number that events with similar probabilities for the bins share, rising with the bin.

    Events are sorted by their likeliest bin, by the side that they lean to, and by how sure the
    classifier is. The first `simulated` events set the boundaries.
    """
    likeliest, keys = probabilities.argmax(axis=1), np.zeros(len(probabilities), np.int64)
    leaning = (probabilities * np.arange(probabilities.shape[1])).sum(axis=1)
    sureness = probabilities.max(axis=1)
    for k in range(probabilities.shape[1]):
        rows = likeliest == k
        keys[rows] = 6 * k
        if len(known := np.flatnonzero(rows[:simulated])):
            third = np.searchsorted(np.quantile(leaning[known], [1 / 3, 2 / 3]), leaning[rows])
            keys[rows] += 2 * third + (sureness[rows] > np.median(sureness[known]))
    return keys


def estimate_bin(estimate: Float64, edges: Float64) -> Int64:
    """The end bins take what lies beyond them."""
    return np.searchsorted(edges[1:-1], estimate, side="right")


def is_filled(total: Float64, variance: Float64) -> Bool:
    return (total > 0) & (total**2 >= (FEWEST_EVENTS - 1e-9) * variance)


def _subdivided(edges: Float64, parts: int) -> Float64:
    steps = np.arange((len(edges) - 1) * parts + 1) / parts
    return np.interp(steps, np.arange(len(edges)), edges)


def _slice_index(true: Float64, slice_edges: Float64, last_edge: float) -> Int64:
    """As in `numpy.histogram`, the user's last bin includes its upper edge."""
    inward = np.where(true == last_edge, np.nextafter(last_edge, -np.inf), true)
    return estimate_bin(inward, slice_edges)


def _outer_edges(
    edge: float, width: float, true: Float64, weight: Float64
) -> tuple[Float64, Int64]:
    """The upper edges of the slices above `edge`, and how many bins beyond it each lies.

    Events that are too few for a bin of their own share the factor of their inner neighbour.
    """

    def filled(rows: Bool) -> bool:
        return bool(is_filled(weight[rows].sum(), np.square(weight[rows]).sum()))

    beyond, far = true > edge, true > edge + width
    if not beyond.any():
        return np.zeros(0), np.zeros(0, np.int64)
    shares = np.arange(1, _SLICES + 1) / _SLICES
    if filled(far) and filled(beyond & ~far):
        edges = np.append(edge + width * shares, np.quantile(true[far], shares))
        return edges, np.repeat([1, 2], _SLICES)
    return np.quantile(true[beyond], shares), np.full(_SLICES, int(filled(beyond)))
