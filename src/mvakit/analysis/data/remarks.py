"""What the user should know about the events before training starts."""

import numpy as np

from mvakit.analysis.config.events import SampleSettings
from mvakit.analysis.data.columns import TRAIN_WEIGHT
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.data.folds import FoldPlan, describe_folds
from mvakit.analysis.findings import Findings
from mvakit.errors import Error, listing, located
from mvakit.methods.data import check_totals
from mvakit.report.wording import percent
from mvakit.stats.weighted import count_distinct

# Training is starved if this share of a class's events carries less than that share of its weight.
_STARVED_EVENTS, _STARVED_WEIGHT = 0.5, 0.01
_LARGEST_TARGET = 1e70  # the error of the RMSE takes its fourth power


def check_magnitudes(events: Dataset) -> None:
    check_totals(events.y, events.weight, events.classes)
    if TRAIN_WEIGHT in events.columns:
        with located("train_weight"):
            check_totals(events.y, events.training_weight, events.classes)
    if not 1e-60 < (largest := np.abs(events.weight).max()) < 1e60:
        raise Error(f"The largest weight is {largest:g}, too extreme for yields. Rescale them.")
    if (largest := np.abs(events.y).max()) > _LARGEST_TARGET:
        raise Error(
            f"The target reaches {largest:g}, which is too large to square. Divide it by a "
            "constant, or set target_transform: log."
        )


def remark_on_training(
    events: Dataset, plan: FoldPlan, samples: list[SampleSettings], findings: Findings
) -> None:
    findings.note(describe_folds(plan))
    weighted = events.weight != 0
    if constant := [name for name, x in events.scalars().items() if _is_constant(x[weighted])]:
        findings.warn(
            "constant_features", f"{listing(constant)}: the same in every event, and of no use."
        )
    _remark_on_training_weights(events, samples, findings)


def remark_on_events(events: Dataset, plan: FoldPlan, findings: Findings) -> None:
    weighted = events.weight != 0
    if plan.has_copies and events.cluster is not None and not (plan.grouped or plan.blocks):
        different, rows = count_distinct(events.cluster[weighted]), np.count_nonzero(weighted)
        findings.note(
            f"Some rows are copies, which share a fold and count as one event in every error. Only "
            f"{different:,} of the {rows:,} are different events."
        )
    if damaged := findings.damaged_files:
        findings.results["damaged_files"] = damaged
        findings.warn(
            "damaged_files",
            f"{len(damaged)} damaged file(s) were skipped. A sample keeps its yield only if it is "
            "scaled to a total, or by the generator weights of the files that were read. "
            + " ".join(damaged[:20]),
        )


def _is_constant(values: np.ndarray) -> bool:
    return bool((values == values[0]).all() or np.isnan(values).all())


def _remark_on_training_weights(
    events: Dataset, samples: list[SampleSettings], findings: Findings
) -> None:
    has_own = np.array([bool(sample.train_weight) for sample in samples])[events.sample]
    groups = {f"the class {name!r}": events.y == k for k, name in enumerate(events.classes)}
    for subject, rows in (groups or {"the sample": np.ones(len(events), bool)}).items():
        sizes = np.abs(events.training_weight[rows])
        if has_own[rows].any():
            if not has_own[rows].all():
                share = percent(sizes[has_own[rows]].sum() / sizes.sum())
                findings.note(
                    f"Only some samples of {subject} have a train_weight, which is not scaled to "
                    f"any yield. They carry {share} of its weight in training."
                )
            continue
        sizes = np.sort(sizes[sizes > 0])
        lightest = np.searchsorted(np.cumsum(sizes), _STARVED_WEIGHT * sizes.sum()) / len(sizes)
        if lightest >= _STARVED_EVENTS:
            findings.warn(
                "starved_training",
                f"{percent(lightest)} of the events of {subject} together carry only "
                f"{percent(_STARVED_WEIGHT)} of its weight, so methods learn little from them. If "
                "they matter, as at high energy, give the samples a flatter train_weight, such as "
                "1. Yields keep the physical weight.",
            )


def remark_on_systematics(events: AnalysisEvents, findings: Findings) -> None:
    """No method has learned what to do where a feature is missing only in a variation."""
    nominal = events.simulated.scalars() if events.variations else {}
    complete = [name for name, values in nominal.items() if not np.isnan(values).any()]
    for variation, varied in events.variations.items():
        if varied.x is events.simulated.x:
            continue
        scalars = varied.scalars()
        if lost := [name for name in complete if np.isnan(scalars[name]).any()]:
            share = np.any([np.isnan(scalars[name]) for name in lost], axis=0).mean()
            findings.warn(
                "systematics",
                f"In the variation {variation}, {percent(share)} of the events lack "
                f"{listing(lost)}, which no nominal event does. Their scores mean little.",
            )
