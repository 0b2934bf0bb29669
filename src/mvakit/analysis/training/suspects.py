"""The training events that an estimator finds suspicious, and where they are in the files."""

from dataclasses import replace
from typing import Protocol, TypedDict, runtime_checkable

from mvakit.analysis.data.columns import OBJECT_INDEX
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.training.pipeline import FittedPipeline
from mvakit.arrays import Int64
from mvakit.methods.data import TrainingSet
from mvakit.predictors.compose import chain
from mvakit.records.networks import SuspiciousEvent, SuspiciousEvents


@runtime_checkable
class FindsSuspects(Protocol):
    """What an estimator may offer beyond `Trainable`."""

    def _suspects(self, data: TrainingSet) -> dict[int, float]:
        """Rows of its training events, most suspicious first, with their relative influence."""


class SuspectRows(TypedDict):
    """A kept fit holds rows of the dataset, which stay right when a file is renamed."""

    rows: list[int]
    influence: list[float]
    among: int


def find_suspects(pipeline: FittedPipeline, data: TrainingSet, rows: Int64) -> SuspectRows | None:
    """`data` holds these `rows` of the dataset, as the pipeline was given them."""
    estimator = pipeline.estimator
    if not isinstance(estimator, FindsSuspects):
        return None
    x = chain(*pipeline.preprocessing).score(data.x) if pipeline.preprocessing else data.x
    with estimator._threads():
        found = estimator._suspects(replace(pipeline.estimator_inputs, x=x, y=data.y, w=data.w))
    return {
        "rows": rows[list(found)].tolist(),
        "influence": list(found.values()),
        "among": int((data.w != 0).sum()),
    }


def located_suspects(found: SuspectRows, events: Dataset) -> SuspiciousEvents:
    listed = []
    for row, influence in zip(found["rows"], found["influence"], strict=True):
        event: SuspiciousEvent = {
            "file": events.files[events.file[row]],
            "entry": int(events.entry[row]),
            "sample": events.samples[events.sample[row]],
            "weight": float(events.weight[row]),
            "influence": influence,
        }
        if events.classes:
            event["label"] = events.classes[events.y[row]]
        if OBJECT_INDEX in events.columns:
            event["object"] = int(events.columns[OBJECT_INDEX][row])
        listed.append(event)
    return {"events": listed, "among": found["among"]}
