"""The table of out-of-fold scores, `scores.parquet`."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.data.columns import GIVEN_TARGET, OBJECT_INDEX, OFFSET
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.groups import event_numbers, grouped_scores
from mvakit.analysis.task import Task
from mvakit.analysis.training.recipes import SCORE_COLUMNS, Recipe
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.events.source import split_range
from mvakit.expressions import quote
from mvakit.predictors.base import Predictor
from mvakit.runtime import memory


def score_suffixes(
    recipes: list[Recipe], others: Iterable[str], events: Dataset, task: Task
) -> dict[str, list[str]]:
    """For each method, what follows its name in each column of its scores."""
    of_task = task.score_suffixes(events)
    suffixes = {recipe.name: recipe.score_suffixes(of_task) for recipe in recipes}
    return suffixes | dict.fromkeys(others, of_task)


def check_column_names(
    suffixes: dict[str, list[str]], events: Dataset, settings: EventSettings
) -> None:
    stems = ["", "_event"] if settings.group else [""]
    names = [name + stem + s for name, own in suffixes.items() for stem in stems for s in own]
    for name, count in Counter(names).items():
        if count > 1 or name in (*events.spectators, *SCORE_COLUMNS, *settings.parameters):
            raise Error(
                f"scores.parquet would have two columns called {name!r}. Rename the method."
            )


def scores_table(
    events: Dataset,
    methods: dict[str, MethodResult],
    last_steps: dict[str, Predictor | None],
    suffixes: dict[str, list[str]],
    settings: EventSettings,
    task: Task,
) -> pa.Table:
    columns = _event_columns(events, settings, task)
    for name, method in methods.items():
        scores = method.all_scores.reshape(len(events), -1)
        if last_step := last_steps[name]:
            scores = last_step.score(scores)
        if OFFSET in events.columns:
            scores = scores + events.columns[OFFSET][:, None]
        columns |= {
            name + suffix: column for suffix, column in zip(suffixes[name], scores.T, strict=True)
        }
        if settings.group:
            # The mean of the rows' bounds would not be a calibrated interval, so it is left out.
            means = grouped_scores(events, scores, task.logarithmic, task.combination)
            means = means[event_numbers(events)]
            for suffix, column in zip(task.score_suffixes(events), means.T, strict=False):
                columns[f"{name}_event{suffix}"] = column
    return pa.table(columns)


def _named(codes: Array, names: tuple[str, ...]) -> pa.Array:
    """Each event's name. The text lies in NumPy's arrays, which can be on the disk."""
    offsets = memory.empty_like(codes, (len(codes) + 1,), np.int64)
    offsets[0] = 0
    np.cumsum(np.array([len(name.encode()) for name in names])[codes], out=offsets[1:])
    text = memory.empty_like(codes, (offsets[-1],), np.uint8)
    known = pa.array(names, pa.large_string())
    for start, stop in split_range(0, len(codes), 1 << 18):
        part = text[offsets[start] : offsets[stop]]
        part[:] = np.frombuffer(known.take(codes[start:stop]).buffers()[2], np.uint8, len(part))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.large_string(), len(codes), buffers)


def _event_columns(
    events: Dataset, settings: EventSettings, task: Task
) -> dict[str, Array | pa.Array]:
    answers = events.columns.get(GIVEN_TARGET, events.y)
    if answers.ndim > 1:
        labels = {
            f"label{s}": y for s, y in zip(task.score_suffixes(events), answers.T, strict=False)
        }
    else:
        labels = {"label": answers}
    columns = {
        "sample": _named(events.sample, events.samples),
        "file": _named(events.file, events.files),
        "entry": events.entry,
        "event_id": events.event_id,
        **labels,
        "weight": events.weight,
        "fold": events.fold,
    }
    if OBJECT_INDEX in events.columns:
        columns[f"{settings.rows}_index"] = events.columns[OBJECT_INDEX]
    for name in settings.parameters:
        columns[name] = events.matrix((quote(name),))[:, 0]
    if events.classes:
        columns["class"] = _named(events.y, events.classes)
    for name, values in events.spectators.items():
        columns[f"({name})" if name in SCORE_COLUMNS else name] = values
    return columns
