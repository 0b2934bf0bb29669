"""The whole of `results.json`."""

from typing import TypedDict

from mvakit.records.classification import ReliabilityCurve
from mvakit.records.cut import CutRecord
from mvakit.records.cutflow import Cutflow
from mvakit.records.fit import FitRecord, PointRecord
from mvakit.records.forecast import ForecastRecord
from mvakit.records.generation import GenerationRecord
from mvakit.records.histograms import ScoreHistograms
from mvakit.records.inputs import InputsRecord, LeakageRecord, ProvenanceRecord
from mvakit.records.method import MethodRecord
from mvakit.records.mismodelling import MismodellingRecord
from mvakit.records.plots import PlotsRecord
from mvakit.records.precision import Gain
from mvakit.records.reweighting import ReweightingRecord
from mvakit.records.sculpting import SculptingRecord
from mvakit.records.studies import SimulationAdvice, StudiesRecord
from mvakit.records.training import ComparisonRecord

# Of the run folder. A run without a fit still has format 1, which earlier versions can draw.
FORMAT = 2


class WarningRecord(TypedDict):
    code: str
    message: str


class RunRecord(InputsRecord, PlotsRecord, total=False):
    """Each stage of a run fills in some keys, so none is required by the type."""

    # A finished run has all of these, and those of `InputsRecord`.
    format: int
    task: str
    title: str
    subtitle: str
    best: str | None  # the best method that has a model file
    leading: str  # the method that the report is about: `best`, or else the best of all, or ""
    verdict: list[str]
    warnings: list[WarningRecord]
    notes: list[str]  # on how the input was read
    damaged_files: list[str]  # only if some were skipped
    classes: list[str]  # of two, the second is the signal
    # The expression, or several, that a regression estimates, or the keys of a direction.
    target: str | list[str] | dict[str, str | list[str]] | None
    methods: dict[str, MethodRecord]
    provenance: ProvenanceRecord

    # These are present where their check applies.
    comparison: ComparisonRecord
    leakage: LeakageRecord
    cut: CutRecord
    sculpting: dict[str, dict[str, SculptingRecord]]  # by spectator, then by method
    signal_sculpting: dict[str, dict[str, SculptingRecord]]
    mismodelling: MismodellingRecord
    reliability: dict[str, ReliabilityCurve]  # by method
    histograms: dict[str, ScoreHistograms]  # by method
    cutflow: Cutflow
    gain: Gain
    fit: FitRecord
    points: dict[str, PointRecord]  # by names such as mX_450
    forecast: ForecastRecord
    generation: GenerationRecord
    reweighting: ReweightingRecord
    what_to_simulate: SimulationAdvice
    studies: StudiesRecord
