"""Warn of expressions that mean one thing in `TTree::Draw` and another in RDataFrame."""

from collections.abc import Callable, Iterator

import numpy as np

from mvakit.errors import Error
from mvakit.expressions.dialects import CURRENT
from mvakit.expressions.evaluator import Evaluator
from mvakit.expressions.expression import parse, quote
from mvakit.expressions.nodes import Call, Name, Node, OperatorChain, walk
from mvakit.expressions.table import Table
from mvakit.expressions.values import Value

# An index past the end inside one of these does not make the whole expression missing.
_ABSORBING = {"Sum$", "Min$", "Max$", "MinIf$", "MaxIf$", "Length$", "@", "Where", "Take"}
_ABSORBING |= {"Sum", "Mean", "Min", "Max", "ArgMin", "ArgMax", "Any", "All", "InvariantMass"}
_COUNTING = {"@", "Length$", "Sum", "Sum$", "Any"}


def guarded_index_warning(text: str) -> str | None:
    """A warning if a condition seems meant to protect an index, which here it does not.

    >>> print(guarded_index_warning("nJet > 5 ? Jet_pt[5] : -1"))  # doctest: +ELLIPSIS
    'nJet > 5 ? Jet_pt[5] : -1' is missing wherever ... Alt$(Jet_pt[5], -1).
    >>> guarded_index_warning("nJet > 1 && Jet_pt[1] > 30") is None
    True
    """
    if not _has_guarded_index(parse(text).tree):
        return None
    return (
        f"{text!r} is missing wherever an index is past the end of its list, whatever the "
        "condition says. That is the meaning in TTree::Draw, and differs from RDataFrame's. "
        "Give the element a default with Alt$, as in Alt$(Jet_pt[5], -1)."
    )


def integer_mask_warning(text: str, some_events: Callable[[], Table]) -> str | None:
    """A warning if a column of zeros and ones is an index, where RDataFrame would see a mask.

    RDataFrame's `Snapshot` stores masks as such integers. `some_events` is called only if the
    expression has a column as an index.

    >>> table = Table.of({"pt": [[50.0, 40.0, 30.0]], "good": [[1, 0, 1]]})
    >>> print(integer_mask_warning("Sum(pt[good])", lambda: table))  # doctest: +ELLIPSIS
    In 'Sum(pt[good])', 'good' holds only 0 and 1 ... write [good != 0].
    """
    for node, _ in walk(parse(text).tree):
        match node:
            case Call("[]", (indexed, Name(name) as index)):
                try:
                    evaluator = Evaluator(some_events(), CURRENT)
                    with np.errstate(all="ignore"):
                        values, flags = evaluator.value(indexed), evaluator.value(index)
                except Error:
                    return None  # reading the events will report it
                if _looks_like_mask(flags, values):
                    return (
                        f"In {text!r}, {name!r} holds only 0 and 1 and is as long as the list, "
                        "but its type is not boolean, so it picks the elements 0 and 1. To use it "
                        f"as a mask, as RDataFrame does, write [{quote(name)} != 0]."
                    )
    return None


def _looks_like_mask(flags: Value, values: Value) -> bool:
    if len(flags.list_lengths) != 1 or not values.list_lengths or flags.data.dtype.kind not in "if":
        return False
    lengths = flags.list_lengths[0]
    fits = np.array_equal(lengths, values.list_lengths[0]) and lengths.max(initial=0) > 1
    return bool(fits and np.isin(flags.data, (0, 1)).all())


def _has_guarded_index(root: Node) -> bool:
    # A plain `nJet > 1 && Jet_pt[1] > 30` fails as a selection with either meaning.
    for node, _ in walk(root):
        match node:
            case Call("?:", (condition, *branches)):
                if any(map(_can_pass_the_end, [condition, *branches])) and _counts(condition):
                    return True
            case OperatorChain(("||", *_), operands):
                if any(map(_can_pass_the_end, operands[1:])) and any(map(_counts, operands[:-1])):
                    return True
            case Call("!", (OperatorChain(("&&", *_), operands),)):
                if any(map(_can_pass_the_end, operands[1:])) and any(map(_counts, operands[:-1])):
                    return True
    return False


def _counts(condition: Node) -> bool:
    """Whether a condition could test a length: it reads a count, or a column without an index."""
    return any(
        isinstance(node, Name) or (isinstance(node, Call) and node.function in _COUNTING)
        for node in _outer_nodes(condition)
    )


def _can_pass_the_end(root: Node) -> bool:
    return any(
        isinstance(node, Call) and node.function == "[]" and not _is_condition(node.operands[1])
        for node in _outer_nodes(root)
    )


def _is_condition(node: Node) -> bool:
    logical = ("&&", "||", "==", "!=", "<", "<=", ">", ">=")
    return isinstance(node, OperatorChain) and node.operators[0] in logical


def _outer_nodes(node: Node) -> Iterator[Node]:
    """The nodes whose values reach the result directly, and not through an index or a reduction."""
    yield node
    if isinstance(node, Call) and node.function == "Alt$":
        yield from _outer_nodes(node.operands[1])
    elif isinstance(node, OperatorChain) or (
        isinstance(node, Call) and node.function not in (*_ABSORBING, "[]")
    ):
        for operand in node.operands:
            yield from _outer_nodes(operand)
