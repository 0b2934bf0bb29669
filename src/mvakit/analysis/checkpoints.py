"""Finished fits, kept under a digest of everything that went into them."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from mvakit.analysis.dataset import Dataset
from mvakit.analysis.fitting import FoldFit
from mvakit.analysis.recipes import Recipe
from mvakit.analysis.results import plain
from mvakit.analysis.scheme import Scheme
from mvakit.errors import Error
from mvakit.model.file import read_model, write_model
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.outputs import whole_file
from mvakit.version import VERSION


class Checkpoints:
    def __init__(self, folder: Path | None, events: Dataset, scheme: Scheme) -> None:
        self._folder, self._events, self._scheme = folder, events, scheme
        self._digests: dict[tuple[str, ...], str] = {}
        self._used: set[str] = set()

    def key(self, recipe: Recipe, fold: int, blended: bool) -> str | None:
        """None where the fit cannot be stored, or its options cannot be compared."""
        options = recipe.estimator.get_params()
        if self._folder is None or not recipe.deployable or not _is_data(options):
            return None
        scheme = self._scheme
        facts = [VERSION, recipe.written(), options, recipe.negative_weights, recipe.needs, fold]
        facts += [blended, scheme.task, scheme.rule.seed, repr(scheme.split), self._digest(recipe)]
        key = hashlib.sha256(json.dumps(plain(facts)).encode()).hexdigest()[:32]
        self._used.add(key)
        return key

    def load(self, key: str | None) -> FoldFit | None:
        if self._folder is None or key is None:
            return None
        try:
            model = read_model(self._folder / f"{key}.mva")
            return FoldFit(
                model.predictors[0], np.load(self._folder / f"{key}.npy"), model.provenance
            )
        except (Error, OSError, ValueError, EOFError):
            return None  # it is fitted again

    def save(self, key: str | None, fit: FoldFit) -> None:
        if self._folder is None or key is None:
            return
        with whole_file(self._folder / f"{key}.npy", True) as partial, partial.open("wb") as file:
            np.save(file, fit.validation_scores)
        inputs = Inputs(("x",), shapes={"x": (fit.predictor.n_inputs,)})
        model = Model(inputs, (fit.predictor,), "value", provenance=fit.facts)
        write_model(model, self._folder / f"{key}.mva", force=True)

    def remove_unused(self) -> None:
        for file in self._folder.iterdir() if self._folder else ():
            if file.stem not in self._used:
                file.unlink()

    def _digest(self, recipe: Recipe) -> str:
        if recipe.needs not in self._digests:
            events = self._events
            digest = hashlib.sha256(repr((events.classes, events.categorical)).encode())
            columns = (events.matrix((name,)) for name in recipe.needs)
            for array in (events.y, events.weight, events.event_id, events.fold):
                digest.update(np.ascontiguousarray(array).data)
            for array in columns:
                digest.update(array.data)
            self._digests[recipe.needs] = digest.hexdigest()
        return self._digests[recipe.needs]


def _is_data(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | np.ndarray | np.generic | None)
