"""The score of an event of several rows. An analysis and `apply` both compute it here."""

from typing import Literal

import numpy as np

from mvakit.arrays import Bool, Float64, Int64

Combination = Literal["mean", "angle", "direction", "position"]
# The scores of a row, and how many of the first an event gets.
SHAPES = {"angle": (2, 1), "direction": (3, 2), "position": (6, 2)}
_REWEIGHTINGS = 6
_TAIL = 8  # a row that is off by the root of this many errors counts half


def event_scores(
    event: Int64, weights: Float64, scores: Float64, logarithmic: bool, combination: Combination
) -> Float64:
    """Events by outputs. Rows that have errors count by those, unless their weight is zero."""
    if combination == "mean":
        return event_means(event, weights, scores, logarithmic)
    counted = (weights > 0) & np.isfinite(scores).all(axis=1)
    with np.errstate(all="ignore"):
        if combination == "position":
            return _crossing(event, counted, np.where(counted[:, None], scores, 1.0))
        weights = np.where(counted, scores[:, -1] ** -2, 0)
    if combination == "direction":
        return angles_of(event_means(event, weights, unit_vectors(scores[:, :2])), scores[:, 1])
    on_equator = np.column_stack([np.full(len(scores), np.pi / 2), scores[:, 0]])
    return angles_of(event_means(event, weights, unit_vectors(on_equator)), scores[:, 0])[:, 1:]


def unit_vectors(angles: Float64) -> Float64:
    """From zenith and azimuth."""
    (sine, y), (z, x) = np.sin(angles).T, np.cos(angles).T
    return np.column_stack([sine * x, sine * y, z])


def angles_of(vectors: Float64, like: Float64 | None = None) -> Float64:
    """Zenith and azimuth. That runs from −π to π, or from 0 if some of those `like` it exceed π."""
    x, y, z = vectors.T
    azimuth = np.arctan2(y, x)
    if like is not None and (like > np.pi).any():
        azimuth %= 2 * np.pi
    return np.column_stack([np.arctan2(np.hypot(x, y), z), azimuth])


def _crossing(event: Int64, counted: Bool, scores: Float64) -> Float64:
    """The point that agrees best with each image, which fixes it better across its axis than along.

    For one image that is its own position, and for many where their axes cross. The residuals get
    the tails of Student's distribution, so that an image with the wrong sign of disp does no harm.
    """
    x, y, error, across, _, angle = scores.T
    cosine, sine = np.cos(angle), np.sin(angle)
    # Each row has two constraints a·X + b·Y = c, of the variances v.
    a, b, v = np.r_[cosine, -sine], np.r_[sine, cosine], np.r_[error, across] ** 2
    c, event, counted = (
        a * np.tile(x, 2) + b * np.tile(y, 2),
        np.tile(event, 2),
        np.tile(counted, 2),
    )
    residual = np.zeros(len(c))
    for _ in range(1 + _REWEIGHTINGS):
        weight = np.where(counted, 1 / (v + residual**2 / _TAIL), 0)
        aa, ab, bb, ac, bc = (
            np.bincount(event, weight * t) for t in (a * a, a * b, b * b, a * c, b * c)
        )
        point = np.column_stack([bb * ac - ab * bc, aa * bc - ab * ac]) / (aa * bb - ab**2)[:, None]
        residual = a * point[event, 0] + b * point[event, 1] - c
    return point


# No event has two rows with the same value of such a column.
TELESCOPE_NAMES = ("tel_id", "telescope_id", "telescope", "TelID")


def event_means(
    event: Int64, weights: Float64, scores: Float64, logarithmic: bool = False
) -> Float64:
    """Events by outputs: weighted means of the rows. One without a score or weight is left out."""
    means = np.empty((event.max(initial=-1) + 1, scores.shape[1]))
    with np.errstate(all="ignore"):
        for output, values in enumerate((np.log(scores) if logarithmic else scores).T):
            counted = np.isfinite(weights) & np.isfinite(values)
            weight, values = np.where(counted, weights, 0), np.where(counted, values, 0)
            means[:, output] = np.bincount(event, weight * values) / np.bincount(event, weight)
        return np.exp(means) if logarithmic else means


def leading_rows(event: Int64, weights: Float64) -> Int64:
    """The row that counts most in each event, or the first of equals."""
    order = np.lexsort((-weights, event))
    return order[np.unique(event[order], return_index=True)[1]]


def mean_values(event: Int64, weights: Float64, values: Float64, leading: Int64) -> Float64:
    """Weighted means of the differences from one row, so a value that all share stays exact."""
    base = np.nan_to_num(values[leading])
    return base + event_means(event, weights, (values - base[event])[:, None])[:, 0]
