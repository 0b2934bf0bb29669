"""The results of frozen models, which have scored the events as they were read."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mvakit.analysis.config.methods import MethodSettings
from mvakit.analysis.config.values import Options
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.data.folds import TRAINED_ON, FoldPlan
from mvakit.analysis.data.frozen import Frozen, model_path
from mvakit.analysis.data.labels import label_key
from mvakit.analysis.data.loading import ReadingPlan
from mvakit.analysis.data.sources import path_from
from mvakit.analysis.findings import Findings
from mvakit.analysis.training.result import FrozenScores, MethodResult
from mvakit.errors import Error, listing, located
from mvakit.expressions import quote
from mvakit.expressions.dialects import CURRENT
from mvakit.model.definitions import trace
from mvakit.model.model import Model
from mvakit.records.method import MethodRecord

_IF_UNSEEN = "If it learned from none of these events, set unseen: true."


def frozen_results(
    reading: ReadingPlan, events: AnalysisEvents, plan: FoldPlan, findings: Findings
) -> dict[str, MethodResult]:
    results = {}
    for frozen in reading.frozen:
        with located(f"methods.{frozen.name}"):
            if not frozen.unseen:
                _check_out_of_fold(frozen, reading, events.simulated, plan, findings)
            source = FrozenScores(frozen.name, _outputs(frozen.model, events.simulated.classes))
        scores = source.of(events.simulated)
        scores[events.simulated.fold == TRAINED_ON] = np.nan
        record: MethodRecord = {
            "method": "frozen",
            "columns": frozen.model.features,
            "details": {},
            "training_seconds": 0.0,
        }
        recorded = None if events.recorded is None else source.of(events.recorded)
        results[frozen.name] = MethodResult(
            _with_supplied_definitions(frozen),
            frozen.shown_features,
            None,
            record,
            *(scores, scores[events.test_rows], recorded),
            scoring_microseconds=np.nan,
            frozen=source,
        )
    return results


def _check_out_of_fold(
    frozen: Frozen, reading: ReadingPlan, events: Dataset, plan: FoldPlan, findings: Findings
) -> None:
    """No event may be scored by a model that learned from it, as far as the model can tell."""
    model, rule = frozen.model, frozen.model.fold_rule
    if len(model.predictors) > 1:
        reread = [name for name, one in reading.variations.items() if one.rescaled]
        if reread and rule.source != "expression":
            raise Error(
                f"The model was trained without an event_id, so the events that {reread[0]} reads "
                f"from other files cannot keep their folds. Train it with one. {_IF_UNSEEN}"
            )
    elif "task" not in model.provenance:
        findings.note(
            f"The file of {frozen.name} does not say which events it was trained on. If any are "
            "among these, its results are too good."
        )
    elif not (
        plan.split
        and plan.split.test <= model.provenance.get("test_share", 1)
        and plan.for_apply.get("tested_where") == model.provenance.get("tested_where")
        and replace(plan.rule, columns=()) == replace(rule, columns=())
        and (rule.source != "hash" or model.inputs.features == events.inputs.features)
    ):
        raise Error(
            "The model was trained with a split, and would score the events that it learned from "
            f"too well. Give the split, event_id, time, features and seed of its training. "
            f"{_IF_UNSEEN}"
        )


def _outputs(model: Model, classes: tuple[str, ...]) -> tuple[int, ...]:
    """The model's output for the signal or, of more than two classes, for each."""
    labels = model.labels or tuple(map(str, range(max(model.n_outputs, 2))))
    own, wanted = list(map(label_key, labels)), list(map(label_key, classes))
    if len(own) == len(wanted) == 2 and own[0] != wanted[1] and own[1] != wanted[0]:
        return (model.n_outputs - 1,)
    wanted = wanted[1:] if len(wanted) == 2 else wanted
    if model.n_outputs == 1 or not set(wanted) <= set(own):
        scored = labels[-model.n_outputs :]
        raise Error(
            f"The model scores {listing(scored)}, but the analysis needs a score for "
            f"{listing(classes[-len(wanted) :])}. Give the samples the model's labels."
        )
    return tuple(map(own.index, wanted))


def _with_supplied_definitions(frozen: Frozen) -> Model:
    """So that the copy in the run folder can be applied to the files as they are."""
    inputs = frozen.model.inputs
    if inputs.dialect != CURRENT:  # in which they could mean something else
        return frozen.model
    supplied = trace(frozen.supply.definitions, map(quote, inputs.columns))[0]
    return replace(frozen.model, inputs=replace(inputs, definitions=supplied + inputs.definitions))


def frozen_keys(given: MethodSettings, base: Path, folder: Path) -> Options:
    """Its entry in an analysis file that lies in another folder."""
    place = path_from(folder, given.model, base) if model_path(given, base) else "(a model)"
    return {"model": place} | given.model_dump(exclude={"model"}, exclude_defaults=True)
