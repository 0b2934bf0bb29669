"""The options, checks and attributes that all tree methods share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Bool, Float64, Int8
from mvakit.errors import Error, suggest
from mvakit.expressions import quote
from mvakit.methods.base import Estimator
from mvakit.methods.constraints import (
    POSITIVE_INTEGER,
    Constraints,
    Interval,
    RealNotInt,
    StrOptions,
)
from mvakit.methods.data import TrainingSet
from mvakit.methods.shrinking import shrink
from mvakit.methods.trees.binning import MAX_BINS, BinnedFeatures
from mvakit.methods.trees.nodes import BinnedEvents, GrowthParams
from mvakit.predictors.forest import Forest
from mvakit.records.details import Details, Importance

AUTO = StrOptions({"auto"})
N_ESTIMATORS = Interval(Integral, 1, 1_000_000, closed="both")
LEARNING_RATE = Interval(Real, 0, 2, closed="right")  # larger rates diverge
FRACTION_BELOW_ONE = Interval(Real, 0, 1, closed="neither")
FRACTION_UP_TO_ONE = Interval(RealNotInt, 0, 1, closed="right")

_MAX_DEPTH = limits.TREE_DEPTH.most - 1
_MIN_VALIDATION_EVENTS = 30


@dataclass(kw_only=True, eq=False, repr=False)
class TreeMethod(Estimator):
    """The base class of all tree estimators.

    Their parameters are dataclass fields, so that subclasses inherit them without an `__init__`.
    """

    _takes_missing = True
    _takes_categories = True
    _parameter_constraints: ClassVar[Constraints] = {
        "max_depth": [Interval(Integral, 1, _MAX_DEPTH, closed="both"), None],
        "min_samples_leaf": [POSITIVE_INTEGER, FRACTION_UP_TO_ONE],
        "max_features": [
            POSITIVE_INTEGER,
            FRACTION_UP_TO_ONE,
            StrOptions({"auto", "sqrt", "log2"}),
            None,
        ],
        "max_bins": [Interval(Integral, 2, MAX_BINS, closed="both")],
        "categorical_features": ["array-like", None],
        "monotonic_cst": ["array-like", dict, None],
        "validation_fraction": [FRACTION_BELOW_ONE],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }

    max_depth: int | None = None
    min_samples_leaf: Any = 1
    max_features: Any = None
    max_bins: int = MAX_BINS
    validation_fraction: float = 0.15
    categorical_features: Any = None
    monotonic_cst: Any = None
    random_state: Any = 0
    n_jobs: int | None = None

    def _bin_events(
        self, data: TrainingSet, rng: np.random.Generator
    ) -> tuple[BinnedFeatures, BinnedEvents]:
        """Bin the features. Every fit starts here, so it also clears the last fit's details."""
        self._training_details: Details = {}
        data = replace(data, categorical=(*data.categorical, *self._categorical_indices(data)))
        monotonic_cst = self._monotonic_directions(data)
        bins = BinnedFeatures.from_data(data, self.max_bins, rng)
        no_stats = np.empty((0, 2), np.int64)  # each tree brings its own
        return bins, BinnedEvents(
            bins.by_row, bins.by_column, bins.categorical, monotonic_cst, no_stats
        )

    def _growth_params(self, criterion: int, data: TrainingSet) -> GrowthParams:
        n_features = data.x.shape[1]
        named = {"sqrt": np.sqrt(n_features), "log2": np.log2(n_features), None: n_features}
        named["auto"] = min(np.sqrt(2 * n_features), n_features)
        max_features = named.get(self.max_features, self.max_features)
        if isinstance(self.max_features, RealNotInt):
            max_features *= n_features
        if max_features > n_features:
            raise Error(
                f"max_features is {max_features}, but there are only {n_features} features."
            )
        depth = int(self.max_depth or _MAX_DEPTH)
        return GrowthParams(
            criterion, depth, self._min_leaf_size(len(data)), max(int(max_features), 1)
        )

    def _min_leaf_size(self, n_events: int) -> int:
        """`min_samples_leaf` as a number of events."""
        size = self.min_samples_leaf
        if not isinstance(size, Integral):
            size = np.ceil(size * n_events)
        return min(int(size), n_events)

    def _held_out(
        self, data: TrainingSet, rng: np.random.Generator, required_by: str | None = None
    ) -> Bool:
        """The validation events. There may be none, unless an option cannot work without them."""
        fewest = 1 if required_by else _MIN_VALIDATION_EVENTS
        held_out = data.validation_rows(self.validation_fraction, rng, fewest)
        if required_by and not held_out.any():
            raise Error(
                f"{required_by} needs validation events, but {len(data)} events are too few to "
                "divide into two parts of positive weight. Supply more, or do without that option."
            )
        return held_out

    def _set_importances(self, trees: Sequence[Array]) -> None:
        """Set `feature_importances_` to each feature's fraction of the total gain."""
        feature, gain = (np.concatenate([t[field] for t in trees]) for field in ("feature", "gain"))
        gains = np.bincount(feature[feature >= 0], gain[feature >= 0].clip(0), self.n_features_in_)
        self.feature_importances_ = gains / (gains.sum() or 1.0)

    def _details(self, held_out: TrainingSet) -> Details:
        importance: Importance = {"measure": "gain", "values": self.feature_importances_.tolist()}
        return {"importance": importance, **self._training_details}

    def _memory(self, n_events: int, n_features: int) -> int:
        return n_events * (2 * n_features + 88)

    def _categorical_indices(self, data: TrainingSet) -> list[int]:
        """`categorical_features` as column indices."""
        given = [] if self.categorical_features is None else list(self.categorical_features)
        if given and all(isinstance(item, bool | np.bool_) for item in given):
            return np.flatnonzero(_check_length("categorical_features", given, data)).tolist()
        return [_feature_index("categorical_features", item, data) for item in given]

    def _monotonic_directions(self, data: TrainingSet) -> Int8:
        """`monotonic_cst` as one of 1, -1 and 0 for each feature."""
        given: Any = {} if self.monotonic_cst is None else self.monotonic_cst
        if not isinstance(given, Mapping):
            given = dict(enumerate(_check_length("monotonic_cst", list(given), data)))
        monotonic_cst = np.zeros(data.x.shape[1], np.int8)
        for key, direction in given.items():
            if direction not in (-1, 0, 1):
                raise Error(f"monotonic_cst has {direction!r} for {key!r}. Give 1, -1 or 0.")
            monotonic_cst[_feature_index("monotonic_cst", key, data)] = direction
        if monotonic_cst.any() and data.n_classes > 2:
            raise Error(f"monotonic_cst needs two classes, but there are {data.n_classes}.")
        for j in data.categorical:
            if monotonic_cst[j]:
                raise Error(f"monotonic_cst names feature {j}, whose categories have no order.")
        return monotonic_cst


