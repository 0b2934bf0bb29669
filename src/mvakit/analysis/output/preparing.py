"""Loading what the checks and the report will need, while other processes train."""

from importlib import import_module

import numpy as np

from mvakit.analysis.training.recipes import Recipe
from mvakit.methods.trees.base import TreeMethod
from mvakit.methods.trees.booster import load_later_kernels
from mvakit.predictors.bounds.box import Box
from mvakit.predictors.bounds.forests import forest_bounds
from mvakit.predictors.trees.assemble import TreeArrays, assemble
from mvakit.runtime.garbage import collector_paused


def prepare_later_stages(recipes: list[Recipe], writes: bool) -> None:
    with collector_paused():
        if any(isinstance(recipe.estimator, TreeMethod) for recipe in recipes):
            load_later_kernels()
            _load_forest_kernels()
        import_module("uproot")
        if writes:
            from mvakit.report import page

            page.prepare()


def _load_forest_kernels() -> None:
    """On a new installation, this compiles them."""
    one_cut = TreeArrays([0, -1, -1], [0.0] * 3, [1, 0, 0], [2, 0, 0], [0.0] * 3)
    forest, x = assemble([one_cut], 1, [0.0]), np.zeros((100, 1))
    forest.score(x)
    forest_bounds(forest, Box(x, x, np.zeros(x.shape, bool)))
