"""What a user can say about the layout of a text table. Anything unsaid is worked out."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from mvakit.errors import Error, check_choice

SEPARATORS = {",": "comma", "\t": "tab", ";": "semicolon", "|": "bar", " ": "space"}
_BY_NAME = {name: sign for sign, name in SEPARATORS.items()} | {"\\t": "\t", "whitespace": " "}
_WANTED = {
    "separator": "comma, tab, semicolon, bar, space or another sign",
    "decimal": "'.' or ','",
    "thousands": "one of , . ' and space",
    "skip_rows": "a number of lines",
    "header": "true or false",
    "comment": "the text that starts a comment line, or '' for none",
    "missing": "a word or a list of words; numbers go in the analysis' own `missing`",
    "encoding": "an encoding such as utf-16 or latin-1",
}


@dataclass(frozen=True)
class Layout:
    separator: str | None = None  # a space stands for any run of spaces and tabs
    decimal: str | None = None
    thousands: str | None = None
    skip_rows: int | None = None  # lines before the header, or before the events if there is none
    header: bool | None = None
    comment: str | None = None
    missing: tuple[str, ...] = ()  # besides the usual spellings
    encoding: str = "utf-8-sig"

    @property
    def comment_mark(self) -> str:
        return "#" if self.comment is None else self.comment

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> "Layout":
        if not isinstance(keys, Mapping):
            raise Error(f"layout holds keys and values, such as separator: tab, not {keys!r:.60}.")
        for key in keys:
            check_choice("A key of layout", key, (field.name for field in fields(cls)))
        given = {key: value for key, value in keys.items() if value is not None}
        layout = cls(**{key: _checked(key, value) for key, value in given.items()})
        if layout.decimal and layout.decimal == layout.thousands:
            raise Error("layout: decimal and thousands must differ.")
        return layout


def parse_layout(items: Iterable[str]) -> dict[str, str]:
    """The layout that flags of the form `KEY=VALUE` give.

    >>> parse_layout(["separator=;", "skip_rows=2"])
    {'separator': ';', 'skip_rows': '2'}
    """
    keys = {}
    for item in items:
        key, equals, value = item.partition("=")
        if not equals:
            raise Error(f"--layout takes KEY=VALUE, such as separator=tab, not {key!r}.")
        keys[key] = value
    Layout.of(keys)
    return keys


def _checked(key: str, value: Any) -> Any:
    text = _BY_NAME.get(str(value), str(value))
    match key:
        case "separator" if len(text) == 1 and text.isascii() and not text.isalnum():
            if text not in '"\r\n\0':
                return text
        case "decimal" if text in (".", ","):
            return text
        case "thousands" if text in (".", ",", "'", " "):
            return text
        case "skip_rows" if text.isdecimal() and len(text) < 19:
            return int(text)
        case "header" if text.lower() in ("true", "false", "yes", "no"):
            return text.lower() in ("true", "yes")
        case "comment" if isinstance(value, str):
            return value
        case "missing":
            words = tuple(map(str, value if isinstance(value, list | tuple) else [value]))
            if not any(sign.isdigit() for word in words for sign in word):
                return words
        case "encoding" if _is_encoding(text):
            return "utf-8-sig" if text.lower() in ("utf-8", "utf8") else text
    raise Error(f"layout: {key} cannot be {value!r:.60}. Give {_WANTED[key]}.")


def _is_encoding(name: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        return False
    return True
