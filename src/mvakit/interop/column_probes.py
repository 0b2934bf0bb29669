"""Made-up raw columns, on which an export's code for the features is compared with the model.

A model does not know the types of its columns, so they are guessed from how its expressions use
them. A wrong guess does no harm, as the model and the export are given the same columns.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from mvakit.arrays import Array
from mvakit.expressions import Table
from mvakit.expressions.nodes import Call, Name, Node, Number, OperatorChain, Text, walk
from mvakit.expressions.rvec import LIST_FUNCTIONS
from mvakit.model.definitions import trace
from mvakit.model.model import Model

_MAX_EVENTS = 128
_MAX_VALUES = 1 << 17
_LENGTHS = (0, 1, 2, 3, 4, 6, 9, 20)  # all the lists of one event have the same length
_GIVE_LISTS = {"Argsort", "Sort", "Reverse", "Take", "Concatenate", "[:]"}
_GIVE_LISTS |= {"CumSum", "Diff", "Smooth", "Spectrum"}
_ELEMENTWISE = {"Alt$", "Where", "DeltaPhi", "DeltaR", "InvariantMasses"}
_GIVE_MASKS = ("<", "<=", ">", ">=", "==", "!=", "&&", "||")

Shape = tuple[int | None, ...]  # None stands for the length of a list, which varies
_LIST: Shape = (None,)


@dataclass(frozen=True, eq=False)
class _Term:
    """A node, with the definitions that its names refer to."""

    node: Node
    scope: dict[str, "_Term"]

    def resolved(self) -> "_Term":
        term = self
        while isinstance(term.node, Name) and term.node.name in term.scope:
            term = term.scope[term.node.name]
        return term

    @property
    def function(self) -> str:
        return self.node.function if isinstance(self.node, Call) else ""

    @property
    def operands(self) -> list["_Term"]:
        nodes = self.node.operands if isinstance(self.node, Call | OperatorChain) else ()
        return [_Term(node, self.scope) for node in nodes]

    def sources(self) -> Iterator["_Term"]:
        """The columns and other terms that give this one its shape, element by element."""
        pending, seen = [self], set()
        while pending:
            term = pending.pop().resolved()
            if id(term.node) in seen:
                continue
            seen.add(id(term.node))
            name = term.function
            is_own_shape = name in ("[]", "[:]", "@", *LIST_FUNCTIONS) or name.endswith("$")
            if isinstance(term.node, Name) or (is_own_shape and name not in _ELEMENTWISE):
                yield term
            if name == "[]":
                pending.append(term.operands[1])
            elif not is_own_shape or name in _ELEMENTWISE:
                pending.extend(reversed(term.operands))

    def columns(self) -> list[str]:
        return [term.node.name for term in self.sources() if isinstance(term.node, Name)]


@dataclass
class ColumnGuess:
    scalars: set[str] = field(default_factory=set)
    shapes: dict[str, Shape] = field(default_factory=dict)
    texts: set[str] = field(default_factory=set)
    integers: set[str] = field(default_factory=set)
    names: list[str] = field(default_factory=list)  # of all the columns
    numbers: list[float] = field(default_factory=list)  # that the expressions may compare with
    words: list[str] = field(default_factory=list)

    def need(self, term: _Term, shape: Shape) -> None:
        """Give one of the term's columns this shape, unless it has it from elsewhere."""
        sources = list(term.sources())
        free = [name for name in term.columns() if name not in self.scalars]
        if any(len(self.shapes.get(name, ())) >= len(shape) for name in free) and None in shape:
            return
        if any(source.function in _GIVE_LISTS for source in sources):
            return
        if free:
            name = next((name for name in free if name in self.shapes), free[0])
            self.shapes[name] = shape
        elif indexed := [source for source in sources if source.function == "[]"]:
            self.need(indexed[0].operands[0], (None, *shape))


def _id_texts(model: Model) -> tuple[str, ...]:
    return model.fold_rule.id_expressions if model.fold_rule.source == "expression" else ()


def _terms_of(model: Model) -> tuple[dict[str, _Term], list[_Term]]:
    """The term of each of the model's expressions, and all terms in them and their definitions."""
    inputs = model.inputs
    texts = [*inputs.texts_of(inputs.features), *_id_texts(model)]
    definitions, _ = trace(inputs.definitions, texts)
    scope: dict[str, _Term] = {}
    roots = []
    for name, text in definitions:
        roots.append(_Term(inputs.parse(text).tree, scope))
        scope = scope | {name: roots[-1]}
    terms = {text: _Term(inputs.parse(text).tree, scope) for text in texts}
    every = [_Term(node, r.scope) for r in (*roots, *terms.values()) for node, _ in walk(r.node)]
    return terms, every


def of_unknown_shape(model: Model) -> set[str]:
    """The columns that may be arrays of arrays, and would then give other values if flattened.

    A model of the current dialect notes such columns in training. Others only have expressions.
    """
    inputs = model.inputs
    if not inputs.dialect.follows_draw:
        return set()
    terms, every = _terms_of(model)
    by_row = [t for t in every if t.function in ("[:]", "@") or _takes_an_element(t)]
    one_value = [] if inputs.rows else [n for n in inputs.features if n not in inputs.shapes]
    elements = [t for name in one_value for t in terms[name].sources() if _takes_an_element(t)]
    flat = {name for term in elements for name in term.operands[0].columns()}
    return {name for term in by_row for name in term.operands[0].columns()} - flat


