"""Settling before training which lists in brackets are masks.

A model takes every list of integers there for indices, however few events it is given. So whatever
might be meant as a mask is refused now, and the boolean columns are noted, which another file may
hold as 0 and 1.
"""

from dataclasses import replace

from mvakit.errors import Error
from mvakit.expressions import Table, define, parse, quote
from mvakit.expressions.masks import MaskOrIndices
from mvakit.expressions.nodes import Call, Name, walk
from mvakit.expressions.values import from_column
from mvakit.model.definitions import check_growth, trace
from mvakit.model.inputs import Inputs


def columns_in_brackets(inputs: Inputs, texts: list[str]) -> list[str]:
    """The columns of a file from which these expressions compute an index or a mask."""
    definitions = trace(inputs.definitions, texts)[0]
    every = [*texts, *(text for _, text in definitions)]
    return trace(definitions, (name for text in every for name in _names_in_brackets(text)))[1]


def with_masks_settled(inputs: Inputs, texts: list[str], table: Table) -> Inputs:
    """Judge by the events of a file's table, which has the columns that these expressions read."""
    definitions, defined = trace(inputs.definitions, texts)[0], table
    check_growth(definitions)
    for name, text in [*definitions, *(("", text) for text in texts if _names_in_brackets(text))]:
        try:
            defined = define(defined, {name: replace(inputs.parse(text), is_settled=False)})
        except MaskOrIndices:
            raise
        except Error:
            continue  # reading will report it, unless the selection removes its cause
    names = set(columns_in_brackets(inputs, texts)) - set(dict(inputs.definitions))
    lists = (name for name in names if name in table and table.column(name).ndim > 1)
    booleans = {name for name in lists if from_column(table.column(name)).data.dtype == bool}
    return replace(inputs, booleans=tuple(sorted({*inputs.booleans, *booleans})))


def _names_in_brackets(text: str) -> list[str]:
    calls = (node for node, _ in walk(parse(text).tree) if isinstance(node, Call))
    indices = [call.operands[1] for call in calls if call.function == "[]"]
    return [
        quote(node.name) for index in indices for node, _ in walk(index) if isinstance(node, Name)
    ]
