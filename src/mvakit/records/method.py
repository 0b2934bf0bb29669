"""What a run records about one method."""

from mvakit.records.classification import CertaintyRecord, ClassificationMetrics
from mvakit.records.common import Numbers
from mvakit.records.cut import CutSummary
from mvakit.records.details import Details
from mvakit.records.direction import DirectionMetrics
from mvakit.records.forecast import ForecastMetrics
from mvakit.records.generation import GenerationMetrics
from mvakit.records.precision import ErrorParts
from mvakit.records.regression import RegressionMetrics
from mvakit.records.reweighting import ReweightingMetrics
from mvakit.records.sensitivity import ResponseRecord, SensitivityRecord
from mvakit.records.training import (
    ConstructionRecord,
    OvertrainingRecord,
    PermutationImportance,
    SelectionRecord,
    TuningRecord,
    UnlabelledTrial,
)
from mvakit.records.unfolding import UnfoldingMetrics
from mvakit.records.unsupervised import AnomalyMetrics, ClusteringMetrics


class MethodRecord(
    ClassificationMetrics,
    RegressionMetrics,
    DirectionMetrics,
    AnomalyMetrics,
    ClusteringMetrics,
    ForecastMetrics,
    GenerationMetrics,
    ReweightingMetrics,
    UnfoldingMetrics,
    total=False,
):
    """Each stage of a run fills in some keys. Only the metrics of the run's task are present."""

    # Every method of a finished run has these.
    method: str  # its type, such as "bdt" or "blend"
    score_kind: str
    features: list[str]  # those that it trained on
    columns: list[str]  # those that the estimator saw, after selection and transformations
    deployable: bool  # whether it has a model file
    training_seconds: float  # for all folds
    scoring_microseconds: float  # for one event
    details: Details  # of the first fold's model

    # All but a blend have these.
    negative_weights: str
    transform: list[str]

    precision: float | None  # the error of μ that its fit expects; None if there is none
    error_parts: ErrorParts
    blend: dict[str, Numbers]  # each member's weight in each fold
    builds_on: dict[str, Numbers]  # of `optimal`, likewise; its own network has the rest
    tuning: list[TuningRecord]  # one for each fold
    selection: SelectionRecord
    unlabelled: list[list[UnlabelledTrial]]  # for each fold: pretraining, then self-training
    constructed: list[str]  # the first fold's new features, as expressions
    construction: ConstructionRecord
    overtraining: OvertrainingRecord
    permutation: PermutationImportance | None  # None if there are too many features
    cut: CutSummary | None  # None if there are too few events
    sensitivity: SensitivityRecord
    instrument_response: ResponseRecord
    certainty: CertaintyRecord
    rows: "MethodRecord"  # under `group`: the metrics for single rows
    start: "MethodRecord"  # the metrics of the first estimate that it corrects
    targets: dict[str, "MethodRecord"]  # with several: each one's metrics and checks
