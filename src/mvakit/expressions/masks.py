"""Whether a list in brackets is a mask or a list of indices.

RDataFrame takes any list there for a mask, and `TTree::Draw` takes it for indices.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from mvakit.errors import Error
from mvakit.expressions.nodes import Call, Name, Node, Number, OperatorChain
from mvakit.expressions.values import Value

# What the text of an expression tells of the integers that it gives.
Role = Literal["mask", "indices"]

_KEEP_ROLE = ("[]", "[:]", "Take", "Reverse", "Sort", "Concatenate")


class MaskOrIndices(Error):
    @classmethod
    def of(cls, index: Node) -> "MaskOrIndices":
        name = index.name if isinstance(index, Name) else "(...)"
        return cls(
            f"x[{name}] can mean two things: {name} is not boolean, but is as long as the list and "
            f"looks like flags. For a mask write x[{name} != 0], and for indices Take(x, {name})."
        )


def role_of(node: Node, named: Mapping[str, Role]) -> Role | None:
    """`named` has the roles of the named columns."""
    match node:
        case Name(name):
            return named.get(name)
        case OperatorChain(("&" | "|", *_)):
            return "mask"
        case Call("Argsort" | "Iteration$"):
            return "indices"
        case Call(function, operands) if function in _KEEP_ROLE:
            return role_of(operands[0], named)
    return None


def looks_like_flags(index: Value, indexed: Value) -> bool:
    """Whether it has an element for each of the list's, and is only 0 and 1 or no valid index."""
    if len(index.list_lengths) != 1 or not indexed.list_lengths:
        return False
    lengths = index.list_lengths[0]
    if not np.array_equal(lengths, indexed.list_lengths[0]):
        return False
    known = np.broadcast_to(~index.missing(), lengths.sum())
    values = np.broadcast_to(index.data, known.shape)[known]
    if not len(values) or values.min() < 0:
        return False
    return bool(values.max() <= 1 or (values >= lengths.repeat(lengths)[known]).any())


def with_booleans(node: Node, columns: tuple[str, ...]) -> Node:
    """The tree that reads these columns as booleans, even from a file that has integers there."""
    if isinstance(node, Name) and node.name in columns:
        return OperatorChain(("!=",), (node, Number(0)))
    if isinstance(node, Call | OperatorChain):
        return replace(node, operands=tuple(with_booleans(part, columns) for part in node.operands))
    return node
