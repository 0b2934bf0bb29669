"""The keys that name columns and collections: `define` and `collections`."""

import os
import re
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from mvakit import limits
from mvakit.analysis.config.values import MOST_EDGES, Edges, Finite, Settings, Text, Texts
from mvakit.errors import Error
from mvakit.expressions import quote
from mvakit.model.definitions import Definitions
from mvakit.model.objects import Collection, pair_expressions

_NAMED = re.compile(r"\s*([^\W\d][\w.]*)\s*:=(.*)", re.DOTALL)
_MOST_BINS = MOST_EDGES - 1


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class NamedColumn(Settings):
    expr: Text | None = None
    """Its `EXPR`. Without one, the other keys describe a column of the files."""
    title: Text | None = None
    """What plots call it. `$...$` is typeset."""
    unit: Text | None = None
    """Its unit, for the axes."""
    bins: Annotated[list[Finite], Field(min_length=3, max_length=3)] | None = None
    """`[number, low, high]`, for its plots."""
    edges: Edges | None = None
    """Unequal bins, in place of `bins`."""
    pixels: Annotated[str | None, BeforeValidator(_path_as_text)] = None
    """`FILE[:TREE]`, with the `x` and `y` of each of its values. It makes them an image of a
    [hexagonal or square camera](../methods/detectors.md#cameras) for `cnn`."""

    @model_validator(mode="before")
    @classmethod
    def _from_expression(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and isinstance(bins := keys.get("bins"), list) and len(bins) != 3:
            return {**keys, "bins": None, "edges": bins}
        return keys if isinstance(keys, dict) else {"expr": keys}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.bins and self.edges:
            raise ValueError("Give bins or edges, not both")
        if self.bins and not (
            self.bins[0] in range(1, _MOST_BINS + 1) and self.bins[1] < self.bins[2]
        ):
            raise ValueError(
                f"bins is [number, low, high], with at most {_MOST_BINS} bins. For unequal bins, "
                "give edges: [...]"
            )
        if not (self.expr or self.title or self.unit or self.bins or self.edges or self.pixels):
            raise ValueError("Give an expression")
        return self

    @property
    def bin_edges(self) -> list[float] | None:
        if not self.bins:
            return self.edges
        number, low, high = self.bins
        return np.linspace(low, high, int(number) + 1).tolist()

    def axis_title(self, name: str) -> str:
        return f"{self.title or name} [{self.unit}]" if self.unit else self.title or name


NamedColumns = Annotated[
    dict[Text, NamedColumn],
    BeforeValidator(lambda value: {} if value is None else value),
    Field(max_length=limits.DEFINITIONS.most),
]


def definitions_of(columns: dict[str, NamedColumn]) -> Definitions:
    return tuple((name, column.expr) for name, column in columns.items() if column.expr)


def split_named(texts: list[str], columns: dict[str, NamedColumn]) -> list[str]:
    """Replace each `name := EXPR` by its name, and add its definition to `columns`."""
    result = []
    for text in texts:
        if named := _NAMED.fullmatch(text):
            name, expression = named[1], named[2].strip()
            column = columns.setdefault(name, NamedColumn(expr=expression))
            if column.expr not in (None, expression):
                raise Error(f"{name!r} is defined twice, in different ways. Rename one.")
            column.expr, text = expression, quote(name)
        result.append(text)
    return result


class PairSettings(Settings):
    """Either `pt`, `eta` and `phi`, or `x`, `y`, `z` and `t`."""

    pt: Text | None = None
    """The `EXPR` of the transverse momenta."""
    eta: Text | None = None
    """That of the pseudorapidities."""
    phi: Text | None = None
    """That of the azimuths."""
    x: Text | None = None
    """That of a coordinate of the hits, in any unit."""
    y: Text | None = None
    """That of the second, in the same unit."""
    z: Text | None = None
    """That of the third, in the same unit."""
    t: Text | None = None
    """That of their times, in any unit and from any start."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.expressions()
        return self

    def expressions(self) -> tuple[str, ...]:
        return pair_expressions(self.model_dump(exclude_none=True))


class CollectionSettings(Settings):
    features: Annotated[Texts, Field(min_length=1)]
    """`EXPR`s that give a list in each event, with a value for each object."""
    sort: Text | None = None
    """An `EXPR` by which the objects are ordered, the largest first."""
    max: Annotated[int, Field(ge=1, le=limits.FEATURES.most)] | None = None
    """The most objects that an event keeps. By default it keeps all."""
    pairs: PairSettings | None = None
    """The kinematics, or the places and times, from which `transformer` computes pair features."""

    @model_validator(mode="before")
    @classmethod
    def _from_features(cls, keys: Any) -> Any:
        return {"features": keys} if isinstance(keys, list) else keys

    def collection(self) -> Collection:
        pairs = self.pairs.expressions() if self.pairs else ()
        return Collection.planned(tuple(self.features), self.sort or "", self.max, pairs)
