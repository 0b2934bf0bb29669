"""What a task declares, and what it is given. Each task is `task.py` in a folder beside this."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import TrainingSettings
from mvakit.analysis.config.systematics import Systematic
from mvakit.analysis.config.values import Settings
from mvakit.analysis.data.blind_region import BlindRegion, VisibleRegion
from mvakit.analysis.data.columns import Columns
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.data.groups import grouped, grouped_scores
from mvakit.analysis.data.learning import Learning
from mvakit.analysis.data.points import Points
from mvakit.analysis.data.sources import OpenSample, keys_by_name
from mvakit.analysis.findings import Findings, Workplace
from mvakit.analysis.training.recipes import Recipe
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Float64
from mvakit.errors import Error
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor
from mvakit.records.method import MethodRecord
from mvakit.stats.inputs import Scored
from mvakit.stats.metrics import Metric

Check = Callable[["TrainedAnalysis"], Findings]
_MOST_KEPT_SCORES = 30_000_000  # of all methods and variations; above it, one method keeps its own


@dataclass(frozen=True)
class PlannedAnalysis:
    """The events are read and the methods known, but nothing is trained yet."""

    task: "Task"
    events: Dataset
    methods: list[str]
    recipes: list[Recipe]  # of all but the blends
    systematics: dict[str, Systematic]
    parameters: tuple[str, ...]
    sample_keys: dict[str, SampleSettings]  # of the samples of `events`, by name
    apart: Dataset | None = None  # the simulated events that only a fit sees


class Component(Settings):
    """A group of keys with its own work, such as `cut`. The task that has it calls these."""

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        """Refuse what does not suit it, before any file is opened, and fill in what follows."""

    def columns(self, sample: SampleSettings) -> Columns:
        """What it needs of each event of this sample."""
        return {}

    def visible_regions(self, sample: SampleSettings) -> list[VisibleRegion]:
        """Where this sample's recorded events stay visible while the rest is blind.

        A simulated sample is asked too, and its events there do not have `Dataset.blinded`.
        """
        return []

    def input_files(self) -> list[str]:
        """The paths that it reads besides the samples'. A run protects and watches them."""
        return []

    def check_files(self, samples: list[OpenSample], events: EventSettings, base: Path) -> None:
        """The files are open, but no event is read."""

    def check_planned(self, planned: PlannedAnalysis) -> None:
        """Refuse what does not suit it, before any training."""


