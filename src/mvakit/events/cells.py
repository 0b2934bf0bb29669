"""From the cells of a text table to numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mvakit.arrays import Array, Bool
from mvakit.errors import Error
from mvakit.events import arrow
from mvakit.events.layout import Layout
from mvakit.events.lines import bytes_of, strings_of
from mvakit.expressions.table import UnparsedText

_PROBED_CELLS = 64
_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)"
_PLAIN = re.compile(r"[+-]?((\d++\.?\d*+|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.ASCII)
_WITH_MARKS = re.compile(r"[+-]?[.,]?\d([\d.,]|['’\xa0\u202f]\d)*([ed][+-]?\d+)?", re.ASCII)
_SPACES = "\xa0\u202f "


def _grouped(thousands: str, decimal: str) -> re.Pattern[str]:
    """Matches a number whose digits come in groups of three, as in 1,234.5."""
    return re.compile(rf"[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{decimal}]\d*)?", re.ASCII)


_COMMA_GROUPS, _POINT_GROUPS = _grouped(",", "."), _grouped(".", ",")


def _normalised(cell: str) -> str:
    return cell.lower().replace("−", "-")


@lru_cache(maxsize=1 << 16)  # finding the layout asks several times of each cell
def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number in any convention."""
    cell = _normalised(cell)
    if _PLAIN.fullmatch(cell) or cell in ("true", "false"):
        return True
    if not _WITH_MARKS.fullmatch(cell):
        return False
    marks = cell.count(",") + cell.count(".")
    return marks < 2 or bool(_COMMA_GROUPS.fullmatch(cell) or _POINT_GROUPS.fullmatch(cell))


@dataclass(frozen=True)
class NumberFormat:
    """How a file writes numbers. `decimal` is None where its first rows hold only integers."""

    decimal: str | None
    thousands: str | None
    missing: tuple[str, ...]

    @classmethod
    def found_in(cls, cells: list[tuple[int, str]], given: Layout) -> "NumberFormat":
        """From numeric cells, each with its line."""
        decimal = given.decimal or {",": ".", ".": ","}.get(given.thousands or "")
        commas = [(line, _normalised(cell)) for line, cell in cells if "," in cell]
        points = [(line, _normalised(cell)) for line, cell in cells if "." in cell]
        if decimal is None and (commas or points):
            decimal = _decimal_mark(commas, points)
        thousands = given.thousands
        if thousands is None and decimal:
            others, groups = (commas, _COMMA_GROUPS) if decimal == "." else (points, _POINT_GROUPS)
            # 1.234 alone may be a stray fraction, but 1.234,5 and 1.234.567 cannot.
            sure = given.decimal == "." or any(decimal in c or len(c) > 8 for _, c in others)
            if others and sure and all(groups.fullmatch(cell) for _, cell in others):
                thousands = "," if decimal == "." else "."
        return cls(decimal, thousands, given.missing_words)

    def column(self, cells: pa.Array) -> Array:
        """Numbers from Arrow's strings. Text that is no number stays, to be reported on use.

        The cells are brought into the form that Arrow converts, as far as they need it.
        """
        plain = _translated(cells, b",.", b".,") if self.decimal == "," else cells
        steps = self._without_padding, self._without_groups, self._without_words
        for step in steps:
            if _are_numbers(plain[:_PROBED_CELLS]):
                with suppress(pa.ArrowInvalid):
                    return _cast(plain)
            plain = step(plain, cells)
        is_text = pc.invert(pc.match_substring_regex(plain, f"^{_NUMBER}$")).fill_null(False)
        numbers = _cast(pc.if_else(is_text, None, plain))
        if not is_text.true_count:
            return numbers
        values = np.array(numbers.tolist(), object)
        texts = [UnparsedText(text.strip()) for text in cells.filter(is_text).to_pylist()]
        values[is_text.to_numpy(zero_copy_only=False)] = np.array(texts, object)
        return values

    def _without_padding(self, plain: pa.Array, cells: pa.Array) -> pa.Array:
        """Also without the words for a missing value, and with Fortran's exponent as e."""
        trimmed = _trimmed(cells)
        plain = _translated(trimmed if plain is cells else _trimmed(plain), b"dD", b"ee")
        data, edges = bytes_of(trimmed)
        # A word for a missing value seldom ends in a digit, and looking one up takes time.
        may_end_in_digit = any(word[-1:].isdigit() for word in self.missing)
        unsure = np.arange(len(cells))
        if len(data) and not may_end_in_digit:
            unsure = np.flatnonzero((data[edges[1:] - 1] - ord("0") > 9) | (np.diff(edges) == 0))
        present = np.ones(len(cells), bool)
        words = pa.array(self.missing, cells.type)
        present[unsure] = ~arrow.from_arrow(pc.is_in(trimmed.take(unsure), words))
        return plain if present.all() else strings_of(*bytes_of(plain), present)

    def _without_groups(self, plain: pa.Array, cells: pa.Array) -> pa.Array:
        """Without the signs between thousands. Commas and points have been swapped by now."""
        signs = {None: "'’" + _SPACES[:2], " ": _SPACES[::-1], "'": "'’"}.get(self.thousands, ",")
        text = bytes_of(plain)[0].tobytes()
        found = [sign for sign in signs if sign.encode()[0] in text]
        if not found:
            return plain
        from mvakit.events.digit_groups import without_groups

        for other in (sign for sign in found if sign != signs[0]):
            plain = pc.replace_substring(plain, other, signs[0])
        data, edges = without_groups(*bytes_of(plain), ord(signs[0]))
        return strings_of(data, edges, _present(plain))

    def _without_words(self, plain: pa.Array, cells: pa.Array) -> pa.Array:
        plain = pc.ascii_lower(pc.utf8_trim_whitespace(plain))
        for word, digit in ("true", "1"), ("false", "0"):
            plain = pc.if_else(pc.equal(plain, word), pa.scalar(digit, plain.type), plain)
        plain = pc.replace_substring(plain, "−", "-")
        if self.decimal is None:  # the first fraction may have a comma, unless it looks like 1,234
            unclear = pc.match_substring_regex(plain, f"^{_COMMA_GROUPS.pattern}$")
            plain = pc.if_else(unclear, plain, _translated(plain, b",", b"."))
        return plain


