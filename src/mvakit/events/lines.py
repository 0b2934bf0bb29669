"""From a text file to numbered rows, and from a row to its cells."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import PurePath
from typing import IO

from mvakit import limits
from mvakit.errors import Error
from mvakit.events import storage

BLOCK_CHARACTERS = 1 << 21
_PACKINGS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_CLOSED_QUOTES = re.compile(r'(?<![^,;|\s])"(?:[^"]|"")*+"')
_OPENING_QUOTE = re.compile(r'(?:^|[,;|\t]) *"')
_ENCODING = (
    "If it is text, name its encoding in `layout`, as in --layout encoding=utf-16 or latin-1."
)

Rows = tuple[list[int], list[str]]  # line numbers, and the text that starts on each


@contextmanager
def open_text(path: str, name: str, encoding: str) -> Iterator[IO[str]]:
    packing = _PACKINGS.get(
        PurePath(path.partition("?")[0] if "://" in path else path).suffix.lower()
    )
    with storage.reading(name), storage.open_binary(path) as file:
        try:
            unpacked = import_module(packing).open(file) if packing else file
            yield io.TextIOWrapper(unpacked, encoding)
        except UnicodeError:
            raise Error(
                f"{name} is not {encoding.removesuffix('-sig')} text, nor ROOT, Parquet, HDF5 or "
                f".npz. {_ENCODING} If it is packed, its name must end in .gz, .bz2 or .xz."
            ) from None


def row_blocks(file: IO[str], name: str, skip: int, comment: str) -> Iterator[Rows]:
    """The rows after `skip` lines. A row is a line, or several where a quoted cell spans them."""
    number, first, size = 1, 0, 0
    pending: list[str] = []
    for text in _whole_lines(file, name):
        lines = text.split("\n")
        numbers = list(range(number, number := number + len(lines)))
        if (drop := skip - numbers[0] + 1) > 0:
            numbers, lines = numbers[drop:], lines[drop:]
        if not pending and '"' not in text:
            yield numbers, lines
            continue
        rows: Rows = [], []
        for at, line in zip(numbers, lines, strict=True):
            odd = line.count('"') % 2
            if pending or (odd and _opens_quote(line, comment)):
                first, size = (first, size + len(line) + 1) if pending else (at, len(line))
                limits.TEXT_LINE_BYTES.check(size, f"{name}: the quote that opens on line {first}")
                pending.append(line)
                if len(pending) == 1 or not odd:
                    continue
                at, line, pending = first, "\n".join(pending), []
            rows[0].append(at)
            rows[1].append(line)
        yield rows
    if pending:
        raise Error(f"{name}: a quotation mark on line {first} is never closed.")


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
        yield text.removesuffix("\n").replace("\ufeff", "")


def _opens_quote(line: str, comment: str) -> bool:
    if is_comment(line, comment):
        return False
    return bool(_OPENING_QUOTE.search(_CLOSED_QUOTES.sub("x", line)))


def split(row: str, separator: str) -> list[str]:
    """A row's cells, without quotes and outer spaces."""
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
    return bool(comment) and row.startswith(comment) and not row.startswith("#N/A")


def is_blank(row: str, separator: str) -> bool:
    """Whether a row is empty, or only a rule drawn under a header."""
    rest = row.strip(separator + ' \t\xa0\x0c\x1a"' if separator in row else " \t\xa0\x0c\x1a")
    return not rest or (rest[0] in "-=+:" and len(rest) > 2 and _is_rule(rest, separator))


def _is_rule(row: str, separator: str) -> bool:
    return not row.strip("-=+:| \t" + separator) and ("--" in row or "==" in row)
