"""A regression whose target is a direction, a position or a periodic angle."""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import PrivateAttr

from mvakit.analysis.checks.comparison import compare_methods
from mvakit.analysis.checks.few_events import check_class_sizes
from mvakit.analysis.checks.importance import measure_importance
from mvakit.analysis.checks.inputs import describe_inputs
from mvakit.analysis.checks.mismodelling import check_modelling
from mvakit.analysis.checks.overtraining import check_overtraining
from mvakit.analysis.checks.performance import UNSEEN, describe_performance, subject_for
from mvakit.analysis.config.combinations import JUDGED_STEPS
from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import MethodSettings, TrainingSettings
from mvakit.analysis.config.targets import DirectionSettings
from mvakit.analysis.config.values import ColumnExpression, Options
from mvakit.analysis.data.columns import Columns, spectator, spectators
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.data.groups import grouped_scores
from mvakit.analysis.direction.geometry import Circle, Disp, Geometry, Sphere
from mvakit.analysis.direction.resolution import Containment, angular_performance
from mvakit.analysis.direction.training import fit_direction
from mvakit.analysis.findings import Findings
from mvakit.analysis.regression.task import Regression
from mvakit.analysis.task import Check, Task, TrainedAnalysis
from mvakit.analysis.training.fitting import FoldFit
from mvakit.analysis.training.recipes import Recipe
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Array, Bool
from mvakit.errors import Error
from mvakit.model.grouping import Combination, angles_of
from mvakit.records.method import MethodRecord
from mvakit.report.summary import angle
from mvakit.report.wording import percent

_ROUNDING = 1e-3
_DEGREES = float(np.degrees(1))
_IN_RADIANS = "Angles are in radians: from degrees, multiply by TMath::DegToRad()."


class Direction(Regression):
    """Its `y` holds the zenith and the azimuth, also where the target has three components."""

    name = "direction"
    default_methods = ("bdt", "linear", "mlp")
    works_with = JUDGED_STEPS | {"rows", "group", "collections", "split"}

    energy: ColumnExpression = None
    """The same as `target.energy`."""

    _unit: str | None = PrivateAttr(None)  # of a position

    @property
    def wanted(self) -> DirectionSettings:
        assert isinstance(self.target, DirectionSettings)
        return self.target

    @property
    def carried(self) -> tuple[str, ...]:
        keys = self.wanted
        return tuple(keys.start or [*(keys.origin or ()), *filter(None, [keys.along])])

    @property
    def combination(self) -> Combination:
        return self._geometry().combination

    def _geometry(self, true: Array | None = None) -> Geometry:
        """Estimated azimuths get the range of the `true` ones."""
        if self.wanted.position:
            return Disp()
        from_zero = true is not None and bool(
            true.reshape(len(true), -1)[:, -1].max() > np.pi + _ROUNDING
        )
        return Circle(from_zero) if self.wanted.angle else Sphere(len(self.carried), from_zero)

    def is_implied_by(self, events: EventSettings) -> bool:
        return isinstance(self.target, DirectionSettings)

    def declarations(self) -> dict[str, frozenset[str]]:
        return {f"the task {self.name}": self.works_with | {"target", "energy", "edges"}}

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        if not isinstance(self.target, DirectionSettings):
            raise Error("The task direction needs target: {direction: [ZENITH, AZIMUTH]}.")
        self.wanted.energy = self.wanted.energy or self.energy
        if self.edges and not self.wanted.energy:
            raise Error("edges are the bins of the target's energy. Add energy: EXPR to it.")
        self.edges = self.edges or events.chosen_bins.get(self.wanted.energy or "")
        for name, method in training.given.items():
            if (method.method or name) == "blend":
                raise Error(f"methods.{name}: directions cannot be blended. Remove it.")
        described = (events.named_columns.get(text) for text in self.wanted.position or ())
        self._unit = next((column.unit for column in described if column and column.unit), None)
        Task.check_settings(self, events, training)

    def without_components(self) -> "Direction":
        task = super().without_components()
        task._unit = self._unit
        return task

    def columns(self, sample: SampleSettings) -> Columns:
        # Its components may be features, unlike the place of an image: see `fit_direction`.
        hidden = partial(spectator, shown=False)
        carried = {
            replace(hidden(t), may_be_feature=bool(self.wanted.start)): t for t in self.carried
        }
        return carried | spectators(
            self.wanted.energy if sample.is_simulated else None, shown=False
        )

    def prepare(self, events: Dataset) -> Dataset:
        keys = self.wanted
        carried = events.matrix(self.carried) if self.carried else None
        if keys.position:
            assert carried is not None
            for text, values in zip(self.carried, carried.T, strict=True):
                _refuse(
                    events,
                    ~np.isfinite(values),
                    f"{text!r} is missing",
                    "Leave such rows out with a selection.",
                )
            _check_azimuth(events, self.carried[2], carried[:, 2])
        elif keys.angle:
            _check_azimuth(events, keys.angle, events.y)
        elif len(self.targets) == 2:
            _check_angles(events, self.targets, events.y)
        else:
            _refuse(
                events,
                np.abs(events.y).sum(axis=1) == 0,
                "the direction is zero",
                "Leave such events out with a selection.",
            )
            events = replace(events, y=angles_of(events.y))
        if carried is not None and len(self.carried) == 2:
            _check_angles(events, list(self.carried), carried)
        return events

    def split_method(self, given: MethodSettings) -> tuple[MethodSettings, Options]:
        """Disp has long tails too, and no first estimate by which to weight them down."""
        if self.wanted.position and given.method == "bdt":
            given = given.model_copy(update={"loss": "huber"} | given.options)
        return given, {}

    def fit_fold(self, events: Dataset, recipe: Recipe, plan: FoldPlan, fold: int) -> FoldFit:
        plain = replace(plan, task=Regression.model_construct())
        return fit_direction(self._geometry(events.y), events, recipe, plain, fold)

    def score_suffixes(self, events: Dataset) -> list[str]:
        return list(self._geometry().suffixes)

    def metric(self, events: Dataset) -> Containment:
        in_radians = not self.wanted.position or self._unit == "rad"
        return Containment(self._geometry(), _DEGREES if in_radians else 1.0)

    def checks(self) -> list[Check]:
        return [
            describe_inputs,
            describe_performance,
            _describe_errors,
            compare_methods,
            check_class_sizes,
            _check_modelling,
            check_overtraining,
            measure_importance,
        ]

    def evaluate(self, run: TrainedAnalysis) -> Findings:
        if rows := run.rows:
            combined = partial(grouped_scores, rows.events, combination=self.combination)
            methods = {n: replace(m, scores=combined(m.scores)) for n, m in rows.methods.items()}
            run = replace(run, methods=methods)
        return Task.evaluate(self, run)

    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        metric = self.metric(events)
        measure = partial(
            angular_performance, metric, events, energy=self.wanted.energy, edges=self.edges
        )
        in_degrees = not self.wanted.position or self._unit in ("rad", "deg", "degree", "°")
        unit: MethodRecord = {"angle_unit": "°" if in_degrees else self._unit or ""}
        record = measure(method.scores) | unit
        if self.wanted.start and events.grouped_rows is None:
            uncorrected = np.hstack([np.zeros((len(events), 3)), events.matrix(self.carried)])
            record["start"] = measure(metric.geometry.estimator().score(uncorrected)[:, :2]) | unit
        return record

    def merit(self, performance: MethodRecord) -> float:
        return -performance["angle_68"]

    def title(self, events: Dataset) -> str:
        keys = self.wanted
        return f"Estimating {keys.angle or ('the position' if keys.position else 'the direction')}"

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        record = methods[leading]
        words = (
            f"{subject_for(leading, methods)} has a median error of {angle(record, 'median')} "
            f"{UNSEEN}, and 68% of them lie within {angle(record, '68')}."
        )
        if start := record.get("start"):
            words += f" The start has {angle(start, 'median')} and {angle(start, '68')}."
        return words


