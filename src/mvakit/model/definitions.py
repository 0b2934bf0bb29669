"""Named columns. Each is an expression of the file's columns and of those named before it."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from mvakit import limits
from mvakit.expressions import Expression, Table, define, parse
from mvakit.expressions.masks import Role, role_of
from mvakit.expressions.nodes import Call, Name, Node, OperatorChain

# Pairs of a name and an expression, in order. A name may be that of a column, which it replaces.
Definitions = tuple[tuple[str, str], ...]


def trace(definitions: Definitions, expressions: Iterable[str]) -> tuple[Definitions, list[str]]:
    """The definitions that these expressions need, and the columns of the file that all read.

    >>> trace((("pt", "pt * 1.1"), ("unused", "eta"), ("ratio", "pt / m")), ["log(ratio)"])
    ((('pt', 'pt * 1.1'), ('ratio', 'pt / m')), ['m', 'pt'])
    """
    wanted = dict.fromkeys(name for text in expressions for name in parse(text).columns)
    used = []
    for name, text in reversed(definitions):
        if name in wanted:
            del wanted[name]
            wanted |= dict.fromkeys(parse(text).columns)
            used.append((name, text))
    return tuple(reversed(used)), list(wanted)


def split_at_first_use(
    definitions: Definitions, columns: tuple[str, ...]
) -> tuple[Definitions, Definitions]:
    """The definitions before the first that reads one of these columns, and the rest."""
    for index, (_, text) in enumerate(definitions):
        if not set(columns).isdisjoint(parse(text).columns):
            return definitions[:index], definitions[index:]
    return definitions, ()


def with_definitions(
    table: Table, definitions: Definitions, parsed: Callable[[str], Expression]
) -> Table:
    check_growth(definitions)
    for name, text in definitions:
        table = define(table, {name: parsed(text)})
    return table


@lru_cache(maxsize=64)
def roles_of(definitions: Definitions) -> Mapping[str, Role]:
    """The named columns that are known to be masks or indices."""
    roles: dict[str, Role] = {}
    for name, text in definitions:
        if role := role_of(parse(text).tree, roles):
            roles[name] = role
        else:
            roles.pop(name, None)
    return roles


@lru_cache(maxsize=64)
def check_growth(definitions: Definitions) -> None:
    """Refuse definitions that double a list again and again, before they take all memory."""
    copies: dict[str, int] = {}

    def copies_in(node: Node) -> int:
        if not isinstance(node, Call | OperatorChain):
            return copies.get(node.name, 1) if isinstance(node, Name) else 1
        counts = [copies_in(operand) for operand in node.operands]
        joins = isinstance(node, Call) and node.function == "Concatenate"
        return sum(counts) if joins else max(counts, default=1)

    for name, text in definitions:
        copies[name] = copies_in(parse(text).tree)
        limits.LIST_COPIES.check(copies[name], f"The named column {name!r}")
