"""Studies of a fitted network: dropout uncertainty, relevance of the inputs, and robustness."""

import copy
from collections.abc import Sequence
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error, check_choice
from mvakit.extras import installed, require
from mvakit.methods.data import TrainingSet
from mvakit.methods.nets import summaries
from mvakit.methods.nets.base import Network, checked_count
from mvakit.methods.nets.summaries import auc_or_rmse, metric_name
from mvakit.predictors.compose import steps_of
from mvakit.predictors.transforms import Fill
from mvakit.records.details import Details

if TYPE_CHECKING:
    import pandas as pd

_SHIFT_SIZES = (0.0, 0.03, 0.1, 0.3)


class Relevance(NamedTuple):
    """Each input's contribution to a network's raw output.

    Attributes
    ----------
    values : ndarray or dict of ndarray
        The contributions, with the shape or structure of `X`.
    baseline : ndarray of shape (n_events,)
        The rest of each event's output.
    """

    values: Any
    baseline: Float64


class InspectableNetwork(Network):
    """A differentiable network. Its studies run on the CPU, in float32."""

    def uncertainty(self, X: Any, n_passes: int = 30) -> Float64:
        """Estimate the uncertainty of each score, by scoring with dropout left on.

        The result shows where the network is unsure. It is not a calibrated interval.

        A dense network with `output="gaussian_process"` uses no dropout here. It gives the standard
        deviation of the log-odds or of the predicted value, which grows with the distance from the
        training events.

        Parameters
        ----------
        X : array-like
            Events, in the form that `fit` takes.
        n_passes : int, default=30
            How often each event is scored.

        Returns
        -------
        ndarray of shape (n_events,), or (n_events, n_classes) for more than two classes
            The standard deviation of the score over the passes.
        """
        spread = self._uncertainty(self._events(X), checked_count("n_passes", n_passes, minimum=2))
        return spread[:, 0] if spread.shape[1] == 1 else spread

    def relevance(self, X: Any, rule: str = "rescale") -> Relevance:
        """Divide the output among the inputs, by layer-wise relevance propagation.

        Parameters
        ----------
        X : array-like
            Events, in the form that `fit` takes.
        rule : {"rescale", "epsilon"}, default="rescale"
            With "rescale", the baseline is the output for a typical event. With "epsilon", it is
            the part of the output that is due to the biases.

        Returns
        -------
        Relevance
            An event's `values` and `baseline` sum to its log-odds or its predicted value. With
            more than two classes, they sum to the largest value of `decision_function`, and with
            several targets to the first.
        """
        check_choice("rule", rule, ("rescale", "epsilon"))
        values, baseline = self._relevance(self._events(X), rule)
        return Relevance(self._shaped_like(X, values), baseline)

    def robustness(
        self, X: Any, y: Any, sample_weight: Any = None, sizes: Sequence[float] = _SHIFT_SIZES
    ) -> "pd.DataFrame":
        """Measure the AUC, or the RMSE in regression, after shifting every input a little.

        Parameters
        ----------
        X, y, sample_weight : array-like
            Test events, in the form that `fit` takes.
        sizes : sequence of float, default=(0, 0.03, 0.1, 0.3)
            The largest shifts, in standard deviations of the scaled inputs.

        Returns
        -------
        pandas.DataFrame
            One row for each size. The column `random` is for shifts in a random direction. `fgsm`
            and `pgd` are for the most misleading shifts that those two attacks find.
        """
        import pandas as pd

        if not all(isinstance(size, Real) and isfinite(size) and size >= 0 for size in sizes):
            raise Error(f"sizes cannot be {sizes!r}. Give numbers from 0 up, such as [0, 0.1].")
        curves = self._robustness(self._evaluation_set(X, y, sample_weight), sizes)
        return pd.DataFrame(curves, index=pd.Index(sizes, name="size"))

    def _shaped_like(self, X: Any, values: Array) -> Any:
        """Give `values`, of the shape (n_events, n_columns), the structure of `X`."""
        return values

    def _uncertainty(self, x: Float32, n_passes: int) -> Float64:
        if not self._has_dropout():
            raise Error("The network has no dropout to vary. Train it with dropout above 0.")
        return self._dropout_spread(x, n_passes)

    def _uncertainty_details(self, data: TrainingSet) -> Details:
        if not self._has_dropout():
            return {}
        spread = self._dropout_spread(data.x, n_passes=16)
        return {"dropout": summaries.dropout(data, self._predictor.score(data.x), spread)}

    def _output_scores(self, raw: Any) -> Float64:
        return steps_of(self._float_predictor)[-1].score(raw.double().numpy())

    def _has_dropout(self) -> bool:
        from mvakit.methods.nets.layers import dropout_layers

        return bool(dropout_layers(self._module))

    def _dropout_spread(self, x: Float32, n_passes: int) -> Float64:
        from mvakit.methods.nets.layers import dropout_layers
        from mvakit.methods.nets.training import blocks, outputs

        module = copy.deepcopy(self._module)
        for layer in dropout_layers(module):
            layer.train()
        spreads = []
        with self._torch_state():
            for rows in blocks(x):
                inputs = self._module_inputs(x[rows])
                passes = [self._output_scores(outputs(module, inputs)) for _ in range(n_passes)]
                spreads.append(np.std(passes, axis=0, ddof=1))
        return np.vstack(spreads)

    def _relevance(self, x: Float32, rule: str, column: Array | None = None) -> tuple[Array, Array]:
        require("captum", "Relevance propagation")
        from mvakit.methods.nets.relevance import propagate

        if not self._labels:
            column = np.zeros(len(x), int)
        with self._torch_state():
            per_input, baseline = propagate(self._module, self._module_inputs(x), rule, column)
        values, indicators = np.split(per_input, [x.shape[1]], axis=1)
        fill = steps_of(self._scaling)[-1]
        if isinstance(fill, Fill):
            values[:, fill.flagged] += indicators  # an indicator counts towards its feature
        centre, spread = self._target_scale
        return spread[0] * values, centre[0] + spread[0] * baseline

    def _robustness(self, data: TrainingSet, sizes: Sequence[float]) -> dict[str, list[float]]:
        from mvakit.methods.nets.attacks import ATTACKS
        from mvakit.methods.nets.training import as_tensor, blocks, outputs, targets

        scaled = self._scaled(data)
        arrays = scaled.x, targets(scaled.y), self._perturbable(data.x)

        def metric_under_attack(attack: Any, size: float) -> float:
            scores = []
            for rows in blocks(scaled.x):
                x, y, perturbable = (as_tensor(array[rows]) for array in arrays)
                moved = attack(self._module, x, y, size * perturbable) if size else x
                scores.append(self._output_scores(outputs(self._module, moved.numpy())))
            return auc_or_rmse(data, np.vstack(scores))

        with self._torch_state():
            return {
                name: [metric_under_attack(f, size) for size in sizes]
                for name, f in ATTACKS.items()
            }

    def _details(self, held_out: TrainingSet) -> Details:
        details = super()._details(held_out)
        data = summaries.sample(held_out)
        details["network"]["studied"] = len(data)
        curves = self._robustness(data, _SHIFT_SIZES)
        details["robustness"] = {
            "measure": metric_name(data),
            "sizes": list(_SHIFT_SIZES),
            "random": curves["random"],
            "fgsm": curves["fgsm"],
            "pgd": curves["pgd"],
        }
        details.update(self._uncertainty_details(data))
        if installed("captum"):
            values, _ = self._relevance(data.x, "rescale", data.y if data.n_classes > 2 else None)
            details.update(summaries.relevance(data, values, self._inputs))
        return details
