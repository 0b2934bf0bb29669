"""From a text file to numbered rows, and from a row to its cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mvakit import limits
from mvakit.arrays import Bool, Int64, UInt8
from mvakit.errors import Error
from mvakit.events import storage

BLOCK_CHARACTERS = 1 << 22
_QUOTED_CELL = re.compile(r'(?<![^,;|\s])"(?:[^"]|"")*+"')
_OPENING_QUOTE = re.compile(r'(?:^|[,;|\t]) *"')
SPREADSHEET_ERROR = re.compile(r"#(N/A|[¡¿]?[^\Wa-z]+(/0)?[!?](?! +[a-z]))")  # as in #DIV/0!
_SPACES = " \t\xa0\x0c\x1a"
_ENCODING = (
    "If it is text, name its encoding in `layout`, as in --layout encoding=utf-16 or latin-1."
)


class Block(NamedTuple):
    """Rows with their newlines. A row is a line, or several that a quoted cell spans."""

    line_numbers: Int64
    rows: pa.LargeStringArray

    def take(self, chosen: Bool) -> "Block":
        return self if chosen.all() else Block(self.line_numbers[chosen], self.rows.filter(chosen))

    def numbered(self, places: Iterable[int]) -> Iterator[tuple[int, str]]:
        return ((int(self.line_numbers[k]), self.rows[k].as_py()[:-1]) for k in places)


def bytes_of(texts: pa.Array) -> tuple[UInt8, Int64]:
    """The bytes of Arrow's strings, and the offsets at which they start and the last one ends."""
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]], edges - edges[0]


def strings_of(data: UInt8, edges: Int64, present: Bool | None = None) -> pa.LargeStringArray:
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = pa.py_buffer(edges), pa.py_buffer(data), validity
    return pa.LargeStringArray.from_buffers(len(edges) - 1, *buffers)


@contextmanager
def open_text(path: str, name: str, encoding: str) -> Iterator[IO[str]]:
    with storage.reading(name), storage.open_unpacked(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding)
        except UnicodeError:
            raise Error(
                f"{name} is not {encoding.removesuffix('-sig')} text, nor any kind of file that "
                f"mvakit knows. {_ENCODING}"
            ) from None


def row_blocks(file: IO[str], name: str, skip: int, comment: str) -> Iterator[Block]:
    """The rows after the first `skip` lines."""
    first_line, unfinished = 1, ""  # the lines so far of a row whose quote is still open
    for text in _whole_lines(file, name):
        data = np.frombuffer((text := unfinished + text).encode(), np.uint8)
        edges = np.append(0, np.flatnonzero(data == ord("\n")) + 1)
        lines = Block(first_line + np.arange(len(edges) - 1), strings_of(data, edges))
        starts_row, opened = lines.line_numbers > skip, None
        if '"' in text:
            n_quotes = np.diff(np.searchsorted(np.flatnonzero(data == ord('"')), edges))
            for number, line in lines.numbered(np.flatnonzero(starts_row & (n_quotes % 2 == 1))):
                if opened is not None:
                    starts_row[opened + 1 : number - first_line + 1], opened = False, None
                elif _opens_quote(line, comment):
                    opened = number - first_line
        n_whole = len(starts_row) if opened is None else opened
        first_line, unfinished = first_line + n_whole, data[edges[n_whole] :].tobytes().decode()
        limits.TEXT_LINE_BYTES.check(
            len(unfinished), f"{name}: the quote that opens on line {first_line}"
        )
        kept = np.flatnonzero(starts_row[:n_whole])
        yield Block(lines.line_numbers[kept], strings_of(data, edges[np.append(kept, n_whole)]))
    if unfinished:
        raise Error(f"{name}: a quotation mark on line {first_line} is never closed.")


