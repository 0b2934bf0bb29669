"""What every stage works with, and what it adds to the results of a run."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvakit.model.contents import StoredCuts
from mvakit.records.method import MethodRecord
from mvakit.records.run import RunRecord, WarningRecord
from mvakit.runtime.executor import Executor
from mvakit.runtime.progress import Progress
from mvakit.runtime.steps import Steps


@dataclass(frozen=True)
class Workplace:
    """No result depends on any of this."""

    executor: Executor
    progress: Progress
    steps: Steps  # those that an earlier run has done


@dataclass
class Findings:
    """Records for `results.json`, sentences, and further files for the run folder."""

    results: RunRecord = field(default_factory=lambda: RunRecord())  # top-level keys
    methods: dict[str, MethodRecord] = field(default_factory=dict)  # keys of each method
    sentences: list[str] = field(default_factory=list)  # for the verdict
    notes: list[str] = field(default_factory=list)  # on how the input was read
    warnings: list[WarningRecord] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # by their name in the run folder
    cuts: dict[str, StoredCuts] = field(default_factory=dict)  # to be saved in a method's model
    damaged_files: list[str] = field(default_factory=list)  # the error of each that was skipped
    opening: list[str] = field(default_factory=list)  # the result, which comes before `sentences`
    ranking: tuple[str, ...] = ()  # the methods from best to worst, if a fit has ranked them

    def note(self, sentence: str) -> None:
        self.notes.append(sentence)

    def warn(self, code: str, message: str) -> None:
        self.warnings.append({"code": code, "message": message})

    def add(self, other: "Findings") -> None:
        self.results |= other.results
        for name, record in other.methods.items():
            self.methods.setdefault(name, {}).update(record)
        self.opening += other.opening
        self.sentences += other.sentences
        self.notes += other.notes
        self.warnings += other.warnings
        self.damaged_files += other.damaged_files
        self.cuts |= other.cuts
        self.files |= other.files


def as_json(value: Any) -> Any:
    """A copy with lists for arrays and tuples, and None for numbers that are not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else type(value).__name__
