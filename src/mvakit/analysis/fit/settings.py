"""The `fit:` key of an analysis file."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    model_validator,
)

from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import TrainingSettings
from mvakit.analysis.config.values import ColumnExpression, Finite, Text
from mvakit.analysis.data.columns import Columns, spectators
from mvakit.analysis.task import Component
from mvakit.errors import check_choice
from mvakit.expressions import parse, quote

MOST_BINS = 200
MOST_CATEGORIES = 50


def _rising(edges: list[float]) -> list[float]:
    if not all(low < high for low, high in pairwise(edges)):
        raise ValueError(f"edges must rise, but they are {edges}")
    return edges


def _named(categories: object) -> object:
    if categories in (None, "argmax") or isinstance(categories, dict):
        return categories
    raise ValueError("Give argmax, or names with expressions, as in {no_jets: nJet == 0}")


Edges = Annotated[
    list[Finite], Field(min_length=2, max_length=MOST_BINS + 1), AfterValidator(_rising)
]
_Categories = Annotated[dict[Text, Text], Field(min_length=1, max_length=MOST_CATEGORIES)]
# A mistake is then reported for the form that was meant, and not for both forms.
_BY_FORM = Discriminator(lambda value: "by name" if isinstance(value, dict) else "value")


class FitSettings(Component):
    method: Text | None = None
    """The method whose score is fitted. The default is the best."""
    variable: ColumnExpression = None
    """An `EXPR` to fit in place of the score."""
    selection: ColumnExpression = None
    """An `EXPR` that the fitted events must pass. It may use scores."""
    signal: Text | None = None
    """Which of more than two classes is the signal."""
    categories: Annotated[_Categories | Literal["argmax"] | None, BeforeValidator(_named)] = None
    """Names with an `EXPR` each, or `argmax` for one category a class."""
    edges: (
        Annotated[
            Annotated[Edges, Tag("value")] | Annotated[dict[Text, Edges], Tag("by name")], _BY_FORM
        ]
        | None
    ) = None
    """The bins: one list, or a list for each category."""
    bins: Annotated[int, Field(ge=1, le=MOST_BINS)] = 20
    """The most bins, where they are chosen automatically."""

    _methods: tuple[str, ...] = PrivateAttr(())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.edges, dict) and not self.categories:
            raise ValueError("edges by name need categories. Without them, give one list")
        if isinstance(self.edges, dict) and isinstance(self.categories, dict):
            for name in self.edges:
                check_choice("The category of edges", name, self.categories)
        return self

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        """Learn the names under `methods`, which stand for scores in the fit's expressions."""
        self._methods = tuple(training.given)
        if self.method and self._methods:
            check_choice("fit.method", self.method, self._methods)

    def scores_in(self, expression: str) -> list[str]:
        """The names in an expression that are scores: `METHOD`, or `METHOD_CLASS` of several."""
        methods = self._methods or tuple(filter(None, [self.method]))
        several = self.signal is not None or self.categories == "argmax"
        prefixes = tuple(f"{method}_" for method in methods if several)
        return [n for n in parse(expression).columns if n in methods or n.startswith(prefixes)]

    @property
    def regions(self) -> list[str]:
        """The expressions that choose events."""
        categories = self.categories.values() if isinstance(self.categories, dict) else ()
        return [text for text in (self.selection, *categories) if text]

    def columns(self, sample: SampleSettings) -> Columns:
        """An expression that uses a score is evaluated after training, from its other columns."""
        needed: Columns = {}
        for text in filter(None, [self.variable, *self.regions]):
            if scores := self.scores_in(text):
                others = (quote(name) for name in parse(text).columns if name not in scores)
                needed |= spectators(*others, shown=False)
            else:
                needed |= spectators(text, shown=text == self.variable)
        return needed
