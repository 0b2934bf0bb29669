"""A model's features as the variables of a TMVA file.

TMVA has no named columns, masks or marks, and its conditions guard no index. Each feature is
written so that it means the same there, which is checked on made-up events, or else it is refused.
"""

from dataclasses import replace

import numpy as np

from mvakit.arrays import Array
from mvakit.errors import Error, listing
from mvakit.expressions import Dialect, Expression, Table, parse, quote, substitute
from mvakit.expressions.marks import is_mark
from mvakit.expressions.nodes import Call, Name, Node, Number, OperatorChain, walk
from mvakit.expressions.values import from_column
from mvakit.interop.column_probes import guess_columns, probe_columns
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
    written = {}
    for name in inputs.features:
        text = substitute(name, known)
        written[name] = inputs.shifts[name].written(text) if name in inputs.shifts else text
    if doubtful := [name for name, text in written.items() if _may_differ(inputs, name, text)]:
        model = _with_possible_masks(model)
        table = probe_columns(model)
        written |= {name: _checked(model, name, written[name], table) for name in doubtful}
    if len(set(written.values())) < len(set(written)):
        raise Error("Two features are the same once their named columns are written out. Try .hpp.")
    return replace(
        inputs,
        features=tuple(written[name] for name in inputs.features),
        shapes={written[name]: shape for name, shape in inputs.shapes.items()},
        categories={written[name]: labels for name, labels in inputs.categories.items()},
        without_marks=tuple(written[name] for name in inputs.without_marks),
        definitions=(),
        shifts={},
    )


def _may_differ(inputs: Inputs, name: str, text: str) -> bool:
    if isinstance(parse(text).tree, Name):
        return False
    return text != name or bool(inputs.marks) or (inputs.dialect.has_masks and "[" in text)


def _with_possible_masks(model: Model) -> Model:
    """A model of mvakit 0.2 has not noted its boolean lists, so any list in brackets may be one."""
    inputs = model.inputs
    if inputs.dialect is not Dialect.V2:
        return model
    texts = [*inputs.features, *(text for _, text in inputs.definitions)]
    nodes = (node for text in texts for node, _ in walk(parse(text).tree))
    indices = (n.operands[1] for n in nodes if isinstance(n, Call) and n.function == "[]")
    names = inputs.columns_for(quote(index.name) for index in indices if isinstance(index, Name))
    lists = tuple(name for name in names if name in guess_columns(model).shapes)
    return replace(model, inputs=replace(inputs, booleans=lists))


def _checked(model: Model, name: str, text: str, table: Table) -> str:
    """The text, or one that also passes the marks on."""
    inputs = model.inputs
    dialect = Dialect.TMVA if inputs.dialect.has_root_guards else Dialect.V1
    defined = inputs.define(table, [name])
    meant = _values(inputs.shifted(inputs.parse(name), name), defined)
    takes_marks = name not in inputs.without_marks
    was_missing = model.saw_missing is None or model.saw_missing[inputs.spans[name]].any()

    def agrees(text: str, where_missing: bool = True) -> bool:
        found = _values(parse(text, dialect), table)
        if found is None or meant is None or found.shape != meant.shape:
            return found is None and meant is None
        marks = inputs.missing if takes_marks else ()
        a, b = (np.where(is_mark(side, marks), np.nan, side) for side in (found, meant))
        same = np.isclose(a, b, rtol=1e-9, atol=0, equal_nan=True)
        return bool(np.all(same if where_missing else same | np.isnan(b)))

    if agrees(
        text, where_missing=bool(was_missing and inputs.marks) or inputs.dialect.follows_draw
    ):
        return text
    if inputs.marks and agrees(text, where_missing=False):
        if takes_marks and agrees(guarded := _passing_marks_on(text, inputs, table)):
            return guarded
        mark = f"{inputs.missing[0]:g}"
        raise Error(
            f"The feature {name!r} is missing where it is computed from a mark, which TMVA cannot "
            f"be told. Export to .hpp, or write it out, as in x == {mark} ? {mark} : abs(x)."
        )
    if inputs.dialect.has_masks and _has_list_in_brackets(parse(text, Dialect.V2), table):
        raise Error(
            f"The feature {name!r} uses a mask, which TMVA would take for a list of indices. "
            "Export to .hpp, or train with Sum$, MaxIf$ or MinIf$ in place of the mask."
        )
    raise Error(
        f"The feature {name!r} would have other values for short lists as TMVA's {text!r}: there, "
        "no condition guards an index. Export to .hpp, or use Alt$, as in Alt$(x[1], 0)."
    )


def _has_list_in_brackets(expression: Expression, table: Table) -> bool:
    for node, _ in walk(expression.tree):
        if isinstance(node, Call) and node.function == "[]":
            index = replace(expression, tree=node.operands[1])
            if _values(index, table) is not None and index.values(table).ndim > 1:
                return True
    return False


def _values(expression: Expression, table: Table) -> Array | None:
    """The numbers of all events end to end, or None if it has none."""
    try:
        value = from_column(expression.values(table))
    except Error:
        return None
    return None if value.text else value.floats()


def _passing_marks_on(text: str, inputs: Inputs, table: Table) -> str:
    """`abs(eta)` as `eta==-999 ? -999 : (abs(eta))`."""
    marked = parse(text).with_marks(inputs.missing).as_feature.tree
    is_list = parse(text, Dialect.V1).values(table).ndim > 1
    marks = [np.format_float_positional(mark, trim="-") for mark in inputs.missing]
    tests = []
    for term in dict.fromkeys(map(_as_text, _marked_terms(marked))):
        is_reduced = not is_list and parse(term, Dialect.V1).values(table).ndim > 1
        tests += [f"Sum$({term}=={m})" if is_reduced else f"{term}=={m}" for m in marks]
    return f"{' || '.join(tests) or 0} ? {marks[0]} : ({text})"


def _marked_terms(node: Node) -> list[Node]:
    """The columns and their elements whose marks make the result missing."""
    column = node
    while isinstance(column, Call) and column.function == "[]":
        column = column.operands[0]
    if isinstance(column, Name):
        return [node] if column.marks else []
    operands = node.operands if isinstance(node, Call | OperatorChain) else ()
    return [term for operand in operands for term in _marked_terms(operand)]


def _as_text(node: Node) -> str:
    match node:
        case Name(name):
            return quote(name)
        case Number(value):
            return repr(value).lower()
        case Call("[]", (whole, index)):
            return f"{_as_text(whole)}[{_as_text(index)}]"
        case OperatorChain((symbol,), (a, b)):
            return f"({_as_text(a)}{symbol}{_as_text(b)})"
    raise Error("TMVA XML cannot pass on the marks of this model's features. Export to .hpp.")