@dataclass(kw_only=True, eq=False, repr=False)
class TreeEnsemble(TreeMethod):
    """The base class of the estimators with many trees, whose number `max_trees` can limit."""

    _parameter_constraints: ClassVar[Constraints] = {
        **TreeMethod._parameter_constraints,
        "n_estimators": [N_ESTIMATORS],
        "max_trees": [POSITIVE_INTEGER, None],
    }

    max_trees: int | None = None

    def _held_out_for_max_trees(self, data: TrainingSet, rng: np.random.Generator) -> Bool:
        if self.max_trees is None:
            return np.zeros(len(data), bool)
        return self._held_out(data, rng, "max_trees")

    def _shrink_to_max_trees(
        self, forest: Forest, data: TrainingSet, held_out: Bool, averaged: bool
    ) -> Forest:
        """Reduce a forest to `max_trees` trees. `averaged` says that it is a mean and not a sum."""
        if self.max_trees is None:
            return forest
        link: Any = "logistic" if data.classes and not averaged else "none"
        shrunk = shrink(forest, data.take(held_out), self.max_trees, link=link, averaged=averaged)
        if shrunk.details:
            self._training_details["shrinking"] = shrunk.details
        return shrunk.forest


def standardise_targets(data: TrainingSet) -> tuple[Float64, float, float]:
    """The targets as (y - centre) / scale, with the centre and the scale."""
    abs_w = np.abs(data.w)
    # A mean would follow an outlier far from the other targets, which would cost them digits.
    centre = float(np.median(data.y))
    scale = float(np.sum(abs_w * np.abs(data.y - centre)) / abs_w.sum()) or 1.0
    return (data.y - centre) / scale, centre, scale


def _check_length(option: str, given: list[Any], data: TrainingSet) -> list[Any]:
    if len(given) != data.x.shape[1]:
        raise Error(f"{option} has {len(given)} entries, but there are {data.x.shape[1]} features.")
    return given


def _feature_index(option: str, key: Any, data: TrainingSet) -> int:
    """The column that `key`, a name or an index, refers to."""
    if isinstance(key, Integral) and 0 <= int(key) < data.x.shape[1]:
        return int(key)
    for name in (key, quote(str(key))):
        if name in data.features:
            return data.features.index(name)
    raise Error(f"{option} names {key!r}, which is no feature. {suggest(str(key), data.features)}")
