"""Finding the tasks, and sharing the keys of an analysis file among their owners."""

import os
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, create_model

from mvakit import analysis
from mvakit.analysis.config.analysis_file import read_keys, validated, with_overrides
from mvakit.analysis.config.columns import split_named
from mvakit.analysis.config.combinations import check_combinations, given_forms, given_keys
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.config.methods import TrainingKeys, TrainingSettings
from mvakit.analysis.config.plots import Plots, PlotSettings
from mvakit.analysis.config.values import Settings
from mvakit.analysis.task import Task
from mvakit.errors import check_choice

Group = TypeVar("Group", bound=BaseModel)


class RunSettings(Settings):
    task: str | None = None
    """The [kind of analysis](../concepts/analysis-file.md#tasks), if no other key implies it.
    The default is `classification`."""
    plots: Plots = None
    """The experiment's [style and label](../concepts/plots.md), and the formats of the plots."""


@dataclass(frozen=True)
class Analysis:
    """Only `run.py` sees this whole. Each stage and check gets its own part."""

    events: EventSettings
    training: TrainingSettings
    task: Task
    plots: PlotSettings | None


def find_tasks() -> dict[str, type[Task]]:
    """A folder with a `task.py` holds the task of the folder's name."""
    tasks = {}
    for folder in pkgutil.iter_modules(analysis.__path__):
        if Path(getattr(folder.module_finder, "path", ""), folder.name, "task.py").exists():
            for item in vars(import_module(f"{analysis.__name__}.{folder.name}.task")).values():
                if isinstance(item, type) and vars(item).get("name") == folder.name:
                    tasks[folder.name] = item
    return tasks


@cache
def all_keys(*tasks: type[Task]) -> Any:
    """One group of every top-level key. Tasks that share a key give it the same type."""
    of_tasks: Any = {k: (f.annotation, f) for task in tasks for k, f in task.model_fields.items()}
    bases = TrainingKeys, EventSettings, RunSettings
    return create_model("Analysis", __base__=bases, **of_tasks)


def read_analysis(
    source: str | os.PathLike[str] | Mapping[str, object], overrides: Mapping[str, object]
) -> Analysis:
    """The checked keys of a file or dict. `overrides` sets keys of every sample."""
    given = dict(source) if isinstance(source, Mapping) else read_keys(Path(source))
    tasks = find_tasks()
    keys = validated(with_overrides(given, overrides), all_keys(*tasks.values()))
    events, training = _part(keys, EventSettings), _part(keys, TrainingSettings)
    for method in training.given.values():
        if method.features:
            method.features = split_named(method.features, events.define)
    implied = [name for name, task in tasks.items() if _part(keys, task).is_implied_by(events)]
    name = keys.task or next(iter(implied), "classification")
    check_choice("task", name, tasks)
    # The keys may mean a special case of the task that they name.
    name = next((other for other in implied if issubclass(tasks[other], tasks[name])), name)
    task = _part(keys, tasks[name])
    used = given_keys(keys, *training.given.values()) + given_forms(events, training)
    of_all = {name: other.works_with.union(other.model_fields) for name, other in tasks.items()}
    check_combinations(used, task.declarations(), type(task).model_fields, of_all)
    task.check_settings(events, training)
    return Analysis(events, training, task, keys.plots)


def _part(keys: BaseModel, group: type[Group]) -> Group:
    return group.model_construct(**{key: getattr(keys, key) for key in group.model_fields})
