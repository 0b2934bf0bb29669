"""Compositions, transformations, linear forms and links, against NumPy and SciPy."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from mvakit import Error
from mvakit.predictors.compose import Chain, Sum, Switch, chain
from mvakit.predictors.linear import Constant, Linear
from mvakit.predictors.links import Link, with_log_odds, with_probabilities
from mvakit.predictors.transforms import Columns, Fill, Interpolate, Project, Scale
from mvakit.runtime import threads

rng = np.random.default_rng(0)
X = rng.normal(size=(5000, 3)).astype(np.float32)
X.flags.writeable = False
W, B = rng.normal(size=(3, 3)), rng.normal(size=3)
LINEAR = Linear(W, B)
CURVES = [(np.sort(rng.normal(size=size)), rng.normal(size=size)) for size in (1, 2, 37)]
WIDE = X.astype(float)

CASES = {
    "linear": (LINEAR, WIDE @ W + B),
    "constant": (Constant(3, B), np.tile(B, (len(X), 1))),
    "columns": (Columns(3, [2, 0, 2]), X[:, [2, 0, 2]]),
    "scale": (Scale(B, W[0]), np.float32((WIDE - B) * W[0])),
    "project": (Project(B, W[:, :2]), np.float32((WIDE - B) @ W[:, :2])),
    "interpolate": (
        Interpolate.through(CURVES, rounded=False),
        np.column_stack([np.interp(x, *curve) for x, curve in zip(WIDE.T, CURVES, strict=True)]),
    ),
    "sigmoid": (Link("sigmoid", 3), special.expit(WIDE)),
    "softmax": (Link("softmax", 3), special.softmax(WIDE, axis=1)),
    "clip": (Link("clip", 3), WIDE.clip(0, 1)),
    "chain": (chain(LINEAR, Link("tanh", 3)), np.tanh(WIDE @ W + B)),
    "sum": (Sum((LINEAR, Link("exp", 3)), [2, -1], 0.5), 2 * (WIDE @ W + B) - np.exp(WIDE) + 0.5),
    "switch": (
        Switch(Link("argmax", 3), (Constant(3, B), LINEAR)),
        np.choose(X.argmax(axis=1)[:, None], [B, WIDE @ W + B, np.nan]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_parts_compute_their_formula(name):
    part, expected = CASES[name]
    tolerance = 1e-6 if expected.dtype == np.float32 else 1e-12
    assert_allclose(part.score(X), expected, tolerance, 1e-13, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_an_events_result_depends_on_nothing_else(name):
    part = CASES[name][0]
    with threads.limit(2):
        whole = part.score(X)
    assert_array_equal(part.score(X[::-7]), whole[::-7])
    assert_array_equal(copy.deepcopy(part).score(X[3:4]), whole[3:4])
    assert part.score(X[:0]).shape == (0, part.n_outputs)


def test_fill_replaces_and_flags_what_is_not_finite():
    x = np.float32([[np.nan, 1], [2, -np.inf]])
    assert Fill([7, 8], [1]).score(x).tolist() == [[7, 1, 0], [2, 8, 1]]


def test_interpolation_keeps_nan_and_is_level_beyond_its_ends():
    curve = Interpolate.through([([0, 1], [10, 20])])
    x = np.float32([[np.nan], [-np.inf], [np.inf], [0.25]])
    assert_array_equal(curve.score(x)[:, 0], [np.nan, 10, 20, 12.5])


def test_links_do_not_overflow():
    assert Link("sigmoid", 2).score(np.array([[-1e4, 1e4]])).tolist() == [[0, 1]]
    assert Link("softmax", 2).score(np.array([[0, 1e4]])).tolist() == [[0, 1]]
    assert np.isfinite(Link("logit", 2).score(np.array([[0.0, 1.0]]))).all()


def test_log_odds_undo_probabilities():
    assert with_log_odds(with_probabilities(LINEAR)) is LINEAR
    assert_allclose(with_log_odds(Constant(3, [0.8])).score(X[:1]), [[np.log(4)]])


def test_a_part_keeps_its_own_frozen_copy():
    weights = W.copy()
    part = Linear(weights, B)
    weights[:] = 0
    assert_array_equal(part.weights, W)
    with pytest.raises(ValueError, match="read-only"):
        part.weights[0] = 0


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (Linear, (W, B[:2])),
        (Linear, (B, B)),
        (Linear, ([["1"]], [0])),
        (Columns, (3, [3])),
        (Columns, (3, [-1])),
        (Columns, (3, [0.5])),
        (Columns, (3.0, [0])),
        (Fill, (B, [3])),
        (Scale, (B, B[:1])),
        (Project, (B[:2], W)),
        (Interpolate, ([0, 3], [0, 1], [0, 1])),
        (Interpolate, ([0, 0, 2], [0, 1], [0, 1])),
        (Interpolate, ([0, 2], [1, 1], [0, 1])),
        (Interpolate, ([0, 2], [0, np.inf], [0, 1])),
        (Link, ("eval", 1)),
        (Chain, ((),)),
        (Chain, ((LINEAR, Link("exp", 2)),)),
        (Chain, ((LINEAR, "exp"),)),
        (Sum, ((LINEAR,), [1, 2])),
        (Sum, ((LINEAR, Constant(3, [1])), [1, 2])),
        (Switch, (LINEAR, (LINEAR,))),
        (Switch, (Constant(3, [0]), ())),
    ],
)
def test_fields_that_do_not_fit_are_refused(kind, fields):
    with pytest.raises(Error, match=f"{kind.kind} part is not valid"):
        kind(*fields)
