"""Formulas in the language of `TTree::Draw` and RDataFrame, evaluated on columns without `eval`."""

from mvakit.expressions.dialects import Dialect
from mvakit.expressions.expression import Expression, define, parse, quote, vary
from mvakit.expressions.substitution import substitute
from mvakit.expressions.table import ColumnValues, Table, is_table

__all__ = [
    "ColumnValues",
    "Dialect",
    "Expression",
    "Table",
    "define",
    "is_table",
    "parse",
    "quote",
    "substitute",
    "vary",
]
