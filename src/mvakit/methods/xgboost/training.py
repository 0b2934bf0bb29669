"""The boosting rounds, which one process runs alone or each worker of a cluster runs in step.

XGBoost sees |weight| at unit scale, and standardised targets. It takes no negative weight, so with
those the gradients are ours: signed, over a hessian of |weight|. Validation events ride along in
the same matrix at weight zero.
"""

import json
import tempfile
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
from mvakit.methods.xgboost.pieces import Piece, Summary

FAR = np.float32(1e37)  # stands in for infinity, which XGBoost refuses
_WATCHED = 50_000  # about so many of a process's training events give the training loss


class Plan(NamedTuple):
    options: dict[str, Any]
    n_rounds: int
    patience: int  # 0 without early stopping
    external_memory: bool
    summary: Summary

    @property
    def n_classes(self) -> int:
        return len(self.summary.classes)

    @property
    def unit(self) -> float:
        return 1.0 if self.n_classes else self.summary.variance**0.5 or 1.0

    @property
    def typical_weight(self) -> float:
        """The mean |weight|, or that of the classes that drive the fit if it is less.

        Those are the classes of small total. In any other unit, a signal at its true yield would
        never reach `min_child_weight`.
        """
        sizes, counts = self.summary.sizes
        mean = self.summary.size / self.summary.n_events
        if not self.n_classes:
            return mean
        pull = sizes * (1 - sizes / sizes.sum()) ** 2
        return min(mean, float(np.average(sizes / counts, weights=pull)))

    @property
    def dilution(self) -> float:
        """The number of events that it takes to make up for weights that cancel."""
        summary = self.summary
        return min(float(summary.sizes[0].sum() / summary.totals.sum()) ** 2, summary.n_events)

    @property
    def start(self) -> Float64:
        """The margins before the first tree."""
        logarithms = np.log(self.summary.totals / self.summary.totals.sum())
        return np.diff(logarithms) if self.n_classes == 2 else logarithms


class Outcome(NamedTuple):
    text: bytes
    n_rounds: int
    details: dict[str, Any]


class _Targets(NamedTuple):
    y: Float32
    w: Float32
    held_out: Array


def check_device(_: object, device: str) -> None:
    """XGBoost itself would warn and go on with the CPU."""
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


def boost(pieces: Sequence[Piece], plan: Plan) -> Outcome:
    import xgboost

    with ExitStack() as stack:
        cache = None
        if plan.external_memory:
            cache = stack.enter_context(tempfile.TemporaryDirectory(prefix="mvakit-")) + "/pages"
        try:
            return _rounds(*_matrix(pieces, plan, cache), plan)
        except xgboost.core.XGBoostError as error:
            cause = str(error).partition("Stack trace")[0].strip()
        raise Error(f"XGBoost stopped: {cause}")  # only now is the matrix freed, before its pages


def _matrix(pieces: Sequence[Piece], plan: Plan, cache: str | None) -> tuple[Any, _Targets]:
    import xgboost

    targets: dict[int, _Targets] = {}

    class Batches(xgboost.DataIter):
        done = 0

        def reset(self) -> None:
            self.done = 0

        def next(self, input_data: Callable[..., None]) -> bool:
            if self.done == len(pieces):
                return False
            x, own = _prepared(pieces[self.done], plan)
            if not np.array_equal(targets.setdefault(self.done, own).y, own.y):
                raise Error(f"{pieces[self.done].name} gave other events when it was read again.")
            start = np.tile(plan.start.astype(np.float32), (len(x), 1))
            input_data(data=x, label=own.y, weight=np.abs(own.w) * ~own.held_out, base_margin=start)
            self.done += 1
            return True

    kind = xgboost.ExtMemQuantileDMatrix if cache else xgboost.QuantileDMatrix
    matrix = kind(Batches(cache), max_bin=plan.options["max_bin"], nthread=plan.options["nthread"])
    return matrix, _Targets(*map(np.concatenate, zip(*targets.values(), strict=True)))


def _prepared(piece: Piece, plan: Plan) -> tuple[Float32, _Targets]:
    data, summary = piece.events(), plan.summary
    if plan.n_classes:
        y: Array = index_among(summary.classes, data.y)
    else:
        y = (data.y.astype(float) - summary.centre) / plan.unit
    w = (data.w / plan.typical_weight).astype(np.float32)
    held_out = np.asarray(data.validation) & (plan.patience > 0)
    return np.clip(data.x, -FAR, FAR), _Targets(y.astype(np.float32), w, held_out)


