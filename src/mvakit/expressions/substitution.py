"""Replace the columns in an expression's text by other expressions."""

import re
from collections.abc import Mapping

from mvakit import limits
from mvakit.expressions.expression import parse
from mvakit.expressions.nodes import Name, OperatorChain

_TOKEN = re.compile(
    r"""  "[^"]*" | '[^']*' | \.?\d[\w.]* | \.size\s*\(
        | `(?P<quoted>(?:[^`]|``)*)`
        | @?(?P<sized>[^\W\d]\w*(?:\.\w+)*)\.size\s*\(\s*\)
        | (?P<name>[^\W\d]\w*(?:\.\w+|::[^\W\d]\w*)*\$?)(?P<call>\s*\()?""",
    re.VERBOSE,
)


def substitute(text: str, expressions: Mapping[str, str]) -> str:
    """Write out the columns that `expressions` has a text for.

    >>> substitute("log(ht) + good.size()", {"ht": "a + b", "good": "pt[pt > 30]"})
    'log((a + b)) + pt[pt > 30].size()'
    """
    tree = parse(text).tree
    if isinstance(tree, Name):
        return expressions.get(tree.name, text)
    length = len(text)

    def written_out(token: re.Match[str]) -> str:
        nonlocal length
        name = token["sized"] or token["name"] or (token["quoted"] or "").replace("``", "`")
        if token["call"] or name not in expressions or name not in parse(text).columns:
            return token[0]
        length += len(expressions[name])
        limits.EXPRESSION_LENGTH.check(length, "With its named columns written out, an expression")
        return as_operand(expressions[name]) + (".size()" if token["sized"] else "")

    return _TOKEN.sub(written_out, text)


def as_operand(text: str) -> str:
    tree = parse(text).tree
    is_operator = isinstance(tree, OperatorChain) or getattr(tree, "function", "") in (
        "-",
        "!",
        "?:",
    )
    return f"({text})" if is_operator or text.lstrip().startswith("+") else text
