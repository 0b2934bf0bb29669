"""Boosted trees trained by XGBoost: on a GPU, from files larger than memory, or on a cluster."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier

from mvakit import limits
from mvakit.errors import Error
from mvakit.extras import require
from mvakit.interop.xgboost import margins_of
from mvakit.methods.base import Estimator, MarginClassifier, Regressor, other_parameters_as_in
from mvakit.methods.constraints import Constraints, HasMethods, Interval, SearchSpace
from mvakit.methods.data import TrainingSet
from mvakit.methods.xgboost.batches import (
    Batch,
    EventSummary,
    FileBatch,
    MemoryBatch,
    combine_summaries,
    summarise,
)
from mvakit.methods.xgboost.training import LARGEST_VALUE, XGBoostParams, boost, check_device
from mvakit.methods.xgboost.workers import WorkerGroup, open_worker_group
from mvakit.model.inputs import Inputs
from mvakit.predictors.base import Predictor
from mvakit.predictors.forest import Forest
from mvakit.predictors.links import with_probabilities
from mvakit.predictors.trees.assemble import assemble, trees_of
from mvakit.records.details import Details
from mvakit.runtime import threads

# XGBoost keeps its parameters in 32 bits, so these intervals have upper ends.
_POSITIVE_INT32 = Interval(Integral, 1, 2**31 - 1, closed="both")
_NOT_NEGATIVE_FLOAT32 = Interval(Real, 0, 1e30, closed="both")
_POSITIVE_FRACTION = Interval(Real, 0, 1, closed="right")
_VALUES_PER_BATCH = 1 << 23
_MIN_VALIDATION_EVENTS = 30


class _BaseXGBoost(Estimator):
    _takes_missing = True
    _parameter_constraints: ClassVar[Constraints] = {
        "n_estimators": [_POSITIVE_INT32],
        "learning_rate": [_POSITIVE_FRACTION],
        "max_depth": [Interval(Integral, 1, limits.TREE_DEPTH.most, closed="both")],
        "min_child_weight": [_NOT_NEGATIVE_FLOAT32],
        "l2_regularization": [_NOT_NEGATIVE_FLOAT32],
        "subsample": [_POSITIVE_FRACTION],
        "max_features": [_POSITIVE_FRACTION],
        "max_bins": [Interval(Integral, 2, 2**16, closed="both")],
        "early_stopping": ["boolean"],
        "n_iter_no_change": [_POSITIVE_INT32],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "device": [str],
        "external_memory": ["boolean"],
        "scheduler": [str, HasMethods(["submit", "nthreads"]), None],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
    }
    _search_space: ClassVar[SearchSpace] = {
        "max_depth": [3, 4, 6, 8, 10],
        "learning_rate": {"low": 0.02, "high": 0.3, "log": True},
        "min_child_weight": {"low": 0.3, "high": 30.0, "log": True},
        "max_features": [0.3, 0.6, 1.0],
    }

    def __init__(
        self,
        *,
        n_estimators: int = 500,
        learning_rate: float = 0.1,
        max_depth: int = 6,
        min_child_weight: float = 1.0,
        l2_regularization: float = 1.0,
        subsample: float = 1.0,
        max_features: float = 1.0,
        max_bins: int = 256,
        early_stopping: bool = True,
        n_iter_no_change: int = 30,
        validation_fraction: float = 0.1,
        device: str = "cpu",
        external_memory: bool = False,
        scheduler: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_child_weight = min_child_weight
        self.l2_regularization = l2_regularization
        self.subsample = subsample
        self.max_features = max_features
        self.max_bins = max_bins
        self.early_stopping = early_stopping
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.device = device
        self.external_memory = external_memory
        self.scheduler = scheduler
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit_files(self, files: Sequence[Any], read: Callable[[Any], tuple[Any, ...]]) -> Self:
        """Train on events that do not fit in memory together.

        Parameters
        ----------
        files : sequence
            Paths, or anything else that `read` understands.
        read : callable
            `read(file)` returns `(X, y)` or `(X, y, sample_weight)`. It is called several times
            for each file, on the workers if there is a `scheduler`, and must always return the
            same events.

        Returns
        -------
        self
        """
        self._check_options()
        if isinstance(files, str) or not len(files := list(files)):
            raise Error("fit_files needs a list of one file or more.")
        seed = int(self._rng().integers(2**31))
        batches = [
            FileBatch(file, read, type(self), (seed, k), self.validation_fraction)
            for k, file in enumerate(files)
        ]
        with self._threads(), open_worker_group(self.scheduler, self.n_jobs) as workers:
            workers.run_each(check_device, workers.distribute(batches), self.device)
            parts = workers.run_each(summarise, workers.distribute(batches), is_classifier(self))
            summary = combine_summaries([found for part in parts for found in part])
            self._record_inputs(summary)
            non_empty = {found.name for part in parts for found in part}
            self._predictor = self._boost(
                workers, [p for p in batches if p.name in non_empty], summary
            )
        return self

    def _record_inputs(self, summary: EventSummary) -> None:
        self._inputs, self.n_features_in_ = Inputs(summary.features), len(summary.features)
        self._ranges, self._shifts = summary.ranges, {}
        self._labels = tuple(map(str, summary.classes))
        self.__dict__.pop("feature_names_in_", None)
        if summary.columns is not None:
            self.feature_names_in_ = summary.columns
        if self._labels:
            self.classes_ = summary.classes

    def _check_options(self) -> None:
        super()._check_options()
        require("xgboost", "The method xgboost")
        if not re.fullmatch(r"cpu|cuda(:\d{1,3})?", self.device):
            raise Error(f"device cannot be {self.device!r}. Give cpu, cuda or such as cuda:1.")
        if self.external_memory and self.device != "cpu":
            raise Error("external_memory works only with device: cpu. Leave one of them out.")

    def _suits_one_thread(self) -> bool:
        return False  # it may use a GPU or workers of its own

    def _train(self, data: TrainingSet) -> Predictor:
        data = replace(data, validation=data.validation_rows(self.validation_fraction, self._rng()))
        summary = combine_summaries(summarise([MemoryBatch(data, slice(None))], bool(data.classes)))
        with open_worker_group(self.scheduler, self.n_jobs) as workers:
            n = min(len(workers.threads) * (data.x.size // _VALUES_PER_BATCH + 1), len(data))
            edges = [len(data) * k // n for k in range(n + 1)]
            batches = [MemoryBatch(data, slice(*edges[k : k + 2])) for k in range(n)]
            workers.run_each(check_device, [[]] * min(n, len(workers.threads)), self.device)
            return self._boost(workers, batches, summary)

    def _boost(
        self, workers: WorkerGroup, batches: Sequence[Batch], summary: EventSummary
    ) -> Predictor:
        params = self._xgboost_params(summary)
        trained_booster = workers.train_together(boost, workers.distribute(batches), params)
        self.n_estimators_ = trained_booster.n_rounds
        self._training_details = trained_booster.details
        self.feature_importances_ = np.array(trained_booster.details["importance"]["values"])
        forest = _in_original_units(margins_of(trained_booster.model_json), params)
        predictor = with_probabilities(forest) if len(summary.classes) else forest
        self._before_validation = predictor if params.patience else None
        return predictor

    def _xgboost_params(self, summary: EventSummary) -> XGBoostParams:
        options: dict[str, float | str] = {
            "eta": self.learning_rate,
            "max_depth": self.max_depth,
            "subsample": self.subsample,
            "colsample_bynode": self.max_features,
            "device": self.device,
            "seed": int(self._rng().integers(2**31)),
        }
        stopping = self.early_stopping and summary.n_validation >= _MIN_VALIDATION_EVENTS
        stopping = stopping and summary.n_validation < summary.n_events
        patience = self.n_iter_no_change if stopping else 0
        return XGBoostParams(
            options=options,
            min_child_weight=self.min_child_weight,
            l2_regularization=self.l2_regularization,
            max_bins=int(self.max_bins),
            n_threads=threads.count(),
            n_rounds=self.n_estimators,
            patience=patience,
            external_memory=self.external_memory,
            summary=summary,
        )

    def _details(self, held_out: TrainingSet) -> Details:
        return self._training_details

    def _memory(self, n_events: int, n_features: int) -> int:
        if self.scheduler:
            return 0
        binned_bytes = 0 if self.external_memory else 2 * n_features
        return n_events * (100 + binned_bytes)


def _in_original_units(margins: Forest, params: XGBoostParams) -> Forest:
    """Undo the scaling of the targets, and the clipping of infinite features to `LARGEST_VALUE`."""
    trees = []
    for tree in trees_of(margins):
        cut = np.asarray(tree.threshold)
        cut = np.where(cut >= LARGEST_VALUE, np.inf, np.where(cut < -LARGEST_VALUE, np.nan, cut))
        trees.append(
            tree._replace(threshold=cut, value=params.target_scale * np.asarray(tree.value))
        )
    return assemble(
        trees,
        margins.n_features,
        params.initial_margins * params.target_scale + params.summary.target_mean,
    )


class XGBoostClassifier(_BaseXGBoost, MarginClassifier):
    """Gradient-boosted trees for classification, trained by XGBoost.

    Event weights may have any sign and scale, and values may be missing. The trained trees are
    scored without XGBoost. `fit_files` reads the events one file at a time.

    Parameters
    ----------
    n_estimators : int, default=500
        The largest number of boosting rounds.
    learning_rate : float, default=0.1
        The factor by which each tree's output is shrunk.
    max_depth : int, default=6
        The largest depth of a tree.
    min_child_weight : float, default=1.0
        The least sum of hessians in a leaf, in units of a typical event weight.
    l2_regularization : float, default=1.0
        The L2 penalty on leaf values, in units of a typical event weight.
    subsample : float, default=1.0
        The fraction of events used for each tree.
    max_features : float, default=1.0
        The fraction of features tried at each node.
    max_bins : int, default=256
        The largest number of bins for each feature.
    early_stopping : bool, default=True
        Let validation events choose the number of trees, if there are 30 or more of them.
    n_iter_no_change : int, default=30
        Stop after this many rounds without a lower validation loss.
    validation_fraction : float, default=0.1
        The fraction of events set aside for early stopping.
    device : str, default="cpu"
        "cpu", or "cuda" or "cuda:N" for a GPU.
    external_memory : bool, default=False
        Keep the binned events in temporary files. This does not work with a GPU.
    scheduler : str, distributed.Client or None, default=None
        A Dask cluster whose workers train one model together. They then listen on all their network
        interfaces.
    random_state : int, RandomState or None, default=0
        The seed for subsampling and for the choice of validation events.
    n_jobs : int or None, default=None
        The largest number of threads. None allows all cores given to the job.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the classes.
    n_features_in_ : int
        The number of features.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total gain of all splits.
    n_estimators_ : int
        The number of boosting rounds that were kept.

    References
    ----------
    T. Chen and C. Guestrin, "XGBoost: A Scalable Tree Boosting System", arXiv:1603.02754.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(500, 2))
    >>> boosted = XGBoostClassifier(n_estimators=10).fit(x, x[:, 0] > 0)
    >>> boosted.predict([[1.0, 0.0], [-1.0, 0.0]]).tolist()
    [True, False]
    """


@other_parameters_as_in(XGBoostClassifier)
class XGBoostRegressor(_BaseXGBoost, Regressor):
    """Gradient-boosted trees that minimise the squared error, trained by XGBoost.

    Event weights may have any sign and scale, and values may be missing. The trained trees are
    scored without XGBoost. `fit_files` reads the events one file at a time.

    Attributes
    ----------
    n_features_in_ : int
        The number of features.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total gain of all splits.
    n_estimators_ : int
        The number of boosting rounds that were kept.

    References
    ----------
    T. Chen and C. Guestrin, "XGBoost: A Scalable Tree Boosting System", arXiv:1603.02754.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(500, 2))
    >>> boosted = XGBoostRegressor(n_estimators=40).fit(x, np.where(x[:, 0] > 0, 5.0, 1.0))
    >>> boosted.predict([[1.0, 0.0], [-1.0, 0.0]]).round().tolist()
    [5.0, 1.0]
    """
