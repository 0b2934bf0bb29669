"""Estimating the true spectrum of the data, from a regressor's estimates and their response."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, PrivateAttr

from mvakit import limits
from mvakit.analysis.checks.importance import measure_importance
from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.checks.overtraining import check_overtraining
from mvakit.analysis.checks.performance import describe_performance
from mvakit.analysis.config.analysis_file import validated
from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import MethodSettings, TrainingSettings
from mvakit.analysis.config.targets import DirectionSettings
from mvakit.analysis.config.values import Options, PositiveFormula
from mvakit.analysis.data.columns import GIVEN_TARGET
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.groups import grouped
from mvakit.analysis.data.labels import label_key
from mvakit.analysis.data.sources import OpenSample
from mvakit.analysis.findings import Findings
from mvakit.analysis.regression.task import Estimation
from mvakit.analysis.studies.curves import run_studies
from mvakit.analysis.task import Check, PlannedAnalysis, TrainedAnalysis
from mvakit.analysis.training.recipes import Recipe
from mvakit.analysis.unfolding.bin_classifier import classifier_like
from mvakit.analysis.unfolding.check import unfold_spectra
from mvakit.analysis.unfolding.diagnosis import check_simulation, regressor_sentence
from mvakit.analysis.unfolding.exposure import Observation, observation_of
from mvakit.analysis.unfolding.files import spectrum_files
from mvakit.analysis.unfolding.method import Axis
from mvakit.analysis.unfolding.samples import (
    COMPLETE,
    has_features,
    is_reconstructed,
    with_complete_events,
)
from mvakit.analysis.unfolding.settings import UNFOLDING_METHODS, DseaSettings, UnfoldingMethod
from mvakit.arrays import Bool
from mvakit.errors import Error, check_choice, listing, located
from mvakit.methods.table import methods_for
from mvakit.records.method import MethodRecord

_STEEP = 10  # positive edges that span this factor get a logarithmic target
_LOWEST = 1e-3  # of the first edge: lower targets count as this, so that all have a logarithm


class Unfolding(Estimation):
    """Each method trains a regressor, which is what its model file and its scores hold."""

    name = "unfolding"
    default_methods = ("tikhonov",)
    samples_add_up = False
    targets_may_be_missing = True
    works_with = Estimation.works_with | {"systematics"}
    keys_after_training = frozenset({"edges", "generated_counts", "livetime"})

    generated_counts: Annotated[list[PositiveFormula], Field(min_length=1)] | None = None
    """For [unfolding](../tasks/unfolding.md): the events that were generated in each bin, which
    give the acceptance."""
    livetime: PositiveFormula | None = None
    """Of the recorded events, in seconds. With it, unfolding gives a [flux](../tasks/fluxes.md)."""

    _axis_title: str = PrivateAttr("")
    _observation: Observation | None = PrivateAttr(None)

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        if len(self.targets) != 1 or isinstance(self.target, DirectionSettings):
            raise Error("Unfolding needs one target: EXPR, the true quantity in the simulation.")
        if all(map(is_background, events.simulated)):
            raise Error(
                "Unfolding needs a simulation of the signal, besides the background, or else a "
                "published response."
            )
        if self.livetime and self.generated_counts:
            raise Error("Give generated_counts for counts, or livetime for a flux, not both.")
        if not self.livetime and any(s.generated or s.exposure for s in events.samples):
            raise Error("generated and exposure serve a flux, which needs livetime: SECONDS too.")
        self._check_spectrum(self.targets[0], events, training)

    def _check_spectrum(self, axis: str, events: EventSettings, training: TrainingSettings) -> None:
        """`axis` is the expression whose bins, title and unit the spectrum has."""
        if not any(sample.data for sample in events.samples):
            raise Error("Unfolding needs a sample with data: true, whose spectrum it estimates.")
        if events.blind is not False:
            raise Error("Unfolding shows the spectrum of all the data, so it needs blind: false.")
        if any(sample.label_from for sample in events.samples):
            raise Error(
                "Unfolding takes no label_from. Make the background a sample of its own, with "
                "label: background and a selection."
            )
        for name, method in training.given.items():
            with located(f"methods.{name}"):
                _own_keys(name if method.method is None else method.method, method)
        # The background has no target, so from here on it is an unlabelled sample.
        subtracted = list(filter(is_background, events.samples))
        for sample in subtracted:
            sample.name, sample.label, sample.unlabelled = _name_of(sample, events), None, True
        for systematic in events.systematics.values():
            if subtracted and "background" in (named := systematic.samples or []):
                others = [name for name in named if name != "background"]
                systematic.samples = [*others, *(str(sample.name) for sample in subtracted)]
        self.edges = self.edges or events.chosen_bins.get(axis)
        self._check_edges()

    def check_files(self, samples: list[OpenSample], events: EventSettings, base: Path) -> None:
        column = events.named_columns.get(target := self.targets[0])
        self._axis_title = column.axis_title(target) if column else target
        if self.livetime and self.edges:
            unit = column.unit if column else None
            self._observation = observation_of(samples, target, unit, self.edges, self.livetime)

    def check_planned(self, planned: PlannedAnalysis) -> None:
        super().check_planned(planned)
        if self._observation and self.edges:
            self._observation.check_events(planned.events, self.edges)

    def _check_edges(self) -> None:
        if not (edges := self.edges):
            raise Error("Unfolding needs the edges of the spectrum's bins, as in edges: [1, 2, 5].")
        limits.UNFOLDED_BINS.check(len(edges) - 1, "edges")
        if self.generated_counts and len(self.generated_counts) != len(edges) - 1:
            raise Error(
                f"generated_counts has {len(self.generated_counts)} numbers, but needs one for "
                f"each of the {len(edges) - 1} bins of edges."
            )
        is_steep = self.livetime or _STEEP * edges[0] <= edges[-1]
        if self.target_transform is None and edges[0] > 0 and is_steep:
            self.target_transform = "log"
        if self.logarithmic and edges[0] <= 0:
            raise Error("target_transform: log needs positive edges.")

    def prepare(self, events: Dataset) -> Dataset:
        if (infinite := np.isinf(events.y)).any():
            raise Error(
                f"The target is infinite at entry {events.entry[infinite][0]} of "
                f"{events.files[events.file[infinite][0]]}. Correct it, or make it missing."
            )
        if self._observation:
            events = self._observation.with_exposure(events)
        if not (complete := has_features(events) & ~np.isnan(events.y)).all():
            events = events.with_column(COMPLETE, complete)
        edges, known = np.array(self.edges), grouped(events)
        known = known.take(is_reconstructed(known, []) & ~np.isnan(known.y))
        check_simulation(known.y, known, edges, self.generated_counts)
        if not self.logarithmic:
            return events
        positive = np.maximum(events.y, _LOWEST * edges[0])
        return replace(events, y=np.log(positive)).with_column(GIVEN_TARGET, positive)

    def has_answer(self, events: Dataset) -> Bool:
        return super().has_answer(events) & events.columns.get(COMPLETE, True)

    def trains_on(self, events: Dataset) -> Bool:
        return super().trains_on(events) & events.columns.get(COMPLETE, True)

    def split_method(self, given: MethodSettings) -> tuple[MethodSettings, Options]:
        own = _own_keys(given.method, given)
        regressor = given.model_copy(update={"method": own.regressor})
        for key in given.options.keys() & type(own).model_fields.keys():
            delattr(regressor, key)
        return regressor, dict(own)

    def check_recipe(self, recipe: Recipe) -> None:
        if classifier := recipe.task_keys.get("classifier"):
            takes = classifier_like(recipe, str(classifier)).estimator._takes_collections
            if recipe.estimator._takes_collections and not takes:
                raise Error(f"Its regressor takes collections, so set classifier: {recipe.method}.")

    def checks(self) -> list[Check]:
        return [
            describe_inputs,
            describe_performance,
            check_overtraining,
            measure_importance,
            partial(run_studies, self.studies),
        ]

    def evaluate(self, run: TrainedAnalysis) -> Findings:
        axis = Axis(
            np.array(self.edges), self.logarithmic, self.generated_counts, self._observation
        )
        run = replace(run, ranking=tuple(run.methods))
        spectra = run.result_of(self._unfolding(axis))
        findings = super().evaluate(with_complete_events(run))
        findings.sentences[:0], spectra.sentences = spectra.sentences, []
        findings.add(spectra)
        findings.files |= spectrum_files(spectra.methods, self._axis_title)
        return findings

    def _unfolding(self, axis: Axis) -> Check:
        return partial(unfold_spectra, axis)

    def merit(self, performance: MethodRecord) -> float:
        """Without the true spectrum no method can be called better, so the first leads."""
        return 0.0

    def title(self, events: Dataset) -> str:
        return f"Unfolding the spectrum of {self.targets[0]}"

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        return regressor_sentence(methods[leading], self.logarithmic)


def is_background(sample: SampleSettings) -> bool:
    return label_key(sample.label or "") == "background"


def _name_of(sample: SampleSettings, settings: EventSettings) -> str:
    taken = {other.name for other in settings.samples}
    names = ("background", *(f"background {k}" for k in range(2, len(settings.samples) + 2)))
    return sample.name or next(name for name in names if name not in taken)


def _own_keys(method: object, given: MethodSettings) -> UnfoldingMethod:
    if not isinstance(method, str) or method in (*methods_for("regressor"), "blend"):
        raise Error(
            f"The methods of unfolding are {listing(UNFOLDING_METHODS)}. Choose what they train "
            "with their key regressor, as in tikhonov: {regressor: mlp}."
        )
    check_choice("method", method, UNFOLDING_METHODS)
    group = UNFOLDING_METHODS[method]
    for key in given.options.keys() - group.model_fields.keys():
        if owners := [
            name for name, other in UNFOLDING_METHODS.items() if key in other.model_fields
        ]:
            raise Error(f"{key} does not apply to {method}, only to {listing(owners)}.")
    keys = {key: value for key, value in given.options.items() if key in group.model_fields}
    own: UnfoldingMethod = validated({"method": method, **keys}, group)
    if isinstance(own.regressor, str):
        check_choice("regressor", own.regressor, methods_for("regressor"))
    if isinstance(own, DseaSettings):
        check_choice("classifier", own.classifier, methods_for("classifier"))
    return own
