"""What went into a run: the files, the samples, the features, and any leakage among them."""

from typing import NotRequired, TypedDict

from mvakit.records.common import NormalisedHistogram, Numbers

# Of a sample or a class. `yield` is a keyword, hence this syntax.
EventCounts = TypedDict(
    "EventCounts",
    {
        "name": str,
        "events": int,
        "negative": int,  # events with a negative weight
        "yield": float,
        "yield_error": float,
        "effective_size": float,
    },
)


class FeatureRecord(TypedDict):
    missing: float  # the share of the events
    separation: float
    edges: NotRequired[Numbers]  # only the most separating features have histograms
    shapes: NotRequired[dict[str, NormalisedHistogram]]  # by class


class Correlations(TypedDict):
    features: list[str]
    matrices: dict[str, Numbers]  # by class


class InputsRecord(TypedDict, total=False):
    samples: list[EventCounts]
    class_totals: list[EventCounts]
    features: dict[str, FeatureRecord]  # the scalar features
    arrays: dict[str, Numbers]  # the shapes of the others
    correlations: Correlations


class LeakageRecord(TypedDict):
    single_feature: dict[str, float]  # how well each feature alone predicts the answer
    repeated_share: float  # of the events that have an identical twin in another fold
    # of the events that have a near-copy in another fold, if noticeable
    near_copy_share: NotRequired[float]
    # one that joins rows across the folds, though it is not the event_id
    id_column: NotRequired[str | None]


class FileRecord(TypedDict):
    name: str
    sample: str
    entries: int
    selected: int


class ProvenanceRecord(TypedDict):
    time: str
    versions: dict[str, str]
    threads: int
    files: list[FileRecord]
    analysis: str  # the text of analysis.yaml
