"""The kinds of value that keys take, and the short ways of writing them."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
)

from mvakit.errors import Error
from mvakit.expressions import Table, parse

MOST_EDGES = 1001
PLAIN_FORM, FORM_WITH_KEYS = "(plain)", "(with keys)"


def _as_text(value: Any) -> Any:
    """YAML reads `1` and `true` as a number and a truth value; as labels they are text."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    return value


def as_list(value: Any) -> Any:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def evaluated(value: Any) -> Any:
    """A formula of numbers alone, such as `831.76 * 0.44`, is its value."""
    if not isinstance(value, str):
        return value
    try:
        formula = parse(value)
    except Error:
        return value
    return (
        value if formula.columns else float(formula.numbers(Table({}, np.arange(1), "A number"))[0])
    )


def refuse_constant(text: str | None) -> str | None:
    if text is not None and not parse(text).columns:
        raise ValueError(f"{text!r} is the same in every event. Name a column, such as mass")
    return text


def without_nan(value: Any) -> Any:
    """NaN always means missing, so it need not be listed."""
    return [item for item in as_list(value) if str(item).lower() != "nan"]


def _rising(edges: list[float]) -> list[float]:
    if not all(low < high for low, high in pairwise(edges)):
        raise ValueError(f"The edges must rise, but they are {edges}")
    return edges


def short_for(key: str) -> BeforeValidator:
    """`select: mrmr` stands for `select: {method: mrmr}`, and `true` for the defaults."""

    def expand(value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        return value if value is None or isinstance(value, dict) else {key: value}

    return BeforeValidator(expand)


def _form_of(value: Any) -> str:
    return FORM_WITH_KEYS if isinstance(value, dict | BaseModel) else PLAIN_FORM


# For a key of two forms. A mistake is reported for the one that was meant, and not for both.
PLAIN, WITH_KEYS, BY_FORM = Tag(PLAIN_FORM), Tag(FORM_WITH_KEYS), Discriminator(_form_of)

Text = Annotated[str, BeforeValidator(_as_text)]
# As in TMVA, an empty selection is none.
Selection = Annotated[Text | None, AfterValidator(lambda text: (text or "").strip() or None)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Edges = Annotated[list[Finite], Field(min_length=2, max_length=MOST_EDGES), AfterValidator(_rising)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
PositiveFormula = Annotated[Positive, BeforeValidator(evaluated)]
# An expression that reads at least one column.
ColumnExpression = Annotated[Text | None, AfterValidator(refuse_constant)]


class Settings(BaseModel):
    """A group of keys. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid")


# Options as the user typed them, for an estimator or a reader to check.
Options = dict[str, object]


def plain_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Distinct names that ROOT, HistFactory and Combine accept.

    >>> plain_names(["t t-bar", "t/t.bar", "$"])
    ['t_t_bar', 't_t_bar_2', 'unnamed']
    """
    used, plain = set(taken), []
    for name in names:
        stem = candidate = re.sub(r"[^A-Za-z0-9]+", "_", name)[:80].strip("_") or "unnamed"
        copy = 1
        while candidate in used:
            candidate = f"{stem}_{(copy := copy + 1)}"
        used.add(candidate)
        plain.append(candidate)
    return plain
