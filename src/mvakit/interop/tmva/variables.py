"""A model's features as the variables of a TMVA file, which has no named columns and no masks."""

from dataclasses import replace

from mvakit.errors import Error, listing
from mvakit.expressions import Dialect, Table, parse, substitute
from mvakit.expressions.nodes import Call, Number, walk
from mvakit.interop.column_probes import probe_columns
from mvakit.model.definitions import trace
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model


def inputs_for_tmva(model: Model) -> Inputs:
    """The inputs with their named columns written out. A change of meaning raises an `Error`."""
    inputs = model.inputs
    if inputs.collections:
        raise Error(f"TMVA XML cannot hold the collection {listing(inputs.collections)}. Try .hpp.")
    known: dict[str, str] = {}
    for name, text in trace(inputs.definitions, inputs.features)[0]:
        known[name] = substitute(text, known)
    written = {name: substitute(name, known) for name in inputs.features}
    if len(set(written.values())) < len(set(written)):
        raise Error("Two features are the same once their named columns are written out. Try .hpp.")
    doubtful = [
        name
        for name, text in written.items()
        if text != name or (inputs.dialect.has_masks and _has_computed_index(text))
    ]
    if doubtful:
        table = probe_columns(model)
        for name in doubtful:
            _check_meaning(inputs, name, written[name], table)
    return replace(
        inputs,
        features=tuple(written[name] for name in inputs.features),
        shapes={written[name]: shape for name, shape in inputs.shapes.items()},
        categories={written[name]: labels for name, labels in inputs.categories.items()},
        definitions=(),
    )


def _has_computed_index(text: str) -> bool:
    calls = (node for node, _ in walk(parse(text).tree) if isinstance(node, Call))
    return any(call.function == "[]" and not isinstance(call.operands[1], Number) for call in calls)


def _check_meaning(inputs: Inputs, name: str, text: str, table: Table) -> None:
    def values(expression: str, events: Table, dialect: Dialect) -> str | None:
        try:
            return str(parse(expression, dialect).values(events).tolist())
        except Error:
            return None

    without_masks = Dialect.V1 if inputs.dialect.has_masks else inputs.dialect
    in_tmva = values(text, table, without_masks)
    if in_tmva != values(text, table, inputs.dialect):
        raise Error(
            f"The feature {name!r} uses a mask, which TMVA would take for a list of indices. "
            "Export to .hpp, or train with Sum$, MaxIf$ or MinIf$ in place of the mask."
        )
    if in_tmva is not None and in_tmva != values(name, inputs.define(table, [name]), without_masks):
        raise Error(
            f"TMVA XML cannot hold named columns, and the feature {name!r} has other values for "
            f"short lists when it is written out as {text!r}. Export to .hpp, or use Alt$."
        )