class Task(Learning, Component):
    """A kind of analysis. Its fields are its own top-level keys, which other tasks refuse."""

    works_with: ClassVar[frozenset[str]] = frozenset()  # see `config/combinations.py`
    samples_add_up: ClassVar[bool] = True  # whether plots may stack them, as a prediction of data

    # The analysis file

    def is_implied_by(self, events: EventSettings) -> bool:
        """Whether the keys mean this task, even though they name none."""
        return False

    def declarations(self) -> dict[str, frozenset[str]]:
        """The keys that it works with. Some of its own keys' values may narrow them further."""
        return {f"the task {self.name}": self.works_with.union(type(self).model_fields)}

    @property
    def components(self) -> dict[str, Component]:
        return {key: value for key, value in self if isinstance(value, Component)}

    def without_components(self) -> Self:
        """As training and the checks get it. A check gets a component only as an argument."""
        return type(self).model_construct(**{k: v for k, v in self if k not in self.components})

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        if not (events.simulated or self.learns_from_data):
            raise Error("Every sample is data or unlabelled, which leaves none to train on.")
        for component in self.components.values():
            component.check_settings(events, training)
        labelled = [sample.has_label for sample in events.simulated if not self.targets]
        if (self.needs_classes or any(labelled)) and not all(labelled):
            raise Error(
                "Each sample needs label: NAME or label_from: COLUMN (--label), or data: true if "
                "it is recorded data."
            )

    def columns(self, sample: SampleSettings) -> Columns:
        return {c: t for one in self.components.values() for c, t in one.columns(sample).items()}

    def visible_regions(self, sample: SampleSettings) -> list[VisibleRegion]:
        return [r for one in self.components.values() for r in one.visible_regions(sample)]

    def input_files(self) -> list[str]:
        return [path for component in self.components.values() for path in component.input_files()]

    # Before training

    def check_files(self, samples: list[OpenSample], events: EventSettings, base: Path) -> None:
        for component in self.components.values():
            component.check_files(samples, events, base)

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuse a method that does not suit this task, before the events are read."""

    def check_planned(self, planned: PlannedAnalysis) -> None:
        for component in self.components.values():
            component.check_planned(planned)

    def signal_class(self, events: Dataset) -> int | None:
        """The class that is searched for, if there is one."""
        return 1 if self.has_signal(events) else None

    # Evaluation and output

    @abstractmethod
    def checks(self) -> list[Check]:
        """In the order in which the verdict states them.

        Each is a function, a `partial` of one, or a method of a component. A check reads nothing
        but its arguments, so `--resume` can tell from them whether it must run again.
        """

    def checks_without_methods(self) -> list[Check]:
        """For a task that works with `methods: []`."""
        return []

    def evaluate(self, run: "TrainedAnalysis") -> Findings:
        findings, nominal = Findings(), run.without_variations()
        checks = self.checks() if run.methods else self.checks_without_methods()
        run = replace(run, ranking=nominal.ranked)
        for done, check in enumerate(checks, 1):
            findings.add((run if isinstance(check, WithVariations) else nominal).result_of(check))
            run.work.progress.step("Checking", done, len(checks))
        return findings

    def score_map(self, events: Dataset, method: MethodResult) -> Predictor | None:
        """The last step of a saved model, if users get other scores than the checks see.

        Its results are values, not probabilities. `events` are the test events.
        """
        return None

    def saved_model(self, model: Model, events: Dataset, samples: list[OpenSample]) -> Model:
        """The model as users get it, with whatever needs the simulated `events` of all folds."""
        return model

    @abstractmethod
    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        """How well a method does on the test events."""

    @abstractmethod
    def merit(self, performance: MethodRecord) -> float:
        """The method for which this is highest is the best. Of equals, the first is taken."""

    @abstractmethod
    def title(self, events: Dataset) -> str:
        """The heading of the report."""

    @abstractmethod
    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        """The first sentence of the verdict."""


@dataclass(frozen=True)
class WithVariations:
    """A check that sees the systematics. The others need not run again when those change."""

    check: Check

    def __call__(self, run: "TrainedAnalysis") -> Findings:
        return self.check(run)


@dataclass(frozen=True)
class TrainedAnalysis:
    """What every check is given."""

    task: Task  # without its components
    plan: FoldPlan
    events: Dataset  # the test events, to which each method's `scores` belong
    all_events: Dataset  # the simulated events, also those that have no out-of-fold score
    recorded: Dataset | None  # the visible ones: compare them with `~events.blinded`
    unlabelled: Dataset | None  # score them with `scores_on`
    methods: dict[str, MethodResult]
    samples: list[OpenSample]  # their keys, and their files for columns that were not read
    blind_region: BlindRegion
    signal: int | None  # the class that is searched for, also among several
    chosen_bins: dict[str, list[float]]  # of the named columns that have some
    parameters: tuple[str, ...]
    parameter_points: Points | None  # None once the run is that of one point
    systematics: dict[str, Systematic]
    variations: dict[str, Dataset]  # of `events`, such as "jesUp"
    work: Workplace = field(compare=False)
    rows: "TrainedAnalysis | None" = None  # under `group`: the same before rows were combined
    apart: "TrainedAnalysis | None" = None  # the same for the events that only a fit sees
    ranking: tuple[str, ...] = ()  # the methods from best to worst, if that is settled

    @property
    def seed(self) -> int:
        return self.plan.rule.seed

    @property
    def simulated(self) -> list[SampleSettings]:
        return [sample.keys for sample in self.samples if sample.keys.is_simulated]

    @property
    def sample_keys(self) -> dict[str, SampleSettings]:
        return keys_by_name(self.samples, self.events)

    @property
    def metric(self) -> Metric:
        return self.task.metric(self.events)

    @property
    def has_signal(self) -> bool:
        return self.task.has_signal(self.events)

    @cached_property
    def performance(self) -> dict[str, MethodRecord]:
        measure = self.task.performance
        return {n: self.work.steps.result(measure, self.events, m) for n, m in self.methods.items()}

    @cached_property
    def ranked(self) -> tuple[str, ...]:
        """The methods from best to worst."""
        return self.ranking or tuple(
            sorted(self.methods, key=lambda name: -self.task.merit(self.performance[name]))
        )

    @property
    def best(self) -> str | None:
        """The best method that has a model file."""
        return next((n for n in self.ranked if n and self.methods[n].deployable), None)

    @property
    def leading(self) -> str:
        """The method that the report is about. It is empty if there is none."""
        return self.best or next(iter(self.ranked), "")

    def result_of(self, check: Check) -> Findings:
        """Run a check, unless an earlier run has done so on the same inputs."""
        return self.work.steps.result(check, self)

    def against_background(self, method: str) -> Scored:
        return Scored(self.events.y == 1, self.methods[method].scores, self.events.weight)

    def scores_on(self, method: str, events: Dataset) -> Float64:
        """Scores of other events, such as varied ones, each from the model of its nominal fold."""
        result = self.methods[method]
        if events.x is self.events.x:
            return result.scores
        if kept := events.kept_scores.get(method):
            model, scores = kept
            if model is result.model:
                return scores
        scores = result.scores_on(events, self.work.steps)
        if scores.size * len(self.methods) * len(self.variations) > _MOST_KEPT_SCORES:
            events.kept_scores.clear()
        events.kept_scores[method] = result.model, scores
        return scores

    @property
    def points(self) -> Mapping[str, "TrainedAnalysis"]:
        """With `parameters`: each point's signal against all background, scored at that point."""
        return _AtPoints(self, self.parameter_points) if self.parameter_points else {}

    def without_variations(self) -> "TrainedAnalysis":
        rows = self.rows and self.rows.without_variations()
        return replace(self, systematics={}, variations={}, rows=rows, apart=None)

    def on_other_events(
        self, events: Dataset, recorded: Dataset | None, variations: dict[str, Dataset]
    ) -> "TrainedAnalysis":
        """The same models, with their scores of these."""
        methods = {}
        for name, result in self.methods.items():
            scores = result.scores_on(events, self.work.steps)
            recorded_scores = None if recorded is None else result.scores_on(recorded)
            methods[name] = replace(
                result, all_scores=scores, scores=scores, recorded_scores=recorded_scores
            )
        return replace(
            self,
            events=events,
            all_events=events,
            recorded=recorded,
            methods=methods,
            variations=variations,
            ranking=(),
        )

    def in_groups(self) -> "TrainedAnalysis":
        """With the rows of each event combined. `all_events` keeps the rows that models take."""
        methods = {}
        for name, method in self.methods.items():
            recorded = method.recorded_scores
            if self.recorded is not None and recorded is not None:
                recorded = grouped_scores(self.recorded, recorded)
            scores = grouped_scores(self.events, method.scores)
            methods[name] = replace(method, scores=scores, recorded_scores=recorded)
        return replace(
            self,
            events=grouped(self.events),
            recorded=None if self.recorded is None else grouped(self.recorded),
            unlabelled=None if self.unlabelled is None else grouped(self.unlabelled),
            methods=methods,
            variations={name: grouped(rows) for name, rows in self.variations.items()},
            rows=self,
        )


class _AtPoints(Mapping[str, TrainedAnalysis]):
    """Each point is scored when it is asked for, so that only one needs to be in memory."""

    def __init__(self, run: TrainedAnalysis, points: Points) -> None:
        self._run, self._points = run, points
        self._numbers = {name: number for number, name in enumerate(points.names)}

    def __getitem__(self, name: str) -> TrainedAnalysis:
        run, points, number = self._run, self._points, self._numbers[name]

        def at_point(events: Dataset) -> Dataset:
            return points.placed(events.take(points.rows_at(events, number)), number)

        events = at_point(run.events)
        recorded = None if run.recorded is None else at_point(run.recorded)
        variations = {}
        for variation, varied in run.variations.items():
            variations[variation] = at_point(varied)
            if varied.x is run.events.x:  # only the weights differ
                variations[variation] = replace(variations[variation], x=events.x)
        at_this = run.on_other_events(events, recorded, variations)
        return replace(at_this, parameter_points=None, apart=run.apart and run.apart.points[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)
