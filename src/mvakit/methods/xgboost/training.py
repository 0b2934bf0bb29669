"""The boosting loop, which one process runs alone or all workers of a cluster run together.

XGBoost is given |weight| in units of a typical weight, and standardised targets. It refuses
negative weights, so if there are any we compute the gradients from the signed weights and the
hessians from |weight|. Validation events are in the same matrix, with a weight of zero.
"""

import json
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, softmax

from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error
from mvakit.extras import require
from mvakit.methods.chunks import index_among
from mvakit.methods.trees.losses import LogLoss
from mvakit.methods.xgboost.batches import Batch, EventSummary
from mvakit.records.details import Details, LossCurve
from mvakit.runtime.outputs import temporary_folder

LARGEST_VALUE = np.float32(1e37)  # stands in for infinity, which XGBoost refuses
_MONITORED_EVENTS = 50_000  # each process computes the training loss on at most so many


class XGBoostParams(NamedTuple):
    """Everything that a worker needs for training, apart from its events."""

    options: dict[str, float | str]  # by XGBoost's names
    min_child_weight: float
    l2_regularization: float
    max_bins: int
    n_threads: int
    n_rounds: int
    patience: int  # 0 without early stopping
    external_memory: bool
    summary: EventSummary

    @property
    def n_classes(self) -> int:
        return len(self.summary.classes)

    @property
    def target_scale(self) -> float:
        """The standard deviation by which regression targets are divided."""
        return 1.0 if self.n_classes else self.summary.target_variance**0.5 or 1.0

    @property
    def typical_weight(self) -> float:
        """The unit of the weights: the mean |weight|, or that of the rare classes if smaller.

        The classes with a small total weight drive the fit. In a larger unit, a signal normalised
        to its true yield would never reach `min_child_weight`.
        """
        class_abs_weights, counts = self.summary.class_abs_weights, self.summary.class_counts
        mean = self.summary.abs_weight / self.summary.n_events
        if not self.n_classes:
            return mean
        influence = class_abs_weights * (1 - class_abs_weights / class_abs_weights.sum()) ** 2
        return min(mean, float(np.average(class_abs_weights / counts, weights=influence)))

    @property
    def cancellation_factor(self) -> float:
        """(Σ|w| / Σw)²: how many times more events are needed because weights cancel."""
        ratio = float(self.summary.class_abs_weights.sum() / self.summary.class_weights.sum())
        return min(ratio**2, self.summary.n_events)

    @property
    def initial_margins(self) -> Float64:
        """The margins before the first tree."""
        logarithms = np.log(self.summary.class_weights / self.summary.class_weights.sum())
        return np.diff(logarithms) if self.n_classes == 2 else logarithms


class TrainedBooster(NamedTuple):
    """XGBoost's model as JSON, its number of boosting rounds, and what the report shows."""

    model_json: bytes
    n_rounds: int
    details: Details


class _Targets(NamedTuple):
    y: Float32
    w: Float32
    is_validation: Array


def check_device(_: object, device: str) -> None:
    """Refuse a GPU that is absent. XGBoost itself would only warn, and use the CPU."""
    xgboost = require("xgboost", "The method xgboost")
    if device == "cpu":
        return
    used = "cpu"
    if xgboost.build_info()["USE_CUDA"]:
        with warnings.catch_warnings(action="ignore"):
            trial = xgboost.train({"device": device}, xgboost.DMatrix(np.eye(2), [0, 1]), 1)
        used = json.loads(trial.save_config())["learner"]["generic_param"]["device"]
    if not used.startswith(device):
        raise Error(
            f"device is {device!r}, but XGBoost finds no such GPU. It needs NVIDIA's driver and "
            "the package xgboost, not xgboost-cpu. Or set device: cpu."
        )


def boost(batches: Sequence[Batch], params: XGBoostParams) -> TrainedBooster:
    """Train on this process's batches."""
    import xgboost

    with ExitStack() as stack:
        cache = None
        if params.external_memory:
            cache = str(stack.enter_context(temporary_folder()) / "pages")
        try:
            return _run_rounds(*_build_matrix(batches, params, cache), params)
        except xgboost.core.XGBoostError as error:
            cause = str(error).partition("Stack trace")[0].strip()
        # Raised outside the handler, so that the matrix is freed before its files are deleted.
        place = f" Its pages are in {cache}, which TMPDIR can move." if cache else ""
        raise Error(f"XGBoost stopped: {cause}{place}")


def _build_matrix(
    batches: Sequence[Batch], params: XGBoostParams, cache: str | None
) -> tuple[Any, _Targets]:
    import xgboost

    targets: dict[int, _Targets] = {}

    class Batches(xgboost.DataIter):
        n_read = 0

        def reset(self) -> None:
            self.n_read = 0

        def next(self, input_data: Callable[..., None]) -> bool:
            if self.n_read == len(batches):
                return False
            batch = batches[self.n_read]
            x, batch_targets = _load_batch(batch, params)
            first_reading = targets.setdefault(self.n_read, batch_targets)
            if not np.array_equal(first_reading.y, batch_targets.y):
                raise Error(f"{batch.name} gave other events when it was read again.")
            initial_margins = np.tile(params.initial_margins.astype(np.float32), (len(x), 1))
            input_data(
                data=x,
                label=batch_targets.y,
                weight=np.abs(batch_targets.w) * ~batch_targets.is_validation,
                base_margin=initial_margins,
            )
            self.n_read += 1
            return True

    kind = xgboost.ExtMemQuantileDMatrix if cache else xgboost.QuantileDMatrix
    matrix = kind(Batches(cache), max_bin=params.max_bins, nthread=params.n_threads)
    return matrix, _Targets(*map(np.concatenate, zip(*targets.values(), strict=True)))


