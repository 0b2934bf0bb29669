"""Weighted transformations of the features, fitted on training events and saved with a model."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from mvakit import limits
from mvakit.arrays import Array, Float64
from mvakit.errors import Error, check_choice
from mvakit.methods import moments, nmf
from mvakit.methods.data import TrainingSet, finite_means
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.transforms import Fill, Interpolate, Project, Scale
from mvakit.runtime.threads import parallel

TRANSFORMATIONS = ("standardise", "range", "decorrelate", "pca", "gaussianise", "uniform", "fill")
_WITH_COUNT = re.compile(r"(pca|nmf)\(\s*([1-9]\d{0,5})\s*\)")
_IDENTITY_KNOTS = np.array([-(2.0**24), 2.0**24])  # map every category to itself


def check_transformations(names: Sequence[str]) -> None:
    for name in names:
        _parse_name(name)


def fit_transformations(
    names: Sequence[str], data: TrainingSet
) -> tuple[tuple[Predictor, ...], TrainingSet]:
    """Fit the named transformations in order. Returns them and the transformed events.

    Categorical columns keep their values.
    """
    steps: list[Predictor] = []
    for name, n_components in map(_parse_name, names):
        if name in ("decorrelate", "pca", "nmf"):
            if data.categorical:
                raise Error(
                    f"The transformation {name!r} mixes features, so it cannot take categorical "
                    "ones. Leave those out of this method's features."
                )
            # One missing value would spoil every output.
            steps.append(Fill(finite_means(data.x, data.w).astype("f4"), np.empty(0, np.int32)))
            data = replace(data, x=steps[-1].score(data.x))
        steps.append(_fit(name, n_components, data.normalised()))
        data = _apply_step(name, steps[-1], data)
    return tuple(steps), data


def _fit(name: str, n_components: int | None, data: TrainingSet) -> Predictor:
    if name == "nmf" and n_components:
        to_float32 = Scale(np.zeros(n_components), np.ones(n_components))
        return chain(nmf.fit_nmf(data, n_components), to_float32)
    return _pca(data, n_components) if name == "pca" else _FITS[name](data)


def _parse_name(name: str) -> tuple[str, int | None]:
    """The name in British spelling, and the K of `pca(K)` or `nmf(K)` if there is one."""
    if match := _WITH_COUNT.fullmatch(str(name)):
        if match[1] == "nmf":
            limits.NMF_COMPONENTS.check(int(match[2]), name)
        return match[1], int(match[2])
    if str(name).lower().startswith("nmf"):
        raise Error(f"Write {name!r} with its number of components, as in nmf(5).")
    british = str(name).replace("ize", "ise")
    choices = (*TRANSFORMATIONS, "nmf(K)")
    check_choice("transform", british if british in choices else name, choices)
    return british, None


def _apply_step(name: str, step: Predictor, data: TrainingSet) -> TrainingSet:
    features, shapes = data.features, data.shapes
    if prefix := {"pca": "PC", "nmf": "NMF"}.get(name):
        features, shapes = tuple(f"{prefix}{k + 1}" for k in range(step.n_outputs)), {}
    elif isinstance(step, Fill) and features:
        names = data.column_names
        features += tuple(f"missing({names[j]})" for j in step.flagged)
    return replace(data, x=step.score(data.x), features=features, shapes=shapes)


def _fill(data: TrainingSet) -> Fill:
    values = finite_means(data.x, data.w)
    values[list(data.categorical)] = np.nan  # the mean of categories is not a category
    flagged = np.flatnonzero(~np.isfinite(data.x).all(axis=0))
    return Fill(values.astype(np.float32), flagged.astype(np.int32))


def _scale(data: TrainingSet, fit: Callable[[Array, Float64], tuple[float, float]]) -> Scale:
    def fit_column(j: int) -> tuple[float, float]:
        column = np.ascontiguousarray(data.x[:, j])
        finite = np.isfinite(column)
        if j in data.categorical or not finite.any():
            return 0.0, 1.0
        return fit(column[finite], _with_positive_total(data.w[finite]))

    centre, width = np.array(parallel(fit_column, range(data.x.shape[1]))).T
    return Scale(centre, 1 / width)


def _with_positive_total(w: Float64) -> Float64:
    return w if w.sum() > 0 else np.abs(w)


def _mean_and_std(column: Array, w: Float64) -> tuple[float, float]:
    return moments.mean(column[:, None], w)[0], moments.spread(column[:, None], w)[0]


def _minimum_and_range(column: Array, w: Float64) -> tuple[float, float]:
    minimum = float(column.min())
    return minimum, float(column.max()) - minimum or 1.0


def _quantile_transform(
    data: TrainingSet, inverse_cdf: Callable[[Float64], Float64]
) -> Interpolate:
    """Map each feature to its weighted rank, and then through `inverse_cdf`."""

    def fit_column(j: int) -> tuple[Array, Array]:
        if j in data.categorical:
            return _IDENTITY_KNOTS, _IDENTITY_KNOTS
        knots, ranks = moments.cumulative_distribution(np.ascontiguousarray(data.x[:, j]), data.w)
        return knots, inverse_cdf(ranks)

    return Interpolate.through(parallel(fit_column, range(data.x.shape[1])))


def _decorrelate(data: TrainingSet) -> Project:
    """The linear map to unit covariance whose outputs correlate most with its inputs (ZCA-cor)."""
    whitener = moments.whitening_matrix(data.x, data.w)
    standardised = moments.spread(data.x, data.w)[:, None] * whitener
    left, _, right = np.linalg.svd(standardised, full_matrices=False)
    return Project(moments.mean(data.x, data.w), whitener @ right.T @ left.T)


def _pca(data: TrainingSet, n_components: int | None) -> Project:
    """The principal axes in order of decreasing variance, without those of zero variance."""
    centre = moments.mean(data.x, data.w)
    rank = moments.varying_directions(data.x, data.w).shape[1]
    values, axes = np.linalg.eigh(moments.covariance(data.x, data.w, centre))
    varying = np.sort(np.argsort(np.abs(values))[-rank:])
    axes = axes[:, varying[::-1][:n_components]]
    largest = axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]
    return Project(centre, axes * np.sign(largest))


_FITS: dict[str, Callable[[TrainingSet], Predictor]] = {
    "standardise": lambda data: _scale(data, _mean_and_std),
    "range": lambda data: _scale(data, _minimum_and_range),
    "decorrelate": _decorrelate,
    "gaussianise": lambda data: _quantile_transform(data, ndtri),
    "uniform": lambda data: _quantile_transform(data, lambda ranks: ranks),
    "fill": _fill,
}
