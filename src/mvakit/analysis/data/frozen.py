"""Frozen models. They score the events as these are read, just as `apply` would."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mvakit.analysis.config.columns import definitions_of
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.config.methods import MethodSettings, TrainingSettings
from mvakit.apply.loading import load
from mvakit.arrays import Float64
from mvakit.errors import Error, check_choice, located
from mvakit.expressions import Table, quote
from mvakit.model.definitions import Definitions, trace
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model

_OPTIONS_OF_LOAD = ("outputs", "efficiency", "best_iteration", "categories")


@dataclass(frozen=True)
class Frozen:
    name: str
    model: Model
    unseen: bool  # whether the user says that it learned from none of the events
    supply: Inputs  # has the analysis's definitions, but for those that the model has itself
    shown_features: tuple[str, ...]  # those that the analysis can compute, and so plot and check

    def after(self, definitions: Definitions) -> "Frozen":
        """For a sample that has these definitions of its own."""
        supply = replace(self.supply, definitions=definitions + self.supply.definitions)
        return replace(self, supply=supply)

    @property
    def _needed(self) -> list[str]:
        model = self.model
        has_folds = len(model.predictors) > 1 and not self.unseen
        return [quote(name) for name in model.inputs.columns + model.id_columns * has_folds]

    @property
    def file_columns(self) -> list[str]:
        return self.supply.columns_for(self._needed)

    def scores(self, table: Table, nominal: Table | None) -> Float64:
        """Rows by outputs. A varied event keeps the fold that its `nominal` values give it."""
        model, table = self.model, self.supply.define(table.uncounted(), self._needed)
        x = for_fold = model.inputs.evaluate(table)
        if nominal is not None and len(model.predictors) > 1:
            for_fold = model.inputs.evaluate(self.supply.define(nominal.uncounted(), self._needed))
        ids = model.row_ids(for_fold, table, by_hash=self.unseen)
        scores = model.score_matrix(x, ids)
        model.rescore_long_lists(table, scores, ids)
        if (failed := ~np.isfinite(scores).all(axis=1)).any():
            raise Error(
                f"{table.origin}: the model {self.name!r} gives no finite score at "
                f"{table.place(int(failed.argmax()))}. Leave such events out with a selection, or "
                "define values for its missing inputs."
            )
        return scores


def load_all_frozen(
    training: TrainingSettings, settings: EventSettings, base: Path
) -> list[Frozen]:
    analysis = Inputs((), tuple(settings.missing), definitions=definitions_of(settings.define))
    found = []
    for name, given in training.given.items():
        if given.model is not None:
            with located(f"methods.{name}"):
                found.append(_load(name, given, analysis, base))
    return found


def _load(name: str, given: MethodSettings, analysis: Inputs, base: Path) -> Frozen:
    """`analysis` has the marks and the top-level definitions."""
    options: Any = given.options
    for key in options:
        check_choice("A key of a frozen model", key, _OPTIONS_OF_LOAD)
    model = load(model_path(given, base) or given.model, features=given.features, **options)
    if model.inputs.rows or model.grouping or model.score_kind == "label":
        raise Error("A frozen model must give a score for each row: not clusters, rows or group.")
    inputs, own = model.inputs, dict(model.inputs.definitions)
    others = tuple(pair for pair in analysis.definitions if pair[0] not in own)
    shown = tuple(
        name
        for name in inputs.features
        if name not in {*inputs.shapes, *inputs.categories}
        and set(trace(inputs.definitions, [name])[0]) <= set(analysis.definitions)
    )
    return Frozen(name, model, given.unseen, replace(analysis, definitions=others), shown)


def model_path(given: MethodSettings, base: Path) -> Path | None:
    return (
        base / Path(given.model).expanduser()
        if isinstance(given.model, str | os.PathLike)
        else None
    )
