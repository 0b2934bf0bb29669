"""What reading and training ask of a task. `analysis/task.py` adds what the later stages ask."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import MethodSettings
from mvakit.analysis.config.values import Options, Settings
from mvakit.analysis.data.blind_region import VisibleRegion
from mvakit.analysis.data.columns import Columns
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.data.sources import OpenSample
from mvakit.analysis.data.time_blocks import TimeBlocks, plan_blocks
from mvakit.analysis.findings import Findings
from mvakit.arrays import Array, Bool, Float64
from mvakit.methods.table import EstimatorType
from mvakit.model.grouping import Combination
from mvakit.model.model import ScoreKind
from mvakit.stats.metrics import Metric, balanced, has_all_classes, metric_for


class Learning(Settings):
    """What is learned, and from which events. The defaults suit a task without labels to learn.

    It holds no events, so it travels to Dask's workers at no cost.
    """

    name: ClassVar[str]  # the value of the key `task`
    estimator_type: ClassVar[EstimatorType]
    default_methods: ClassVar[tuple[str, ...]]
    supervised: ClassVar[bool] = False  # whether methods learn `Dataset.y`
    needs_classes: ClassVar[bool] = False  # whether it cannot do without two or more
    measures_signal: ClassVar[bool] = False  # whether the method `optimal` suits it
    learns_from_data: ClassVar[bool] = False  # whether `data: true` stands in for simulation
    targets_may_be_missing: ClassVar[bool] = False  # if so, `has_answer` must tell such events
    # Its keys that no fit depends on. A change to any other makes `--resume` train again.
    keys_after_training: ClassVar[frozenset[str]] = frozenset()

    # Events

    @property
    def targets(self) -> list[str]:
        """The expressions that fill `Dataset.y`, if labels do not."""
        return []

    @property
    def conditions(self) -> list[str]:
        """The expressions that every method takes after the features."""
        return []

    @property
    def logarithmic(self) -> bool:
        """Whether methods learn logarithms, as which scores are then averaged under `group`."""
        return False

    @property
    def combination(self) -> Combination:
        """How the scores of an event's rows become the event's, under `group`."""
        return "mean"

    @property
    def carried(self) -> tuple[str, ...]:
        """Those of its spectators that every model takes after its features."""
        return ()

    def columns(self, sample: SampleSettings) -> Columns:
        """What it needs of each event of this sample, besides the features and the targets."""
        return {}

    def visible_regions(self, sample: SampleSettings) -> list[VisibleRegion]:
        """Where this sample's recorded events stay visible while the rest is blind."""
        return []

    def may_be_recorded(self, sample: SampleSettings) -> bool:
        """Whether `blind: EXPR` applies to this sample, in an analysis without `data: true`."""
        return not (sample.has_label or self.targets)

    def check_files(self, samples: list[OpenSample], events: EventSettings, base: Path) -> None:
        """The files are open, but no event is read. Paths in its own keys start from `base`."""

    def examples(self, rows: Dataset, settings: EventSettings, findings: Findings) -> Dataset:
        """What is shared among the folds, if not the rows as they were read."""
        return rows

    def prepare(self, events: Dataset) -> Dataset:
        """The simulated events as training and the checks see them."""
        return events

    def time_blocks(self, events: Dataset, settings: EventSettings) -> TimeBlocks:
        """The folds under the key `time`."""
        return plan_blocks(events, settings, self.supervised)

    def give_aways(self, events: AnalysisEvents) -> dict[str, str]:
        """Features that leak in a way of this task's own, each with words such as "is the id"."""
        return {}

    @property
    def signal_among_several(self) -> str | None:
        """The label of the signal, where a key of the task names one of several classes."""
        return None

    def needs_signal(self, n_labels: int) -> bool:
        """Whether one of this many labels must be the signal, and the others background."""
        return False

    def has_signal(self, events: Dataset) -> bool:
        """Whether a higher score means signal rather than background, so that one can cut on it."""
        return len(events.classes) == 2 and self.needs_signal(2)

    def learned_classes(self, events: Dataset) -> tuple[str, ...]:
        """The classes that methods learn to tell apart. Other labels only serve to judge them."""
        return events.classes if self.supervised else ()

    # Training

    def split_method(self, given: MethodSettings) -> tuple[MethodSettings, Options]:
        """The keys of what is trained, and those of what the task then does with its scores."""
        return given, {}

    def has_answer(self, events: Dataset) -> Bool:
        """The events on which methods can be judged."""
        return events.weight != 0

    def trains_on(self, events: Dataset) -> Bool:
        """The events that methods may learn from."""
        return events.training_weight != 0

    def training_targets(self, y: Array) -> Array:
        return y if self.supervised else np.zeros(len(y))

    def training_weights(self, y: Array, weight: Float64, n_classes: int) -> Float64:
        """Equal class totals. Where a class has no weight, training will name it and stop."""
        return (
            balanced(y, weight) if n_classes and has_all_classes(y, weight, n_classes) else weight
        )

    def can_decorrelate(self, events: Dataset) -> bool:
        """Whether the score is one that is cut on, with a background to keep flat."""
        return self.has_signal(events)

    def metric(self, events: Dataset) -> Metric:
        """What tuning, studies and comparisons judge by, where there are labels or a target."""
        return metric_for(len(events.classes))

    def score_kind(self, of_method: ScoreKind) -> ScoreKind:
        """What a method's score means in this task."""
        return of_method

    def score_suffixes(self, events: Dataset) -> list[str]:
        """What follows a method's name in each column of its scores."""
        classes = self.learned_classes(events)
        return [f"_{name}" for name in classes] if len(classes) > 2 else [""]

    def score_columns(self, method: str, events: Dataset) -> list[str]:
        return [method + suffix for suffix in self.score_suffixes(events)]
