"""An unfolding whose response is read from a file. Nothing is trained."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PrivateAttr

from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.checks.performance import describe_performance
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.config.methods import MethodSettings, TrainingSettings
from mvakit.analysis.config.values import Options, Settings, Text, short_for
from mvakit.analysis.data.columns import GIVEN_TARGET
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.sources import OpenSample
from mvakit.analysis.data.thrown import check_edges, in_tev, unit_that_fits
from mvakit.analysis.published_response.check import ENERGY_SCALE, Folding, unfold_with_response
from mvakit.analysis.published_response.reading import read_response
from mvakit.analysis.task import Check, PlannedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.analysis.unfolding.exposure import Observation
from mvakit.analysis.unfolding.method import Axis
from mvakit.analysis.unfolding.task import Unfolding, is_background
from mvakit.errors import Error
from mvakit.events import expand
from mvakit.methods.data import TrainingSet
from mvakit.methods.linear.regression import LinearRegression
from mvakit.predictors.base import Predictor
from mvakit.predictors.links import Link
from mvakit.records.method import MethodRecord


class ResponseSettings(Settings):
    file: Text
    """A FITS file with a GADF effective area and energy dispersion, relative to the analysis."""
    offset: Annotated[float, Field(ge=0, le=180)]
    """Of the source from the pointing, in degrees."""
    containment: Annotated[float, Field(gt=0, le=1)] | None = None
    """For a full-enclosure response: the share of the point spread that the on region holds."""
    energy_scale: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """The relative uncertainty of its true energies, which enters the errors as a systematic."""


class AsGiven(LinearRegression):
    """The one feature is the estimate already. Like any regressor here, it gives the logarithm."""

    _transform = ()  # type: ignore[assignment]

    def _train(self, data: TrainingSet) -> Predictor:
        return Link("log")

    def _details(self, held_out: TrainingSet) -> Any:
        return {}


class PublishedResponse(Unfolding):
    """Its events are those of the on and the off regions together."""

    name = "published_response"
    supervised = False
    learns_from_data = True
    works_with = frozenset({"systematics"})
    keys_after_training = Unfolding.keys_after_training | {"response"}

    response: Annotated[ResponseSettings | None, short_for("file")] = None
    """A [published response](../tasks/fluxes.md#a-published-response), in place of a simulation."""

    # These keys of an unfolding need a simulation, so they are none of this task's.
    generated_counts: ClassVar[None] = None  # type: ignore[misc]
    studies: ClassVar[None] = None  # type: ignore[assignment, misc]

    _folding: Folding | None = PrivateAttr(None)

    def is_implied_by(self, events: EventSettings) -> bool:
        return self.response is not None

    def declarations(self) -> dict[str, frozenset[str]]:
        return {"a published response": self.works_with.union(type(self).model_fields)}

    def input_files(self) -> list[str]:
        return [self.response.file] if self.response else []

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        if not (self.response and self.livetime):
            raise Error("A flux needs response: {file, offset} and livetime: SECONDS.")
        if not all(map(is_background, events.simulated)):
            raise Error(
                "The response stands in for a simulation. Keep the on region with data: true, and "
                "the off regions with label: background."
            )
        if len(events.features or ()) != 1 or any(m.features for m in training.given.values()):
            raise Error(
                "With a response, the one feature is the estimated energy: features: [EXPR]."
            )
        if self.response.energy_scale and ENERGY_SCALE in events.systematics:
            raise Error(f"response has {ENERGY_SCALE}, so give that systematic another name.")
        assert events.features
        events.trust_event_id = True  # nothing learns, so nothing can leak
        self.target, self.target_transform = (self.targets or events.features)[0], "log"
        self._check_spectrum(events.features[0], events, training)

    def check_files(self, samples: list[OpenSample], events: EventSettings, base: Path) -> None:
        assert self.response and self.livetime and self.edges and events.features
        self.response.file = str(expand(self.response.file, base)[0])
        response = read_response(self.response.file, self.response.offset)
        if not (response.is_point_like or self.response.containment):
            raise Error(
                "response: its effective area is for all directions (FULL-ENCLOSURE). Add "
                "containment: the share of the point spread that the on region holds."
            )
        energy, (low, high) = events.features[0], response.energy_range
        described = (events.named_columns.get(name) for name in (energy, self.targets[0]))
        unit = next((column.unit for column in described if column and column.unit), None)
        unit = unit or unit_that_fits(self.edges, low, high, energy)
        tev = in_tev(unit, energy)
        check_edges(self.edges, low / tev, high / tev, f"the range of the response in {unit}")
        selected = {
            name
            for s in samples
            for name in s.expressions.inputs.columns_for(s.expressions.selections)
        }
        is_cut = not selected.isdisjoint(samples[0].expressions.inputs.columns_for([energy]))
        containment = self.response.containment or 1.0
        self._folding = Folding(response, tev, containment, self.response.energy_scale, is_cut)
        self._observation = Observation(self.livetime, unit, is_diffuse=False)
        self._axis_title = f"{self.targets[0]} [{unit}]"

    def prepare(self, events: Dataset) -> Dataset:
        return events.with_column(GIVEN_TARGET, np.full(len(events), np.nan))

    def split_method(self, given: MethodSettings) -> tuple[MethodSettings, Options]:
        regressor, own = super().split_method(given)
        if "classifier" in own or own.pop("regressor") != "bdt":
            raise Error("With a published response nothing is trained. Use tikhonov or ibu alone.")
        return regressor.model_copy(update={"method": AsGiven()}), own

    def check_planned(self, planned: PlannedAnalysis) -> None:
        """The simulation's checks do not apply."""

    def checks(self) -> list[Check]:
        return [describe_inputs, describe_performance]

    def _unfolding(self, axis: Axis) -> Check:
        assert self._folding
        return partial(unfold_with_response, self._folding, axis)

    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        return {}

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        assert self.response
        return (
            f"The response is that of {Path(self.response.file).name}, {self.response.offset:g}° "
            "off axis. It holds only for events that pass the cuts that it was made with."
        )
