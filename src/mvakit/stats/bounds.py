"""Bounds from learning theory. Each refuses values outside the conditions of its theorem.

They count unweighted, independent examples, and hold for the worst distribution: real problems
usually need far fewer.
"""

from collections.abc import Sequence
from math import ceil, log, prod, sqrt
from typing import Any

import numpy as np

from mvakit.errors import Error
from mvakit.stats.inputs import check_between


def half_plane_vc_dimension(n_features: int) -> int:
    """n + 1: the most events that a linear classifier of n features can label in every way."""
    check_between("n_features", n_features, 1, least=True)
    return n_features + 1


def examples_necessary(vc_dimension: int, error: float, failure: float) -> int:
    """max(ln(1/δ)/ε, (d − 1)/(32ε)): necessary, never sufficient.

    With fewer examples, no learner of a class of VC dimension d ≥ 2 keeps its error rate under
    ε = `error` < 1/8 on every distribution, but for a probability δ = `failure` < 1/100.

    >>> examples_necessary(half_plane_vc_dimension(320), error=0.05, failure=0.001)
    200
    """
    check_between("vc_dimension", vc_dimension, 2, least=True)
    check_between("error", error, 0, 1 / 8)
    check_between("failure", failure, 0, 1 / 100)
    return ceil(max(-log(failure), (vc_dimension - 1) / 32) / error)


def examples_sufficient(n_hypotheses: int, error: float, failure: float) -> int:
    """(ln|H| + ln(1/δ))/ε, for a finite class H that holds a perfect classifier.

    With this many examples, a hypothesis that gets all of them right has an error rate under
    ε = `error`, but for a probability δ = `failure`. Overlapping classes break the condition.
    """
    check_between("n_hypotheses", n_hypotheses, 1, least=True)
    check_between("error", error, 0, 1)
    check_between("failure", failure, 0, 1)
    return ceil((log(n_hypotheses) - log(failure)) / error)


def network_complexity(layers: Sequence[Any], input_norm: float, n_events: int) -> float:
    """B·√d·Π‖W_j‖_F/√m: the order of a network's Rademacher complexity, without its constant.

    It holds for d weight matrices `layers` without biases, activations like ReLU (1-Lipschitz
    and positively homogeneous), and m events whose Euclidean norm is at most B = `input_norm`.
    """
    check_between("input_norm", input_norm, 0)
    check_between("n_events", n_events, 0)
    if not len(layers) or any(np.ndim(layer) != 2 for layer in layers):
        raise Error("layers must be a list of weight matrices, one for each layer.")
    norms = prod(float(np.linalg.norm(layer)) for layer in layers)
    return input_norm * sqrt(len(layers)) * norms / sqrt(n_events)
