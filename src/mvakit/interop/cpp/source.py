"""C++ text in the making: literals, arrays, functions and the helpers that they call."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files

import numpy as np

from mvakit.arrays import Array

_TYPES = {
    "float64": ("double", "{!r}"),
    "float32": ("float", "{:.8e}f"),
    "int64": ("int", "{}"),
    "int32": ("int", "{}"),
    "int8": ("std::int8_t", "{}"),
    "bool": ("bool", "{:d}"),
    "uint32": ("std::uint32_t", "{}"),
    "uint64": ("std::uint64_t", "{:#x}"),
}
_UNSAFE = re.compile(rb"[^A-Za-z0-9 _.,:;()\[\]{}<>=!&|^%$@#~'`+*/-]|(?<=\*)/|(?<=/)[*/]")


def text_literal(text: str) -> str:
    r"""Anything that could end a string, or be taken for a comment or trigraph, is in octal.

    >>> print(text_literal('pt[0] "??/ */\n'))
    "pt[0] \042\077\077/ *\057\012"
    """
    escaped = _UNSAFE.sub(lambda found: b"\\%03o" % found[0][0], text.encode(errors="replace"))
    return f'"{escaped.decode()}"'


def number(value: float | np.floating) -> str:
    form = _TYPES["float32" if isinstance(value, np.float32) else "float64"][1]
    return _named(form.format(float(value)))


def _named(numbers: str) -> str:
    return re.sub("inff?", "infinite", re.sub("nanf?", "absent", numbers))


def loop(count: int, statement: str, index: str = "j") -> str:
    return f"for (Index {index} = 0; {index} < {count}; ++{index}) {statement}"


@dataclass
class Source:
    layout: str
    pieces: list[str] = field(default_factory=list)
    helpers: set[str] = field(default_factory=lambda: {"always"})
    layouts: set[str] = field(default_factory=set)  # that forests have taken
    _arrays: dict[tuple[str, bytes], str] = field(default_factory=dict)

    def helper(self, name: str) -> str:
        self.helpers.add(name)
        return name

    def array(self, values: Array) -> str:
        """The name of a constant that holds these, flat. C++ has no empty arrays."""
        flat = values.ravel() if values.size else np.zeros(1, values.dtype)
        if (key := (flat.dtype.name, flat.tobytes())) not in self._arrays:
            kind, form = _TYPES[flat.dtype.name]
            items = list(map(form.format, flat.tolist()))
            step = max(96 // (max(map(len, items)) + 2), 1)
            lines = ",\n  ".join(", ".join(items[k : k + step]) for k in range(0, len(items), step))
            name = self._arrays[key] = f"data{len(self._arrays)}"
            self.pieces.append(f"inline constexpr {kind} {name}[] = {{\n  {_named(lines)}}};\n")
        return self._arrays[key]

    def arrays(self, *each: Array) -> list[str]:
        return [self.array(values) for values in each]

    def function(
        self,
        stem: str,
        statements: Iterable[str],
        form: str = "void {}([[maybe_unused]] const double* x, double* y)",
    ) -> str:
        body = "\n  ".join(statements)
        name = f"{stem}{len(self.pieces)}"
        self.pieces.append(f"inline {form.format(name)} {{\n  {body}\n}}\n")
        return name

    def text(self) -> str:
        library = files(__package__).joinpath("helpers.hpp").read_text("utf-8")
        sections = (section.split("\n", 1) for section in library.split("\n//// ")[1:])
        return "\n".join([*(code for name, code in sections if name in self.helpers), *self.pieces])
