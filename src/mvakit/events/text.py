"""Read delimited text. Arrow parses it, and the rest only finds the rows and their layout."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mvakit.arrays import Int64
from mvakit.errors import Error, located
from mvakit.events import arrow, storage
from mvakit.events.cells import looks_numeric
from mvakit.events.layout import Layout
from mvakit.events.lines import (
    Block,
    bytes_of,
    is_blank,
    is_comment,
    open_text,
    row_blocks,
    split,
    tidied,
)
from mvakit.events.sniffing import sample, sniff
from mvakit.events.source import Source
from mvakit.expressions import Table
from mvakit.runtime import threads

_TOTAL = re.compile(r'\s*("?(?:grand total|totals?|sum|average)):?"?[,;|\s]', re.IGNORECASE)
# What may be a row of totals, a rule or a row without values.
_ODD_ROW = r'"?(grand total|totals?|sum|average)\b|[\s\xa0\x1a"=+:|SEPARATOR-]*$'
_ERROR_CODE = re.compile(r"##+|#[A-Z][A-Z/_]+[!?]?")  # such as #NV, from a German spreadsheet


class TextSource(Source):
    ignores_case = True

    def __init__(self, path: str, columns: Sequence[str] | None, given: Layout) -> None:
        self.name, self._path, self._given = path, storage.anchored(path), given
        self.fingerprint = storage.fingerprint(self._path)
        comments, lines = sample(self._blocks(given.skip_rows or 0), given.comment_mark)
        with located(path):
            self._format = sniff(comments, lines, columns, given)
        self._unnamed = not columns and not self._format.header
        self.schema, self.layout = self._format.schema, self._format.sentence
        if not self._format.has_events and not next(self._tables([], 0, 1), None):
            self.n_entries = 0

    @property
    def n_heading_lines(self) -> int:
        """The lines above the events: a title, comments and the header."""
        return self._format.first_line - 1

    def _blocks(self, skip: int) -> Iterator[Block]:
        with open_text(self._path, self.name, self._given.encoding) as file:
            yield from row_blocks(file, self.name, skip, self._given.comment_mark)

    def _advice(self, name: str) -> str:
        if self._unnamed:
            return (
                f"It has no header. Name its {len(self.schema)} columns with `columns` (--columns)."
            )
        return f"{super()._advice(name)} It was read so: {self.layout}"

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        """One block is read first, which is all that a look at the file needs, and then several."""
        n_read, blocks, at_once = 0, self._blocks(self._format.first_line - 1), 1
        while (stop is None or n_read < stop) and (batch := list(islice(blocks, at_once))):
            parts, at_once = [], threads.count()
            for block in threads.parallel(self._events, batch):
                entries = np.arange(n_read, n_read := n_read + len(block.rows))
                if (
                    wanted := (entries >= start) & (entries < (n_read if stop is None else stop))
                ).any():
                    parts.append((block.take(wanted), entries[wanted]))
            yield from threads.parallel(lambda part: self._table(names, *part), parts)

    def _events(self, block: Block) -> Block:
        """The rows that are not empty, comments or the header again."""
        header = self._format.header.text if self._format.header else ""
        # A row that starts with a digit needs no closer look, nor does most of the rest.
        data, edges = bytes_of(block.rows)
        first = data[edges[:-1] + (data[edges[:-1]] == ord("-"))]
        digits = set("0123456789") - {self._given.comment_mark[:1], header[:1]}
        unsure = np.flatnonzero(~np.isin(first, [ord(digit) for digit in digits]))
        starts = [self._given.comment_mark, header.strip()[:40]]
        odd = [_ODD_ROW, *(re.sub(r"(?a)\W", _escaped, start) for start in starts if start)]
        pattern = rf"(?i)^[\s\xa0]*({'|'.join(odd)})".replace(
            "SEPARATOR", _escaped(self._format.separator)
        )
        unsure = unsure[
            arrow.from_arrow(pc.match_substring_regex(block.rows.take(unsure), pattern))
        ]
        keep = np.ones(len(block.rows), bool)
        keep[unsure] = [self._is_event(line, row, header) for line, row in block.numbered(unsure)]
        return block.take(keep)

    def _is_event(self, line: int, row: str, header: str) -> bool:
        if is_comment(row, self._given.comment_mark):
            if self._given.comment is None and self._could_be_event(row):
                raise Error(
                    f"{self.name}: line {line} starts with #, and may be a comment or an event. "
                    "Say which in `layout`: --layout 'comment=#', or --layout comment= for none."
                )
            return False
        if self._given.comment is None and (total := _TOTAL.match(row)):
            raise Error(
                f"{self.name}: line {line} may be a row of totals. Remove it, or say in `layout` "
                f"to skip it (--layout 'comment={total[1]}') or to keep it (--layout comment=)."
            )
        is_header = row == header and len(self.schema) > 1
        return not is_header and not is_blank(row, self._format.separator)

    def _could_be_event(self, comment: str) -> bool:
        """Whether a line that starts with # has a fitting value for each column."""
        cells, columns = split(comment, self._format.separator), self.schema.values()
        if len(cells) < len(columns) or any(cells[len(columns) :]):
            return False
        if not self._format.has_events:
            return any(map(looks_numeric, cells))
        return all(
            column.kind == "text"
            or (len(columns) > 1 and _ERROR_CODE.fullmatch(cell))
            or self._format.numbers.column(pa.array([cell], pa.large_string())).dtype != object
            for cell, column in zip(cells, columns, strict=False)
        )

    def _table(self, names: list[str], block: Block, entries: Int64) -> Table:
        cells, columns = self._cells(names, block), {}
        for name in names:
            if self.schema[name].kind == "text":
                coded = cells[name].chunk(0).dictionary_encode()
                texts = np.array([text.strip() for text in coded.dictionary.to_pylist()], object)
                columns[name] = texts[coded.indices.to_numpy()]
            else:
                columns[name] = self._format.numbers.column(cells[name].chunk(0))
        locate = partial(_line_of_entry, block.line_numbers, int(entries[0]))
        return Table(columns, entries, self.name, locate)

    def _cells(self, names: list[str], block: Block) -> pa.Table:
        separator, width, wanted = (
            self._format.separator,
            len(self.schema),
            names or [*self.schema][:1],
        )
        data, misfits = tidied(block.rows, separator, width), []

        def note(row: csv.InvalidRow) -> str:
            misfits.append(row)
            return "error"

        with suppress(pa.ArrowInvalid):
            table = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(
                    column_names=[*self.schema], use_threads=False, block_size=len(data) + 1
                ),
                csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=note,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.large_string()),
                    include_columns=wanted,
                    check_utf8=False,
                ),
            )
            if len(table) == len(block.rows):
                return table
        if not misfits:
            raise Error(
                f"{self.name}: quotation marks do not pair up after line {block.line_numbers[0]}."
            )
        ((line, row),) = block.numbered([misfits[0].number - 1])
        raise Error(
            f"{self.name}: line {line} has {misfits[0].actual_columns} values, not {width}: "
            f"{row[:60]!r}. Mend it, or correct the layout with `layout` (--layout). {self.layout}"
        )


def _escaped(sign: str | re.Match[str]) -> str:
    """One character, as Arrow's patterns take it."""
    return f"\\x{{{ord(sign[0]):x}}}"


def _line_of_entry(line_numbers: Int64, first_entry: int, entry: int) -> str:
    return f"line {line_numbers[entry - first_entry]}"
