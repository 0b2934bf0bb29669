"""Logistic and softmax regression."""

from mvakit.methods.base import MarginClassifier
from mvakit.methods.data import TrainingSet
from mvakit.methods.linear.objective import CROSS_ENTROPY
from mvakit.methods.linear.penalised import PenalisedLinearModel
from mvakit.predictors.base import Predictor
from mvakit.predictors.links import with_probabilities


class LogisticRegression(PenalisedLinearModel, MarginClassifier):
    """Logistic regression, or softmax regression for more than two classes.

    The log-odds are linear in the features. Training minimises the weighted mean cross entropy
    plus an optional penalty.

    Parameters
    ----------
    alpha : float, default=0.0
        The strength of the penalty.
    penalty : {"l2", "l1"} or None, default="l2"
        What is added to the mean loss: `alpha` times the sum of the squared coefficients
        (ridge), `alpha` times the sum of their absolute values (lasso), or nothing.
    solver : {"newton", "batch", "minibatch", "sgd"}, default="newton"
        Damped Newton-Raphson, or gradient descent with all events, `batch_size` events or one
        event in each step.
    max_iter : int, default=200
        The largest number of Newton steps or epochs.
    tol : float, default=1e-8
        Training stops when the loss changes by less than this fraction of its initial value.
    learning_rate : float or "auto", default="auto"
        The step size of gradient descent, for standardised features. "auto" derives a stable one
        from the curvature of the loss.
    momentum : float, default=0.9
        The fraction of the previous step that gradient descent adds to the next.
    decay : float or "auto", default="auto"
        The learning rate is divided by 1 + `decay` × epoch. "auto" is 0.2, or 0 where each step
        uses all events.
    batch_size : int, default=64
        The number of events in a step of the "minibatch" solver.
    fixed_point : bool or dict, default=False
        Make the model compute in integers, for a trigger. A dict is a budget: `luts`, the number
        of an FPGA's look-up tables, `latency_ns`, and `clock_mhz`, which is 200 unless given.
    random_state : int, RandomState or None, default=0
        The seed for the order of the events in gradient descent.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The coefficients of the features. There is one row for two classes.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant term of `decision_function`.
    loss_curve_ : list of float
        The loss, with its penalty, after each step or epoch.
    n_iter_ : int
        The number of steps or epochs.
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    cost_ : dict
        With `fixed_point`, the estimated `luts`, clock `cycles` and `latency_ns`.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import LogisticRegression
    >>> x, y = [[0], [0], [0], [1], [1], [1]], [0, 0, 1, 0, 1, 1]
    >>> LogisticRegression().fit(x, y).predict_proba([[1]]).round(3)
    array([[0.333, 0.667]])

    References
    ----------
    D. R. Cox, The regression analysis of binary sequences, J. R. Stat. Soc. B 20 (1958) 215.
    """

    def _train(self, data: TrainingSet) -> Predictor:
        objective = self._objective(data, CROSS_ENTROPY)
        beta, history = self._optimiser().minimise(objective, self._rng())
        self._record_history(history, self.solver)
        return with_probabilities(self._linear_predictor(data, *objective.unstandardised(beta)))