def _rounds(matrix: Any, targets: _Targets, plan: Plan) -> Outcome:
    import xgboost

    def everywhere(numbers: Any) -> Float64:
        return xgboost.collective.allreduce(np.array(numbers, float), xgboost.collective.Op.SUM)

    task: dict[str, Any] = {
        "objective": "binary:logistic" if plan.n_classes else "reg:squarederror"
    }
    if plan.n_classes > 2:
        task = {"objective": "multi:softprob", "num_class": plan.n_classes}
    if plan.n_classes:
        task["max_delta_step"] = LogLoss.longest_step
    task |= {name: plan.options[name] * plan.dilution for name in ("min_child_weight", "lambda")}
    booster = xgboost.Booster(plan.options | task | {"base_score": 0.5}, [matrix])
    signed = everywhere([(targets.w < 0).any()])[0]
    margin = np.tile(plan.start, (len(targets.y), 1))
    trained, held_out = np.flatnonzero(~targets.held_out), np.flatnonzero(targets.held_out)
    watched = trained[:: len(trained) // _WATCHED + 1].copy(), held_out
    weights = everywhere([targets.w[rows].sum(dtype=float) for rows in watched])
    if plan.patience and not weights[1] > 0:
        raise Error(
            "The validation events' weights cancel. Supply more, or set early_stopping: false."
        )
    losses, best = [], 0
    for done in range(plan.n_rounds):
        if signed:
            gradient, hessian = _gradients(margin, targets, plan)
            booster.boost(matrix, done, grad=gradient, hess=hessian)
        else:
            booster.update(matrix, done)
        margin = booster.predict(matrix, output_margin=True).reshape(margin.shape)
        losses.append(everywhere([_loss(margin, targets, rows, plan) for rows in watched]))
        if not plan.patience or losses[done][1] < losses[best][1]:
            best = done
        elif done - best >= plan.patience:
            break
    booster = booster[: best + 1]
    curves = (np.array(losses) / np.where(weights, weights, 1)).T.tolist()
    loss = {"unit": "trees", "training": curves[0]}
    loss |= {"validation": curves[1], "best": best + 1} if plan.patience else {}
    details = {"loss": loss, "importance": {"measure": "gain", "values": _gain_shares(booster)}}
    return Outcome(bytes(booster.save_raw("json")), best + 1, details)


def _gradients(margin: Array, targets: _Targets, plan: Plan) -> tuple[Array, Array]:
    """XGBoost's own for these objectives, apart from the sign of the weight."""
    y, w = targets.y[:, None], (targets.w * ~targets.held_out)[:, None]
    if not (n_classes := plan.n_classes):
        # A negative weight gains without end as its residual grows, so its push has to stop.
        low, high = (np.array(plan.summary.span) - plan.summary.centre) / plan.unit
        pushing = (w > 0) | ((low <= margin) & (margin <= high))
        return w * (margin - y) * pushing, np.abs(w)
    if n_classes == 2:
        p = expit(margin)
        return w * (p - y), np.abs(w) * np.maximum(p * (1 - p), 1e-16)
    p = softmax(margin, axis=1)
    return w * (p - (y == np.arange(n_classes))), np.abs(w) * np.maximum(2 * p * (1 - p), 1e-16)


def _loss(margin: Array, targets: _Targets, rows: Array, plan: Plan) -> float:
    z, y = margin[rows].astype(float), targets.y[rows]
    if not plan.n_classes:
        terms = (plan.unit * (z[:, 0] - y)) ** 2
    elif plan.n_classes == 2:
        terms = np.logaddexp(0, z[:, 0] * (1 - 2 * y))
    else:
        terms = -log_softmax(z, axis=1)[np.arange(len(y)), y.astype(int)]
    return float(np.sum(targets.w[rows] * terms))


def _gain_shares(booster: Any) -> list[float]:
    found = booster.get_score(importance_type="total_gain")
    gains = np.array([found.get(f"f{j}", 0.0) for j in range(booster.num_features())])
    return (gains / (gains.sum() or 1)).tolist()
