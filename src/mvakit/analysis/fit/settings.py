"""The `fit:` key of an analysis file."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    model_validator,
)

from mvakit.analysis.config.events import EventSettings, SampleSettings
from mvakit.analysis.config.methods import TrainingSettings
from mvakit.analysis.config.systematics import ParameterName
from mvakit.analysis.config.values import (
    BY_FORM,
    PLAIN,
    WITH_KEYS,
    ColumnExpression,
    Finite,
    Settings,
    Text,
    Texts,
    short_for,
)
from mvakit.analysis.data.apart import SET_APART
from mvakit.analysis.data.blind_region import VisibleRegion
from mvakit.analysis.data.columns import Columns, spectators, stored
from mvakit.analysis.task import Component
from mvakit.errors import Error, check_choice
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


class CategorySettings(Settings):
    selection: Text
    """The `EXPR` that its events pass. `NAME: EXPR` is short for this key alone."""
    variable: ColumnExpression = None
    """Its own `EXPR` to fit."""
    edges: Edges | None = None
    """Its own bins."""
    control: bool = False
    """A [control region](../tasks/fit.md#control-regions): it is not trained on, and its data are
    shown and fitted while the rest is blind."""


_Categories = Annotated[
    dict[Text, Annotated[CategorySettings, short_for("selection")]],
    Field(min_length=1, max_length=MOST_CATEGORIES),
]


class FitSettings(Component):
    method: Text | None = None
    """The method whose score is fitted. The default is the best."""
    variable: ColumnExpression = None
    """An `EXPR` to fit in place of the score."""
    selection: ColumnExpression = None
    """An `EXPR` that the fitted events must pass. It may use scores."""
    signal: Text | None = None
    """Which of more than two classes is the signal."""
    categories: Annotated[
        Annotated[
            Annotated[_Categories, WITH_KEYS] | Annotated[Literal["argmax"], PLAIN],
            BY_FORM,
        ]
        | None,
        BeforeValidator(_named),
    ] = None
    """Names, each with an `EXPR` or with keys; or `argmax` for one category a class."""
    edges: (
        Annotated[Annotated[Edges, PLAIN] | Annotated[dict[Text, Edges], WITH_KEYS], BY_FORM] | None
    ) = None
    """The bins: one list, or a list for each category."""
    bins: Annotated[int, Field(ge=1, le=MOST_BINS)] = 20
    """The most bins, where they are chosen automatically."""
    free: dict[ParameterName, Annotated[Texts, Field(min_length=1)]] = Field(default_factory=dict)
    """Names of unconstrained factors, each with the processes, samples or patterns that it
    scales."""
    smooth: bool = True
    """Take the [noise](../tasks/fit.md#variations) out of variations."""
    asymptotic: bool | None = None
    """Whether limits and significances use the asymptotic formulae. By default they do, unless
    there are [few events](../tasks/fit.md#few-events)."""

    _methods: tuple[str, ...] = PrivateAttr(())
    _marks: tuple[float, ...] = PrivateAttr(())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.edges, dict) and not self.categories:
            raise ValueError("edges by name need categories. Without them, give one list")
        if isinstance(self.edges, dict) and self.named:
            for name in self.edges:
                check_choice("The category of edges", name, self.named)
                if self.named[name].edges:
                    raise ValueError(f"The category {name!r} has edges in two places. Remove one")
        if self.named and all(category.control for category in self.named.values()):
            raise ValueError("Every category is a control region. Add one for the signal")
        return self

    def check_settings(self, events: EventSettings, training: TrainingSettings) -> None:
        """Learn the names under `methods`, which stand for scores in the fit's expressions."""
        self._methods, self._marks = tuple(training.given), tuple(events.missing)
        if self.method and self._methods:
            check_choice("fit.method", self.method, self._methods)
        for name, category in self.named.items():
            if category.control and events.group:
                raise Error(f"The control region {name!r} cannot be combined with 'group'.")
            if category.control and (scores := self.scores_in(category.selection)):
                raise Error(
                    f"The control region {name!r} uses the score {scores[0]!r}, but it must be "
                    "known before the training, and before any recorded event is read. Choose it "
                    "by columns of the files."
                )

    def scores_in(self, expression: str) -> list[str]:
        """The names in an expression that are scores: `METHOD`, or `METHOD_CLASS` of several."""
        methods = self._methods or tuple(filter(None, [self.method]))
        several = self.signal is not None or self.categories == "argmax"
        prefixes = tuple(f"{method}_" for method in methods if several)
        return [n for n in parse(expression).columns if n in methods or n.startswith(prefixes)]

    @property
    def marks(self) -> tuple[float, ...]:
        return self._marks

    def operands(self, expression: str) -> list[str]:
        """What is read of an expression. With a score, it is evaluated after the training."""
        if scores := self.scores_in(expression):
            return [quote(name) for name in parse(expression).columns if name not in scores]
        return [expression]

    @property
    def named(self) -> dict[str, CategorySettings]:
        return self.categories if isinstance(self.categories, dict) else {}

    def variable_of(self, category: str | None) -> str | None:
        own = self.named.get(category or "")
        return (own and own.variable) or self.variable

    def edges_of(self, category: str | None) -> list[float] | None:
        """One list for all is meant for the common variable."""
        own = self.named.get(category or "")
        if own and own.edges:
            return own.edges
        if isinstance(self.edges, dict):
            return self.edges.get(category or "")
        return self.edges if self.variable_of(category) == self.variable else None

    @property
    def regions(self) -> list[str]:
        """The expressions that choose events."""
        own = (category.selection for category in self.named.values())
        return [text for text in (self.selection, *own) if text]

    @property
    def variables(self) -> list[str]:
        own = (category.variable for category in self.named.values())
        return [text for text in (self.variable, *own) if text]

    def _control_regions(self) -> Iterator[VisibleRegion]:
        """An event goes to the first category that it passes, of those that need no score."""
        earlier: list[str] = []
        for name, category in self.named.items():
            if category.control:
                yield VisibleRegion(" && ".join([f"({category.selection})", *earlier]), name)
            elif not self.scores_in(category.selection):
                earlier.append(f"!({category.selection})")

    def visible_regions(self, sample: SampleSettings) -> list[VisibleRegion]:
        return list(self._control_regions())

    def columns(self, sample: SampleSettings) -> Columns:
        shown = [self.variable, *(c.variable for c in self.named.values() if not c.control)]
        needed: Columns = {}
        for text in [*self.variables, *self.regions]:
            operands, has_score = self.operands(text), bool(self.scores_in(text))
            needed |= spectators(*operands, shown=text in shown and not has_score)
            if self.marks and (has_score or text in self.regions):
                needed |= {stored(operand): operand for operand in operands}
        if regions := list(self._control_regions()):
            needed[SET_APART] = " || ".join(f"({region.expression})" for region in regions)
        return needed
