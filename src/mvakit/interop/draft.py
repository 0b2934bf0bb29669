"""An export before it is published, and its comparison with the model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mvakit.arrays import Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.interop.probes import edge_events, edge_ids
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor


class NoRunner(Exception):
    """What is needed to run an export is absent. The message says what."""


@dataclass(frozen=True)
class Draft:
    files: dict[Path, bytes]
    notes: list[str]
    runner: str
    run: Callable[[Float32, Int64], Float64]  # from raw inputs and event ids, to the model's scale
    tolerance: float  # a share of the score, of a typical score or of 1, whichever is largest
    takes_ids: bool
    admissible: Callable[[Float32], Float32] = np.asarray  # probes that the format can express


def takes_ids(model: Model) -> bool:
    return len(model.predictors) > 1 and model.fold_rule.source != "hash"


def id_in_words(model: Model) -> str:
    rule = model.fold_rule
    return "the entry number within the file" if rule.source == "entry" else repr(rule.expression)


def unsupported(part: Predictor, target: str) -> Error:
    advice = "Export it to .onnx." if part.kind == "onnx" else "Score it with `mvakit apply`."
    return Error(f"The model has a part of the kind {part.kind!r}, which {target} lacks. {advice}")


def compare(model: Model, draft: Draft) -> str:
    """A sentence on how closely the export follows the model, or an `Error` if it does not."""
    raw = draft.admissible(edge_events(model))
    ids = edge_ids(len(raw))
    try:
        found = draft.run(raw, ids).reshape(len(raw), model.n_outputs)
    except NoRunner as reason:
        return f"Could not check the export: {reason}."
    x = model.inputs.accept(raw)
    expected = model.score_matrix(x, ids if draft.takes_ids else model.event_ids(x, None))
    typical = np.median(abs(np.nan_to_num(expected, posinf=0, neginf=0)), axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        gap = abs(found - expected) / np.maximum(abs(expected), np.maximum(typical, 1))
        overflows = np.isinf(found) & (found == expected.astype(np.float32))
    same = overflows | (np.isnan(found) & np.isnan(expected))
    gaps = np.where(same, 0, np.nan_to_num(gap, nan=np.inf)).max(axis=1)
    if gaps[worst := gaps.argmax()] > draft.tolerance:
        event = np.array2string(raw[worst], threshold=40, separator=", ", floatmode="unique")
        raise Error(
            f"Run with {draft.runner}, it differs from the model on "
            f"{(gaps > draft.tolerance).sum()} of {len(raw)} probe events, so nothing was written. "
            f"For {event} it gives {found[worst]} instead of {expected[worst]}. "
            "This is a fault in mvakit: please report it."
        )
    return (
        f"Checked with {draft.runner} on {len(raw):,} probe events: "
        f"the largest difference is {gaps[worst]:.2g}."
    )
