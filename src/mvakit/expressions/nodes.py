"""The nodes of an expression's syntax tree."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Number:
    value: int | float  # an int wherever the number is whole, and a bool for true and false


@dataclass(frozen=True)
class Text:
    value: str


@dataclass(frozen=True)
class Name:
    """A reference to a column."""

    name: str
    marks: tuple[float, ...] = ()  # the numbers that are read as missing here


@dataclass(frozen=True)
class OperatorChain:
    """Binary operators of one precedence, applied from left to right. `**` is spelled `^`."""

    operators: tuple[str, ...]
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Call:
    """A function under its name as written, or an operator: `-`, `!`, `?:`, `[]`, `[:]` or `@`.

    `@` stands for `.size()`. The operands of a slice are its list, start, stop and step.
    """

    function: str
    operands: tuple["Node", ...]


Node = Number | Text | Name | OperatorChain | Call


def walk(root: Node) -> Iterator[tuple[Node, int]]:
    """Every node with its depth, in the order of the text."""
    pending = [(root, 1)]
    while pending:
        node, depth = pending.pop()
        yield node, depth
        if isinstance(node, OperatorChain | Call):
            pending.extend((operand, depth + 1) for operand in reversed(node.operands))


def is_negated(node: Node) -> bool:
    """Whether a minus sign stands before it. Such a bound of a slice counts from the end."""
    return isinstance(node, Call) and node.function == "-"


def written_number(node: Node) -> float | None:
    """The value of a number as it is typed, with or without a minus sign."""
    match node:
        case Number(bool()):
            return None
        case Number(value):
            return value
        case Call("-", (Number(value),)):
            return -value
    return None
