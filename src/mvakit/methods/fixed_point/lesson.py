"""What a student learns from: events as codes, and the floating-point model's scores of them.

This is distillation (Hinton et al., arXiv:1503.02531). The scores have none of the noise of
labels, and they have taken the negative weights into account already.
"""

import numpy as np
from scipy.special import entr, expit, rel_entr, softmax

from mvakit.arrays import Array
from mvakit.methods import moments
from mvakit.methods.data import TrainingSet
from mvakit.predictors.base import Predictor
from mvakit.predictors.fixed_point import Ports
from mvakit.predictors.links import with_log_odds

_MOST_EVENTS, _MOST_VALUES = 400_000, 1 << 26
_SMALLEST_LOSS = 1e-4  # a teacher is never taken to be better than this
# Probabilities near 0 or 1 tell a student little, so a teacher that is too sure is softened.
_TEMPERATURES, _ENOUGH_ENTROPY = (1.0, 1.5, 2.0, 3.0, 4.0, 6.0), 0.2


class Lesson:
    """The teacher's log-odds, or its estimates of the target, are `centre` + `spread` * outputs."""

    def __init__(
        self, teacher: Predictor, ports: Ports, data: TrainingSet, rng: np.random.Generator
    ) -> None:
        most = max(min(_MOST_EVENTS, _MOST_VALUES // ports.n_outputs), 1000)
        edges = np.cumsum(np.abs(data.w))
        places = (np.arange(most) + rng.random()) * (edges[-1] / most)
        rows, drawn = np.unique(np.searchsorted(edges[:-1], places), return_inverse=True)
        self.rng, self.drawn = rng, rng.permutation(drawn)  # in proportion to the weights
        self.n_events, self.classifies = len(rows), bool(data.classes)
        raw = with_log_odds(teacher) if data.classes else teacher
        blocks = [rows[block] for block in moments.blocks(len(rows), data.x.shape[1])]
        self.codes = np.vstack([ports.score(data.x[b]).astype(np.uint16) for b in blocks])
        outputs = np.vstack([raw.score(data.x[b]) for b in blocks])
        counts = np.bincount(drawn).astype(float)
        if data.classes:
            for temperature in _TEMPERATURES:
                losses = entr(_all_classes(self.link(outputs / temperature))).sum(axis=1)
                if np.average(losses, weights=counts) >= _ENOUGH_ENTROPY:
                    break
            self.centre, self.spread = np.zeros(raw.n_outputs), np.full(raw.n_outputs, temperature)
        else:
            self.centre, self.spread = (
                moments.mean(outputs, counts),
                moments.spread(outputs, counts),
            )
            residuals = (outputs - data.y[rows].reshape(outputs.shape)) / self.spread
            losses = np.square(residuals).sum(axis=1) / 2
        self.teacher_loss = max(float(np.average(losses, weights=counts)), _SMALLEST_LOSS)
        self.outputs = ((outputs - self.centre) / self.spread).astype(np.float32)
        self.scores = self.link(self.outputs)

    def rows(self, n_events: int) -> Array:
        return self.drawn[self.rng.integers(len(self.drawn), size=n_events)]

    def link(self, outputs: Array) -> Array:
        if not self.classifies:
            return outputs
        return expit(outputs) if outputs.shape[1] == 1 else softmax(outputs, axis=1)

    def loss(self, outputs: Array, rows: Array) -> float:
        """The mean divergence from the teacher, or half the mean squared difference."""
        own, scores = self.link(outputs.astype(float)), self.link(self.outputs[rows].astype(float))
        if not self.classifies:
            return float(np.square(own - scores).sum() / (2 * len(rows)))
        return float(
            rel_entr(_all_classes(scores), _all_classes(own).clip(1e-15)).sum() / len(rows)
        )

    def sensitivity(self, rows: Array) -> Array:
        """Roughly how much an error of each event's outputs counts."""
        scores = self.scores[rows]
        return (scores * (1 - scores)).sum(axis=1) + 1e-3 if self.classifies else np.ones(len(rows))

    def noise(self, outputs: Array) -> Array:
        """Random vectors whose covariance is the second derivative of the loss at these outputs."""
        signs = self.rng.choice(np.array([-1, 1], np.float32), outputs.shape)
        if not self.classifies:
            return signs
        p = self.link(outputs)
        if p.shape[1] == 1:
            return signs * np.sqrt(p * (1 - p))
        terms = signs * np.sqrt(p)
        return terms - p * terms.sum(axis=1, keepdims=True)


def _all_classes(scores: Array) -> Array:
    return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores
