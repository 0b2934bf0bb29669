"""Reasons to trust a network, for a user in Python and for the report."""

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
from mvakit.methods.nets.merit import merit, merit_name
from mvakit.predictors.compose import steps_of
from mvakit.predictors.transforms import Fill

if TYPE_CHECKING:
    import pandas as pd

_SIZES = (0.0, 0.03, 0.1, 0.3)


class Relevance(NamedTuple):
    values: Any  # arranged as X
    baseline: Float64  # one for each event


class Inspectable(Network):
    """A network with ordinary gradients. These studies run on the CPU, in float32."""

    def uncertainty(self, X: Any, n_passes: int = 30) -> Float64:
        """The standard deviation of each event's score over passes with dropout left on.

        With more than two classes it is events by `classes_`.
        """
        x = self._events(X)
        if not self._has_dropout():
            raise Error("The network has no dropout to vary. Train it with dropout above 0.")
        spread = self._dropout_spread(x, checked_count("n_passes", n_passes, least=2))
        return spread[:, 0] if spread.shape[1] == 1 else spread

    def relevance(self, X: Any, rule: str = "rescale") -> Relevance:
        """Each input's share of the output, by layer-wise relevance propagation.

        An event's `values` and its `baseline` sum to its log-odds, its predicted value, or with
        more classes the largest of `decision_function`. With the rule `rescale` the baseline is
        the output for a typical event. With `epsilon` it is the share that the biases take.
        """
        check_choice("rule", rule, ("rescale", "epsilon"))
        values, baseline = self._relevance(self._events(X), rule)
        return Relevance(self._like(X, values), baseline)

    def robustness(
        self, X: Any, y: Any, sample_weight: Any = None, sizes: Sequence[float] = _SIZES
    ) -> "pd.DataFrame":
        """The AUC, or the RMSE, after every input has been shifted by up to each of `sizes`.

        Sizes are in standard deviations of the scaled inputs. The columns are shifts in a `random`
        direction, and those that the attacks `fgsm` and `pgd` find most misleading.
        """
        import pandas as pd

        if not all(isinstance(size, Real) and isfinite(size) and size >= 0 for size in sizes):
            raise Error(f"sizes cannot be {sizes!r}. Give numbers from 0 up, such as [0, 0.1].")
        curves = self._robustness(self._labelled(X, y, sample_weight), sizes)
        return pd.DataFrame(curves, index=pd.Index(sizes, name="size"))

    def _like(self, X: Any, values: Array) -> Any:
        """One value a column, arranged as `X` was."""
        return values

    def _session(self) -> Any:
        from mvakit.methods.nets.session import session

        return session(self._seed, self._most_threads(1024), self.n_jobs)

    def _output_scores(self, raw: Any) -> Float64:
        return steps_of(self._predictor)[-1].score(raw.double().numpy())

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
        with self._session():
            for rows in blocks(x):
                inputs = self._module_inputs(x[rows])
                passes = [self._output_scores(outputs(module, inputs)) for _ in range(n_passes)]
                spreads.append(np.std(passes, axis=0, ddof=1))
        return np.vstack(spreads)

    def _relevance(self, x: Float32, rule: str, column: Array | None = None) -> tuple[Array, Array]:
        require("captum", "Relevance propagation")
        from mvakit.methods.nets.relevance import propagate

        with self._session():
            found, baseline = propagate(self._module, self._module_inputs(x), rule, column)
        values, flags = np.split(found, [x.shape[1]], axis=1)
        fill = steps_of(self._scaling)[-1]
        if isinstance(fill, Fill):
            values[:, fill.flagged] += flags  # that a value is missing belongs to its feature
        centre, spread = self._target_scale
        return spread * values, centre + spread * baseline

    def _robustness(self, data: TrainingSet, sizes: Sequence[float]) -> dict[str, list[float]]:
        from mvakit.methods.nets.attacks import ATTACKS
        from mvakit.methods.nets.training import as_tensor, blocks, outputs, targets

        scaled = self._scaled(data)
        arrays = scaled.x, targets(scaled.y), self._movable(data.x)

        def attacked(attack: Any, size: float) -> float:
            scores = []
            for rows in blocks(scaled.x):
                x, y, movable = (as_tensor(array[rows]) for array in arrays)
                moved = attack(self._module, x, y, size * movable) if size else x
                scores.append(self._output_scores(outputs(self._module, moved.numpy())))
            return merit(data, np.vstack(scores))

        with self._session():
            return {name: [attacked(f, size) for size in sizes] for name, f in ATTACKS.items()}

    def _details(self, held_out: TrainingSet) -> dict[str, Any]:
        details = super()._details(held_out)
        data = summaries.sample(held_out)
        details["network"]["studied"] = len(data)
        curves = self._robustness(data, _SIZES)
        details["robustness"] = {"measure": merit_name(data), "sizes": list(_SIZES), **curves}
        if self._has_dropout():
            spread = self._dropout_spread(data.x, n_passes=16)
            details["dropout"] = summaries.dropout(data, self._predictor.score(data.x), spread)
        if installed("captum"):
            values, _ = self._relevance(data.x, "rescale", data.y if data.n_classes > 2 else None)
            details |= summaries.relevance(data, values, self._inputs)
        return details
