"""What training has produced, as the figures and checks of a run see it."""

from dataclasses import dataclass, field
from typing import Any

from mvakit.analysis.dataset import Dataset
from mvakit.analysis.settings import Analysis
from mvakit.arrays import Bool, Float64
from mvakit.model.model import ScoreKind


@dataclass(frozen=True)
class MethodOutcome:
    scores: Float64  # out of fold: one an event, or events by classes where there are more than two
    score_kind: ScoreKind
    features: tuple[str, ...]  # those that it trained on
    deployable: bool  # false for a user's own estimator, which has no model file
    training_seconds: float
    scoring_microseconds: float  # for one event
    decorrelated_in: str | None = None
    recorded_scores: Float64 | None = None


@dataclass(frozen=True)
class Outcome:
    settings: Analysis
    # Only events that have out-of-fold scores and a weight. With `split`, these are the test
    # events, weighted up so that each class has its full yield.
    events: Dataset
    methods: dict[str, MethodOutcome]
    best: str | None  # None if no method is deployable
    # Samples with `data: true`, whole. Nothing else in a run shows or counts them.
    recorded: Dataset | None = None
    blinded: Bool | None = None  # where `blind: EXPR` holds among them, if that was given
    blinded_simulation: Bool | None = None  # and among `events`
    whole: Dataset | None = None  # with `split`: all simulated events, fold 1 being the test

    @property
    def leading(self) -> str:
        """The method that the report is about."""
        return self.best or next(iter(self.methods))


@dataclass
class Findings:
    """Something to add to a run: figures for `results.json`, words, and further files."""

    results: dict[str, Any] = field(default_factory=dict)  # top-level keys; arrays are welcome
    methods: dict[str, dict[str, Any]] = field(default_factory=dict)  # keys of each method
    sentences: list[str] = field(default_factory=list)  # for the verdict
    notes: list[str] = field(default_factory=list)  # on how the input was read
    warnings: list[dict[str, str]] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # by their name in the run folder

    def note(self, sentence: str) -> None:
        self.notes.append(sentence)

    def warn(self, code: str, message: str) -> None:
        self.warnings.append({"code": code, "message": message})

    def add(self, other: "Findings") -> None:
        self.results |= other.results
        for name, figures in other.methods.items():
            self.methods.setdefault(name, {}).update(figures)
        self.sentences += other.sentences
        self.notes += other.notes
        self.warnings += other.warnings
        self.files |= other.files