def _describe_errors(run: TrainedAnalysis) -> Findings:
    record, name = (run.rows or run).performance[run.leading], run.leading
    covered = percent(record["coverage"], record["coverage_error"])
    counted = "rows" if run.rows else "events"
    words = f"{name}_error, the radius that should hold 68% of the {counted}, holds {covered}."
    if run.rows:
        words += " In an event, rows count by these errors."
    return Findings(sentences=[words])


def _check_modelling(run: TrainedAnalysis) -> Findings:
    """Data and simulation may come from other directions, so their errors are compared."""
    rows, method = run.rows or run, (run.rows or run).methods[run.leading]
    if method.recorded_scores is None:
        return Findings()
    error = run.task.score_suffixes(run.events).index("_error")
    method = replace(
        method, scores=method.scores[:, error], recorded_scores=method.recorded_scores[:, error]
    )
    return check_modelling(replace(rows, methods={run.leading: method}, ranking=(run.leading,)))


def _check_angles(events: Dataset, texts: list[str], values: Array) -> None:
    outside = np.abs(values[:, 0] - np.pi / 2) > np.pi / 2 + _ROUNDING
    advice = f"{_IN_RADIANS} The zenith comes first, and is π/2 minus an altitude or declination."
    _refuse(events, outside, f"the zenith {texts[0]!r} is outside 0 to π", advice)
    _check_azimuth(events, texts[1], values[:, 1])


def _check_azimuth(events: Dataset, text: str, values: Array) -> None:
    _refuse(events, np.abs(values) > 2 * np.pi + _ROUNDING, f"{text!r} is beyond 2π", _IN_RADIANS)


def _refuse(events: Dataset, rows: Bool, fault: str, advice: str) -> None:
    if rows.any():
        first = rows.argmax()
        raise Error(
            f"target: {fault} in {rows.sum():,} rows, first at entry {events.entry[first]} of "
            f"{events.files[events.file[first]]}. {advice}"
        )
