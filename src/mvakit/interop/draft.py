"""An export that is generated but not yet written, and its comparison with the model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mvakit.arrays import Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.interop.probes import probe_events, probe_ids
from mvakit.model.model import Model
from mvakit.predictors.base import Predictor


class CannotRunExport(Exception):
    """The compiler or runtime that would run an export is missing. The message names it."""


@dataclass(frozen=True)
class ExportDraft:
    """The contents of the files to write, and the means to run them."""

    files: dict[Path, bytes]
    notes: list[str]  # sentences for the user
    runner: str  # the name of the program that runs the export
    # Scores on the model's own scale, from raw inputs and event ids.
    run: Callable[[Float32, Int64], Float64]
    # Relative to the largest of the score, a typical score and 1.
    tolerance: float
    needs_event_id: bool
    # Replaces the values in probe events that the format cannot express.
    adapt_probes: Callable[[Float32], Float32] = np.asarray
    # For a format that computes the features: checks those, and says how that went.
    check_features: Callable[[], str] | None = None


def needs_event_id(model: Model) -> bool:
    """Whether an event's id, rather than a hash of its features, chooses its fold."""
    return len(model.predictors) > 1 and model.fold_rule.source != "hash"


def describe_event_id(model: Model) -> str:
    rule = model.fold_rule
    if rule.source == "entry":
        return "the entry number within the file"
    first, *others = map(repr, rule.id_expressions)
    return f"combined_id({', '.join([first, *others])})" if others else first


def unsupported(part: Predictor, target: str) -> Error:
    """The error for a kind of predictor that the format `target` cannot hold."""
    is_graph = part.kind in ("onnx", "imported_onnx")
    advice = "Export it to .onnx." if is_graph else "Score it with `mvakit apply`."
    return Error(f"The model has a part of the kind {part.kind!r}, which {target} lacks. {advice}")


def check_export(model: Model, draft: ExportDraft) -> str:
    """Run the export on probe events, and return a sentence on how well it matches the model.

    A difference beyond the tolerance raises an `Error`.
    """
    raw = draft.adapt_probes(probe_events(model))
    ids = probe_ids(len(raw))
    try:
        found = draft.run(raw, ids).reshape(len(raw), model.n_outputs)
    except CannotRunExport as reason:
        return f"Could not check the export: {reason}."
    x = model.inputs.marks_to_nan(raw)
    expected = model.score_matrix(x, ids if draft.needs_event_id else model.event_ids(x, None))
    typical = np.median(abs(np.nan_to_num(expected, posinf=0, neginf=0)), axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        difference = abs(found - expected) / np.maximum(abs(expected), np.maximum(typical, 1))
        overflows = np.isinf(found) & (found == expected.astype(np.float32))
    same = overflows | (np.isnan(found) & np.isnan(expected))
    event_differences = np.where(same, 0, np.nan_to_num(difference, nan=np.inf)).max(axis=1)
    worst = event_differences.argmax()
    if event_differences[worst] > draft.tolerance:
        n_wrong = (event_differences > draft.tolerance).sum()
        event = np.array2string(raw[worst], threshold=40, separator=", ", floatmode="unique")
        raise Error(
            f"Run with {draft.runner}, it differs from the model on "
            f"{n_wrong} of {len(raw)} probe events, so nothing was written. "
            f"For {event} it gives {found[worst]} instead of {expected[worst]}. "
            "This is a fault in mvakit: please report it."
        )
    agreement = (
        f"Checked with {draft.runner} on {len(raw):,} probe events: "
        f"the largest difference is {event_differences[worst]:.2g}."
    )
    return f"{agreement} {draft.check_features()}" if draft.check_features else agreement
