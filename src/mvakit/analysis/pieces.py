"""Reading a range of one file: the job that runs in the process or on a worker."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from mvakit import limits
from mvakit.analysis.settings import Analysis, Sample
from mvakit.analysis.survey import generated_expression, needed_columns, spectators_of
from mvakit.arrays import Array, Float64
from mvakit.errors import Error
from mvakit.events import Damaged, Source
from mvakit.expressions import Table, parse
from mvakit.model.inputs import Inputs

_MEND = "Mend it, or leave such events out with a selection."


@dataclass
class Piece:
    """Each list has an item for each chunk that was read."""

    columns: list[dict[str, Array]] = field(default_factory=list)
    spectators: list[dict[str, Float64]] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)  # the codes in the column `label`
    entries: int = 0
    generated: float = 0.0
    invalid: Counter[str] = field(default_factory=Counter)

    @property
    def selected(self) -> int:
        return sum(len(chunk["entry"]) for chunk in self.columns)


def read_piece(
    source: Source, start: int, stop: int | None, settings: Analysis, sample: Sample, inputs: Inputs
) -> Piece | Damaged:
    piece = Piece()
    try:
        for table in source.chunks(needed_columns(settings, sample, inputs.features), start, stop):
            piece.entries += len(table)
            if generated := generated_expression(sample):
                piece.generated += _finite(generated, table, "generator weight").sum()
            if sample.selection:
                table = table.take(parse(sample.selection).passes(table))
            if len(table):
                piece.columns.append(_columns(table, settings, sample, inputs, piece.labels))
                spectators = {
                    name: _spectator(name, table, inputs) for name in spectators_of(settings)
                }
                piece.spectators.append(spectators)
            piece.invalid += table.invalid
    except Damaged as error:
        return error
    return piece


def _columns(
    table: Table, settings: Analysis, sample: Sample, inputs: Inputs, labels: dict[str, int]
) -> dict[str, Array]:
    columns: dict[str, Array] = {
        "x": inputs.evaluate(table),
        "entry": table.entries,
        "weight": _finite(sample.weight, table, "weight") if sample.weight else np.ones(len(table)),
    }
    if settings.event_id:
        columns["event_id"] = parse(settings.event_id).integers(table)
    if isinstance(settings.blind, str):
        columns["blinded"] = parse(settings.blind).passes(table)
    if settings.target and not sample.data:
        columns["target"] = _finite(settings.target, table, "target", inputs.missing)
    elif sample.label_from:
        columns["label"] = _label_codes(sample.label_from, table, labels)
    elif sample.label is not None:
        columns["label"] = np.full(len(table), labels.setdefault(sample.label, 0), np.int32)
    return columns


def _finite(expression: str, table: Table, role: str, marks: tuple[float, ...] = ()) -> Float64:
    values = np.array(parse(expression).numbers(table), np.float64)
    if (bad := ~np.isfinite(values) | np.isin(values, marks)).any():
        row = int(bad.argmax())
        raise Error(
            f"{table.origin}: the {role} {expression!r} is {values[row]} at {table.place(row)}, "
            f"where a number is needed. {_MEND}"
        )
    return values


def _spectator(expression: str, table: Table, inputs: Inputs) -> Float64:
    values = parse(expression).numbers(table)
    with np.errstate(over="ignore"):
        marked = np.isin(values.astype(np.float32), np.array(inputs.missing, np.float32))
    return np.where(marked, np.nan, values).astype(np.float64)


def _label_codes(expression: str, table: Table, codes: dict[str, int]) -> Array:
    found, index = np.unique(parse(expression).labels(table), return_inverse=True)
    if not found[0].strip():
        raise Error(
            f"{table.origin}: the label {expression!r} is missing at "
            f"{table.place(int(index.argmin()))}. {_MEND}"
        )
    if len(found) > limits.CLASSES.most:
        raise Error(
            f"{table.origin}: the label {expression!r} has {len(found):,} values, past the limit "
            f"of {limits.CLASSES.most} classes. To estimate a quantity, use target: (--target)."
        )
    return np.array([codes.setdefault(str(name), len(codes)) for name in found], np.int32)[index]