def _whole_lines(file: IO[str], name: str) -> Iterator[str]:
    while text := file.read(BLOCK_CHARACTERS):
        if not text.endswith("\n"):
            rest = file.readline(limits.TEXT_LINE_BYTES.most + 1)
            length = len(text) - text.rfind("\n") - 1 + len(rest)
            limits.TEXT_LINE_BYTES.check(length, f"A line of {name}")
            text += rest
        if "\0" in text:
            raise storage.Damaged(
                f"{name} holds zero bytes, so it is damaged or binary. {_ENCODING}"
            )
        yield (text if text.endswith("\n") else text + "\n").replace("\ufeff", "")


def _opens_quote(line: str, comment: str) -> bool:
    """Whether a lone quotation mark starts a cell, unlike the one in `5" tube`."""
    return not is_comment(line, comment) and bool(
        _OPENING_QUOTE.search(_QUOTED_CELL.sub("x", line))
    )


def split(row: str, separator: str) -> list[str]:
    """A row's cells, without quotes and outer spaces. It serves only to find the layout."""
    if '"' not in row:
        return row.split() if separator == " " else [cell.strip() for cell in row.split(separator)]
    if separator == " ":
        row = row.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([row], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = row.split(separator)
    return [cell.strip() for cell in cells]


def is_comment(row: str, comment: str) -> bool:
    row = row.lstrip()
    return bool(comment) and row.startswith(comment) and not SPREADSHEET_ERROR.match(row)


def is_blank(row: str, separator: str) -> bool:
    """Whether a row has no value, or is only a rule drawn under a header."""
    rest = row.strip(_SPACES + separator + '"' if separator in row else _SPACES)
    is_rule = len(rest) > 2 and ("--" in rest or "==" in rest)
    return not rest or (is_rule and not rest.strip("-=+:| \t" + separator))


def tidied(rows: pa.Array, separator: str, width: int) -> UInt8:
    """The rows as Arrow reads them: with no padding before a quote or between spaces, and no empty
    cells beyond the last column."""
    data, edges = bytes_of(rows)
    mark, newline, text = ord(separator), ord("\n"), data.tobytes()
    if separator != " " and b'"' in text and b" " in text and b' "' in text:  # the last is slow
        padded = rf'(^|\x{mark:02x}) +"'
        data, edges = bytes_of(pc.replace_substring_regex(rows, padded, r'\1"'))
    if separator != " " and not np.isin(data[edges[1:] - 2], [mark, ord(" ")]).any():
        return data
    if separator == " " and b"\t" in text:
        data = np.frombuffer(text.replace(b"\t", b" "), np.uint8)
    is_mark = data == mark
    if b'"' in text:
        n_before = np.append(0, np.cumsum(data == ord('"'), dtype=np.uint8)).astype(np.uint8)
        is_mark &= (n_before[1:] - n_before[edges[:-1]].repeat(np.diff(edges))) % 2 == 0
    if separator == " ":
        # Only the last space of a run stays, unless the run starts or ends its row.
        before_value = np.append((~is_mark[1:]) & (data[1:] != newline), False)
        data = data if (kept := before_value | ~is_mark).all() else data[kept]
        leading = (data == mark) & np.append(True, data[:-1] == newline)
        return data[~leading] if leading.any() else data
    marks = np.flatnonzero(is_mark)
    first, stop = np.searchsorted(marks, edges[:-1]), np.searchsorted(marks, edges[1:])
    long = np.flatnonzero(stop - first >= width)
    if not len(long):
        return data
    # The rest of a long row, from the separator after its last column, goes if it holds no value.
    pieces = np.r_[
        0, np.column_stack([marks[first[long] + width - 1], edges[long + 1] - 1]).ravel(), len(data)
    ]
    parts = strings_of(data, pieces)
    is_empty = pc.equal(pc.ascii_trim(parts, f' "{separator}'), "").to_numpy(zero_copy_only=False)
    return bytes_of(parts.filter(~is_empty | (np.arange(len(parts)) % 2 == 0)))[0]