def _trimmed(cells: pa.Array) -> pa.Array:
    is_padded = bytes_of(cells)[0].min(initial=255) <= ord(" ")
    return pc.ascii_trim_whitespace(cells) if is_padded else cells


def _translated(cells: pa.Array, old: bytes, new: bytes) -> pa.Array:
    data, edges = bytes_of(cells)
    text = data.tobytes()
    if not any(byte in text for byte in old):
        return cells
    changed = np.frombuffer(text.translate(bytes.maketrans(old, new)), np.uint8)
    return strings_of(changed, edges, _present(cells))


def _present(cells: pa.Array) -> Bool | None:
    return arrow.from_arrow(cells.is_valid()) if cells.null_count else None


def _are_numbers(cells: pa.Array) -> bool:
    """Arrow takes long over cells that it cannot convert, so a few are tried first."""
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64()) is not None
    return False


def _cast(cells: pa.Array) -> Array:
    """Integers if all cells are, so that ids stay exact, and floats otherwise."""
    floats = arrow.from_arrow(cells.cast(pa.float64()))
    missing = np.isnan(floats)
    if ((floats == np.trunc(floats)) | missing).all():
        digits = pc.if_else(missing, None, cells) if missing.any() else cells
        digits = pc.ascii_ltrim(digits, "+") if ord("+") in bytes_of(cells)[0] else digits
        for kind in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                digits[:_PROBED_CELLS].cast(kind)
                return arrow.from_arrow(digits.cast(kind))
    return floats


def _decimal_mark(commas: list[tuple[int, str]], points: list[tuple[int, str]]) -> str:
    for_comma = sum(not _COMMA_GROUPS.fullmatch(cell) for _, cell in commas)
    for_point = sum(not _POINT_GROUPS.fullmatch(cell) for _, cell in points)
    if for_comma > for_point:
        return ","
    if for_point or not commas or any(cell.count(",") > 1 for _, cell in commas):
        return "."
    line, cell = commas[0]
    raise Error(
        f"The comma in {cell!r} on line {line} may mark decimals or thousands. "
        "Say which in `layout`, as in --layout decimal=, or --layout thousands=,"
    )
