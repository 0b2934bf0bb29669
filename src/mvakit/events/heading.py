"""Telling a text table's titles, header and row of units from its events."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from mvakit.errors import Error
from mvakit.events.cells import MISSING, looks_numeric
from mvakit.events.layout import Layout

_MOST_TITLES = 100
_BRANCH_LIST = re.compile(r"[\w.]+/[A-Za-z](:[\w.]+(/[A-Za-z])?)+")  # as for TTree::ReadFile
_UNIT = re.compile(
    r"[\[(](?![\d.,]+[\])]).*[\])]|[kMGT]?eV(/c\^?2?)?|m?rad|deg|[cmnuµk]?m|[mnuµp]?s|-|1"
)


@dataclass(frozen=True)
class Row:
    line: int
    text: str
    cells: list[str]

    @property
    def used(self) -> int:
        """The number of cells, less empty ones at the end."""
        return max((at + 1 for at, cell in enumerate(self.cells) if cell), default=0)


def numeric_columns(rows: list[Row], width: int, given: Layout) -> list[bool]:
    """A column is one of numbers if half its values are, so that stray text in it is reported."""
    votes, missing = [0] * width, {*MISSING, *given.missing}
    for row in rows:
        for at, cell in enumerate(row.cells[:width] if len(row.cells) >= width else ()):
            if cell not in missing:
                votes[at] += 1 if looks_numeric(cell.strip("()%-")) else -1
    return [vote >= 0 for vote in votes]


@dataclass(frozen=True)
class Heading:
    rows: list[Row]
    width: int
    separator: str
    given: Layout
    named: bool  # whether the user gives the names

    def find(self) -> tuple[Row | None, list[Row]]:
        """The header, if there is one, and the events."""
        rows, settled = self.rows, self.given.skip_rows is not None
        above = rows[: min(self._first_event(), 1 if settled else _MOST_TITLES)]
        candidates = [header for row in above if (header := self._as_header(row))]
        if candidates and self.given.header is not False:
            header = self._likeliest(candidates)
            events = [row for row in rows if row.line > header.line]
            return header, events[1:] if events and self._is_units(events[0]) else events
        kept = (at for at, row in enumerate(above) if settled or not self._is_title(row))
        first = next(kept, len(above))
        if self.given.header is None:
            self._refuse_doubt(rows[:first], rows[first:])
        if self.given.header and first < len(rows):
            return rows[first], rows[first + 1 :]
        return None, rows[first:]

    @cached_property
    def _numeric(self) -> list[bool]:
        with_numbers = [row for row in self.rows[1:] if any(map(looks_numeric, row.cells))]
        return numeric_columns(with_numbers or self.rows[1:], self.width, self.given)

    @cached_property
    def _used(self) -> int:
        return max(row.used for row in self.rows if len(row.cells) == self.width)

    @cached_property
    def _labels(self) -> set[tuple[int, str]]:
        """What the first events have in their columns of text."""
        first = self._first_event()
        events = [r for r in self.rows[first : first + 50] if not self._number_cells(r)[1]]
        texts = [at for at, numeric in enumerate(self._numeric) if not numeric]
        found = {(at, r.cells[at]) for r in events for at in texts if at < len(r.cells)}
        return {pair for pair in found if pair[1]} if any(self._numeric) else set()

    def _number_cells(self, row: Row) -> tuple[list[str], list[str]]:
        """What a row has in the columns of numbers: its numbers, and its words."""
        pairs = zip(row.cells, self._numeric, strict=False)
        cells = [c for c, numeric in pairs if numeric and c not in MISSING + self.given.missing]
        return [c for c in cells if looks_numeric(c)], [c for c in cells if not looks_numeric(c)]

    def _first_event(self) -> int:
        if not any(self._numeric):
            full = (at for at, row in enumerate(self.rows) if len(row.cells) == self.width)
            return 0 if self.named else next(full) + 1
        for at, row in enumerate(self.rows):
            numbers, words = self._number_cells(row)
            padded_title = 2 * row.used < self._used
            if len(row.cells) >= self.width and numbers and not words and not padded_title:
                return at
        return len(self.rows)

    def _as_header(self, row: Row) -> Row | None:
        if _BRANCH_LIST.fullmatch(text := row.text.strip()):
            return replace(row, cells=[part.partition("/")[0] for part in text.split(":")])
        if self.separator == " " and len(row.cells) > self.width:  # aligned names with spaces
            row = replace(row, cells=re.split(r"\s{2,}|\t", text))
        numbers, words = self._number_cells(row)
        fits = len(row.cells) == self.width or row.used == self._used
        filled = 2 * sum(map(bool, row.cells)) >= self._used + (self._used > 2)
        worded = words or not any(self._numeric)
        # Where the names are given, a row of numbers with a word in it is a faulty event.
        numbered = all(map(str.isdigit, numbers)) and not (numbers and self.named)
        doubtful = len(words) == 1 and (self.named or row.line > self.rows[0].line)
        labelled = doubtful and not self._labels.isdisjoint(enumerate(row.cells))
        return row if fits and filled and worded and numbered and not labelled else None

    def _likeliest(self, candidates: list[Row]) -> Row:
        def merit(row: Row) -> tuple[int, int]:
            return len(set(row.cells) - {""}), sum(map(str.isidentifier, row.cells))

        rows = [row for row in candidates if not self._is_units(row)] or candidates
        wordy = [row for row in rows if not any(map(looks_numeric, row.cells))] or rows
        # Between spaces, a title can have as many words as the table has columns.
        return max(wordy[::-1] if self.separator == " " else wordy, key=merit)

    def _is_units(self, row: Row) -> bool:
        numbers, words = self._number_cells(row)
        return bool(words) and all(map(_UNIT.fullmatch, words)) and set(numbers) <= {"1"}

    def _is_title(self, row: Row) -> bool:
        filled = [cell for cell in row.cells if cell not in MISSING]
        if len(row.cells) == self.width:
            return self.width > 2 and row.used == 1 and bool(self._number_cells(row)[1])
        return 2 * sum(map(looks_numeric, filled)) < len(filled)

    def _refuse_doubt(self, titles: list[Row], events: list[Row]) -> None:
        if titles and not self.named:
            raise Error(
                f"Line {titles[-1].line} has {titles[-1].used} names, but the rows have "
                f"{self.width} values. Give the names with `columns` (--columns), or the "
                "separator in `layout`, as in --layout separator=semicolon"
            )
        if events and _counts_columns(events[0], events[1:20]):
            raise Error(
                f"Line {events[0].line} may be an event, or a header that numbers the columns. "
                "Say which in `layout`, as in --layout header=true"
            )


def _counts_columns(row: Row, below: list[Row]) -> bool:
    """Whether a row is 0, 1, 2, ..., as pandas writes for unnamed columns, above fractions."""
    numbers = [cell for cell in row.cells if looks_numeric(cell)]
    others = (cell for other in below for cell in other.cells if looks_numeric(cell))
    counting = len(numbers) > 1 and numbers == [str(at) for at in range(len(numbers))]
    return counting and not all(cell.lstrip("-").isdigit() for cell in others)
