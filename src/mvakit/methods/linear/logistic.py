"""Logistic and softmax regression."""

from mvakit.methods.base import MarginClassifier
from mvakit.methods.data import TrainingSet
from mvakit.methods.linear.descending import Descending
from mvakit.methods.linear.risk import CROSS_ENTROPY
from mvakit.predictors.base import Predictor
from mvakit.predictors.links import with_probabilities


class LogisticRegression(Descending, MarginClassifier):
    """Minimises the mean cross entropy plus `alpha` times Σβ² (`l2`) or Σ|β| (`l1`).

    `solver` is `newton`, or gradient descent over the whole `batch`, a `minibatch` or single
    events (`sgd`). Descent adds `momentum` times its last step, and divides `learning_rate`, which
    is for standardised features, by 1 + `decay` × epoch.
    """

    def _train(self, data: TrainingSet) -> Predictor:
        risk = self._risk(data, CROSS_ENTROPY)
        beta, history = self._optimiser().minimise(risk, self._rng())
        self._record(history, self.solver)
        return with_probabilities(self._form(data, *risk.as_given(beta)))