def _takes_an_element(term: _Term) -> bool:
    if term.function != "[]":
        return False
    index = term.operands[1].resolved().node
    return not (isinstance(index, OperatorChain) and index.operators[0] in _GIVE_MASKS)


def guess_columns(model: Model) -> ColumnGuess:
    inputs, (terms, every) = model.inputs, _terms_of(model)
    names = inputs.columns_for(terms)
    guess = _guess_types(model, terms, every)
    guess.integers |= set(inputs.columns_for(_id_texts(model)))
    numbers = [float(term.node.value) for term in every if isinstance(term.node, Number)]
    words = [term.node.value for term in every if isinstance(term.node, Text)]
    words += [label for labels in inputs.categories.values() for label in labels]
    numbers += [*inputs.missing, *(float(word) for word in words if _is_number(word))]
    return replace(guess, names=names, numbers=numbers, words=words)


def probe_columns(model: Model) -> Table:
    inputs, guess, rng = model.inputs, guess_columns(model), np.random.default_rng(0)
    names, words, numbers = guess.names, guess.words, guess.numbers
    size = sum(prod(n or 8 for n in guess.shapes.get(name, ())) for name in names)
    n_events = min(_MAX_EVENTS, max(_MAX_VALUES // max(size, inputs.width), len(_LENGTHS)))
    lengths = np.resize(_LENGTHS, n_events)

    def values(name: str, count: int) -> Array:
        if name in guess.texts:
            return rng.choice([*words, "", "none of them"], count)
        if name in inputs.booleans:
            return rng.random(count) < 0.6
        if name in guess.integers:
            return rng.integers(2**62, size=count) >> rng.choice([42, 56, 60], count)
        return _numbers(rng, numbers, count)

    columns = {}
    for name in names:
        counts = _counts(guess.shapes.get(name, ()), lengths)
        columns[name] = _nested(values(name, counts[-1].sum() if counts else n_events), counts)
    return Table(columns, np.arange(n_events), "The made-up events")


def _guess_types(model: Model, terms: dict[str, _Term], every: list[_Term]) -> ColumnGuess:
    inputs, guess = model.inputs, ColumnGuess()
    groups = [collection.expressions for collection in inputs.collections.values()]
    groups += [inputs.features] if inputs.rows else []
    listed = {text for group in groups for text in group} | set(inputs.shapes)
    guess.scalars = {name for t in terms.keys() - listed for name in terms[t].columns()}
    guess.scalars -= set(inputs.booleans)
    guess.shapes |= dict.fromkeys(inputs.booleans, _LIST)
    guess.shapes |= {name: (None, *inner) for name, inner in inputs.inner_shapes.items()}
    for name, shape in inputs.shapes.items():
        if name not in inputs.collections:
            guess.need(terms[name], shape)
    lists = [operand for term in every for operand in _list_operands(term)]
    for operand in sorted(lists, key=lambda term: len(list(term.sources()))):  # the sure ones first
        guess.need(operand, _LIST)
    for group in groups:
        together = Call("", tuple(terms[text].node for text in group))
        guess.need(_Term(together, terms[group[0]].scope), _LIST)
    for name, labels in inputs.categories.items():
        if not all(_is_number(label) or label in ("true", "false") for label in labels):
            guess.texts |= set(_text_columns(terms[name]))
    for term in every:
        sides = term.operands[1:] if term.function == "?:" else term.operands
        if any(isinstance(side.resolved().node, Text) for side in sides):
            guess.texts |= {name for side in sides for name in _text_columns(side)}
    return guess


def _list_operands(term: _Term) -> list[_Term]:
    if term.function in LIST_FUNCTIONS:
        return term.operands[: LIST_FUNCTIONS[term.function].n_lists]
    takes_list = term.function in ("[]", "[:]", "@") or term.function.endswith("$")
    return term.operands[:1] if takes_list and term.function != "Alt$" else []


def _text_columns(term: _Term) -> list[str]:
    """The columns that must be text if this term is. It looks only a few definitions deep."""
    found, pending = [], [term]
    for _ in range(100):
        if not pending:
            break
        term = pending.pop().resolved()
        found += [term.node.name] if isinstance(term.node, Name) else []
        pending += {"?:": term.operands[1:], "[]": term.operands[:1]}.get(term.function, [])
    return found


def _is_number(text: str) -> bool:
    return text.removeprefix("-").replace(".", "", 1).isdecimal()


def _numbers(rng: np.random.Generator, written: list[float], count: int) -> Array:
    """Small numbers, whole ones, NaN, and those in the expressions with their neighbours."""
    near = rng.choice([*written, 1.0], count) * rng.choice([0.7, 1, 1.4, 3], count)
    kinds = [rng.normal(size=count), rng.integers(-1, 4, count), near, np.full(count, np.nan)]
    return np.choose(rng.choice(4, count, p=[0.3, 0.25, 0.43, 0.02]), kinds)


def _counts(shape: Shape, lengths: Array) -> list[Array]:
    """The lengths of the lists at each level of nesting."""
    counts: list[Array] = []
    for size in shape:
        if counts:
            counts.append(np.full(counts[-1].sum(), size or 4))
        else:
            counts.append(np.full(len(lengths), size) if size else lengths)
    return counts


def _nested(values: Any, counts: list[Array]) -> Any:
    if not counts:
        return values
    import awkward as ak

    for lengths in reversed(counts):
        values = ak.unflatten(values, lengths)
    return values
