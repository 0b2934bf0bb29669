"""Learning the distribution of the features, so that new events can be drawn from it.

A generator's "scores" of an event are another event with the same conditions. So the out-of-fold
scores are a generated sample.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.checks.performance import describe_performance, subject_for
from mvakit.analysis.config.columns import split_named
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.config.methods import MethodSettings, TrainingSettings
from mvakit.analysis.config.values import Options, Texts
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.drawn import with_source_errors
from mvakit.analysis.data.folds import TRAINED_ON
from mvakit.analysis.data.sources import OpenSample
from mvakit.analysis.generation.check import check_generated, generated_closure
from mvakit.analysis.generation.copies import check_copies
from mvakit.analysis.task import Check, Task
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Float64
from mvakit.errors import Error, listing
from mvakit.extras import installed
from mvakit.methods.generation.regions import fit_regions
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.model.sampling import Sampler
from mvakit.records.method import MethodRecord
from mvakit.report.wording import measured

_MARK_ENTRIES = 50_000


class Generation(Task):
    name = "generation"
    estimator_type = "generator"
    default_methods = ("flow",) if installed("zuko") else ("mixture",)
    learns_from_data = True
    works_with = frozenset({"split"})

    given: Texts = []  # noqa: RUF012 (pydantic copies the default)
    """The conditions of a [generator](../tasks/generation.md), such as the true energy: a list of
    `EXPR`. They are supplied for each event that is drawn, and are not generated."""

    @property
    def conditions(self) -> list[str]:
        return self.given

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        self.given = list(dict.fromkeys(split_named(self.given, events.define)))
        if events.simulated and any(sample.data for sample in events.samples):
            raise Error(
                "A generator learns from all its samples, and would mix the recorded events with "
                "the simulated ones. Leave out one of the two."
            )
        super().check_settings(events, training)

    def prepare(self, events: Dataset) -> Dataset:
        if events.classes:
            raise Error(
                f"The events have the labels {listing(events.classes)}, which a generator would "
                "mix. Choose one with a selection, or put their column in `given` and "
                "`categorical` and leave out the labels."
            )
        if arrays := list(events.inputs.shapes):
            raise Error(
                f"A generator draws single numbers, but {arrays[0]!r} is an array. List those of "
                f"its elements that you need, as in {arrays[0]}[0]."
            )
        return events

    def split_method(self, given: MethodSettings) -> tuple[MethodSettings, Options]:
        if given.features is not None or given.transform:
            raise Error(
                "A generator learns the analysis's features as they are, so it takes neither "
                "features nor transform of its own."
            )
        return given.model_copy(update={"given": list(self.given)}), {}

    def score_suffixes(self, events: Dataset) -> list[str]:
        return [f"_{name.strip('`')}" for name in events.inputs.features]

    def checks(self) -> list[Check]:
        return [describe_inputs, describe_performance, check_generated, check_copies]

    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        auc = generated_closure(events, method)
        return {"closure_auc": auc.value, "closure_auc_error": auc.error}

    def merit(self, performance: MethodRecord) -> float:
        return -performance["closure_auc"]

    def saved_model(self, model: Model, events: Dataset, samples: list[OpenSample]) -> Model:
        """The folds' generators share out the draws, so their regions are of all their events."""
        learned = self.trains_on(events)
        if (events.fold == TRAINED_ON).any():
            learned &= events.fold == TRAINED_ON
        events = replace(events, weight=events.training_weight).take(events.rows_where(learned))
        events, generators = with_source_errors(events)[0], Sampler.of(model).generators
        regions = fit_regions(events.x, events.weight, generators[0].given, events.cluster)
        marks = _missing_marks(model.inputs, samples)
        finished = []
        for generator in generators:
            pairs = zip(generator.marginals, generator.order, strict=True)
            marginals = tuple(replace(marginal, missing_as=marks[j]) for marginal, j in pairs)
            finished.append(replace(generator, marginals=marginals, regions=regions))
        return replace(model, predictors=tuple(finished), suffixes=())

    def title(self, events: Dataset) -> str:
        return (
            f"Generating events, given {listing(self.given)}" if self.given else "Generating events"
        )

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        auc = measured(methods[leading]["closure_auc"], methods[leading]["closure_auc_error"])
        return (
            f"{subject_for(leading, methods)} generates events that fresh boosted trees tell from "
            f"held-out ones with an AUC of {auc}. At 0.5 they could not."
        )


def _missing_marks(inputs: Inputs, samples: list[OpenSample]) -> list[Float64]:
    """For each feature, the mark for a missing value that its files use most, unless NaN."""
    marks = np.array([np.nan, *inputs.missing], np.float32)
    counts = np.zeros((len(marks), inputs.width), np.int64)
    for sample in samples if inputs.missing else ():
        as_stored = replace(sample.expressions.with_inputs(inputs).inputs, missing=())
        source = max(sample.sources, key=lambda source: source.n_entries != 0)
        stop = None if source.n_entries is None else min(source.n_entries, _MARK_ENTRIES)
        for table in islice(source.chunks(as_stored.columns, 0, stop), 4):
            x = as_stored.evaluate(table)
            counts += [np.isnan(x).sum(axis=0), *((x == mark).sum(axis=0) for mark in marks[1:])]
    return [np.array([inputs.missing[k - 1]] if k else []) for k in counts.argmax(axis=0)]