def _load_batch(batch: Batch, params: XGBoostParams) -> tuple[Float32, _Targets]:
    data, summary = batch.events(), params.summary
    if params.n_classes:
        y: Array = index_among(summary.classes, data.y)
    else:
        y = (data.y.astype(float) - summary.target_mean) / params.target_scale
    w = (data.w / params.typical_weight).astype(np.float32)
    is_validation = np.asarray(data.validation) & (params.patience > 0)
    x = np.clip(data.x, -LARGEST_VALUE, LARGEST_VALUE)
    return x, _Targets(y.astype(np.float32), w, is_validation)


def _run_rounds(matrix: Any, targets: _Targets, params: XGBoostParams) -> TrainedBooster:
    import xgboost

    def sum_over_workers(numbers: Any) -> Float64:
        return xgboost.collective.allreduce(np.array(numbers, float), xgboost.collective.Op.SUM)

    booster = xgboost.Booster(_booster_options(params), [matrix])
    signed = sum_over_workers([(targets.w < 0).any()])[0]
    margin = np.tile(params.initial_margins, (len(targets.y), 1))
    training_rows = np.flatnonzero(~targets.is_validation)
    step = len(training_rows) // _MONITORED_EVENTS + 1
    # The rows behind the training loss and the validation loss.
    monitored = training_rows[::step].copy(), np.flatnonzero(targets.is_validation)
    weights = sum_over_workers([targets.w[rows].sum(dtype=float) for rows in monitored])
    if params.patience and not weights[1] > 0:
        raise Error(
            "The validation events' weights cancel. Supply more, or set early_stopping: false."
        )
    losses, best = [], 0
    for iteration in range(params.n_rounds):
        if signed:
            gradient, hessian = _gradients(margin, targets, params)
            booster.boost(matrix, iteration, grad=gradient, hess=hessian)
        else:
            booster.update(matrix, iteration)
        margin = booster.predict(matrix, output_margin=True).reshape(margin.shape)
        losses.append(
            sum_over_workers([_loss(margin, targets, rows, params) for rows in monitored])
        )
        if not params.patience or losses[iteration][1] < losses[best][1]:
            best = iteration
        elif iteration - best >= params.patience:
            break
    booster = booster[: best + 1]
    curves = (np.array(losses) / np.where(weights, weights, 1)).T.tolist()
    loss: LossCurve = {"unit": "trees", "training": curves[0]}
    if params.patience:
        loss["validation"], loss["best"] = curves[1], best + 1
    details: Details = {
        "loss": loss,
        "importance": {"measure": "gain", "values": _feature_importances(booster)},
    }
    return TrainedBooster(bytes(booster.save_raw("json")), best + 1, details)


def _booster_options(params: XGBoostParams) -> dict[str, float | str]:
    options = params.options | {
        "min_child_weight": params.min_child_weight * params.cancellation_factor,
        "lambda": params.l2_regularization * params.cancellation_factor,
        "max_bin": params.max_bins,
        "nthread": params.n_threads,
        "base_score": 0.5,
    }
    if not params.n_classes:
        return options | {"objective": "reg:squarederror"}
    options["max_delta_step"] = LogLoss.max_leaf_value
    if params.n_classes == 2:
        return options | {"objective": "binary:logistic"}
    return options | {"objective": "multi:softprob", "num_class": params.n_classes}


def _gradients(margin: Array, targets: _Targets, params: XGBoostParams) -> tuple[Array, Array]:
    """The gradients and hessians of XGBoost's own objectives, extended to signed weights."""
    y, w = targets.y[:, None], (targets.w * ~targets.is_validation)[:, None]
    if not (n_classes := params.n_classes):
        # An event of negative weight lowers the loss without limit as its residual grows, so it
        # gets no gradient once its prediction has left the range of the targets.
        summary = params.summary
        low, high = (np.array(summary.target_range) - summary.target_mean) / params.target_scale
        has_gradient = (w > 0) | ((low <= margin) & (margin <= high))
        return w * (margin - y) * has_gradient, np.abs(w)
    if n_classes == 2:
        p = expit(margin)
        return w * (p - y), np.abs(w) * np.maximum(p * (1 - p), 1e-16)
    p = softmax(margin, axis=1)
    return w * (p - (y == np.arange(n_classes))), np.abs(w) * np.maximum(2 * p * (1 - p), 1e-16)


def _loss(margin: Array, targets: _Targets, rows: Array, params: XGBoostParams) -> float:
    z, y = margin[rows].astype(float), targets.y[rows]
    if not params.n_classes:
        event_losses = (params.target_scale * (z[:, 0] - y)) ** 2
    elif params.n_classes == 2:
        event_losses = np.logaddexp(0, z[:, 0] * (1 - 2 * y))
    else:
        event_losses = -log_softmax(z, axis=1)[np.arange(len(y)), y.astype(int)]
    return float(np.sum(targets.w[rows] * event_losses))


def _feature_importances(booster: Any) -> list[float]:
    found = booster.get_score(importance_type="total_gain")
    gains = np.array([found.get(f"f{j}", 0.0) for j in range(booster.num_features())])
    return (gains / (gains.sum() or 1)).tolist()
