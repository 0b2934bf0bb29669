"""A Hoeffding tree that follows a changing stream."""

from functools import cached_property
from itertools import compress

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int32, UInt8
from mvakit.methods.hoeffding import adapting, leaves, tracking
from mvakit.methods.hoeffding.growth import SLOT
from mvakit.methods.hoeffding.stream import StreamingTree
from mvakit.predictors.base import Predictor

STEP_EVENTS, _STEP_EVENTS_A_CLASS, _LONGEST_STEP = 250, 10, 20_000
_OUTSIDE = 0.75  # a feature has left its bins if this share of a step is in the first or last


class AdaptiveTree(StreamingTree):
    """It begins as any other tree. Once its bins are fixed, it tests each step before learning it.

    From then on `class_totals` stay at `class_mix`, and each step is weighted to those shares. So a
    score keeps its meaning, and a change in the rates of the classes is not taken for a drift.
    """

    _BINNING_EVENTS = 2000  # fewer, since no drift is noticed among them
    n_renewals = 0

    def class_mix(self) -> Float64:
        return self.class_totals.copy()

    def probabilities(self, x: Float32) -> Float64:
        """Events by classes. It needs no predictor, which would take long to build at each step."""
        bins, reached = self._bin_and_route(x)
        return tracking.predict(self.tree, self._cells(bins), reached)

    def start_tracking(self) -> None:
        assert self.edges is not None
        options = self.smoothing, self.naive_bayes
        leaves.start_tracking(self.tree, self.edges, self.class_totals, *options)
        self.tree.shared[tracking.VARIANCE] = self._priors[0]
        self.tree.terms[:, tracking.VARIANCE] = self._priors[1]

    @cached_property
    def _priors(self) -> Float64:
        priors = tracking.prior_variances(len(self.tree.gains))
        priors[:, :-1] *= self.naive_bayes  # a plain tree has only its constants
        return priors

    @cached_property
    def _cell_of_bin(self) -> UInt8:
        assert self.edges is not None
        return leaves.cells_of_bins(self.edges, self.n_bins)[0].astype(np.uint8)

    def _cells(self, bins: Array) -> UInt8:
        return self._cell_of_bin[np.arange(bins.shape[1]), bins]

    def _term_shape(self, n_features: int, n_classes: int) -> tuple[int, int, int, int]:
        return 2, 1 if n_classes == 2 else n_classes, n_features + 1, tracking.N_PARAMETERS

    def _predictor(self) -> Predictor:
        assert self.edges is not None
        return leaves.adaptive_predictor(self.tree, self.edges, self.class_totals)

    def _fix_bins(self) -> None:
        x, y, w = self._take_waiting()
        self._choose_edges(x, w)
        self._add_events(x, y, w)
        self.class_totals = np.bincount(y, w, len(self.class_totals)).astype(np.float64)
        self.class_totals = super().class_mix()
        self.start_tracking()

    def _settle(self) -> None:
        if self.edges is None:
            self._fix_bins()
        else:
            self._test_and_learn(*self._take_waiting())

    def _learn(self, x: Float32, y: Int32, w: Float64) -> None:
        """A step lasts until it holds some events of every class. The rest waits."""
        self.waiting.append((x, y, w))
        x, y, w = self._take_waiting()
        rows_by_class = [np.flatnonzero(y == label) for label in range(len(self.class_totals))]
        start = 0
        while True:
            stop = start + STEP_EVENTS
            for rows in compress(rows_by_class, self.classes_seen):
                last = np.searchsorted(rows, start) + _STEP_EVENTS_A_CLASS - 1
                stop = max(stop, (rows[last] if last < len(rows) else len(y)) + 1)
            if (stop := min(stop, start + _LONGEST_STEP)) > len(y):
                break
            self._test_and_learn(x[start:stop], y[start:stop], w[start:stop])
            start = stop
        self._hold_back(x[start:], y[start:], w[start:])

    def _test_and_learn(self, x: Float32, y: Int32, given: Float64) -> None:
        if (w := self._in_the_usual_mix(y, given)) is None:
            return
        bins, reached = self._bin_and_route(x)
        scaled, grace_period = w / self.class_totals.sum(), self.params.grace_period
        events = self._cells(bins), reached, y, scaled
        predicted = tracking.predict_and_learn(self.tree, *events, self._priors)
        stale = adapting.stale_nodes(self.tree, reached, predicted, y, scaled)
        if is_lost := self._has_left_its_bins(bins):
            stale = np.zeros(1, np.int64)
        if len(stale):
            unit = self.class_totals.sum()
            adapting.renew(self.tree, stale, grace_period, self._priors, unit, is_lost)
            self.n_renewals += 1
            if is_lost:
                self._choose_edges(x, w)
                del self._cell_of_bin
            bins, reached = self._bin_and_route(x)
        n_nodes = self.tree.n_nodes[0]
        self._add_binned(bins, reached, y, w)
        for left in range(n_nodes, self.tree.n_nodes[0], 2):  # it has the slot of its parent
            slots = self.tree.nodes[left : left + 2, SLOT]
            self.tree.terms[slots] = self.tree.terms[slots[0]]
            self.tree.terms[slots, tracking.VARIANCE] = self._priors[1]

    def _has_left_its_bins(self, bins: Array) -> bool:
        """Whether the features that carry most of the tree's gain are all beyond their cuts."""
        assert self.edges is not None
        last, gains = (self.edges < np.inf).sum(axis=1), self.tree.gains + 1e-9
        at_an_end = np.maximum((bins == 0).mean(axis=0), (bins == last).mean(axis=0))
        is_outside = (at_an_end > _OUTSIDE) & (last > tracking.N_CELLS)
        return len(bins) >= STEP_EVENTS and gains @ is_outside > gains.sum() / 2

    def _in_the_usual_mix(self, y: Int32, w: Float64) -> Float64 | None:
        """Weights that give the classes their usual shares, or None if there is only one class."""
        mix, counts = self.class_totals, np.bincount(y, minlength=len(self.class_totals))
        present, sizes = counts > 0, np.bincount(y, np.abs(w), len(counts))
        if present.sum() < 2:
            return None
        self.class_totals = mix = np.where(mix > 0, mix, (mix.sum() or 1) * sizes / sizes.sum())
        self.classes_seen = mix > 0
        # The class that is in shortest supply gets the weight of a typical event.
        n_events = np.min(counts[present] / mix[present]) * mix.sum()
        return w * (n_events * mix / np.where(present, sizes, 1))[y]
