"""Working out a text table's layout from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mvakit import limits
from mvakit.errors import Error
from mvakit.events.cells import MISSING, Spelling, looks_numeric
from mvakit.events.layout import SEPARATORS, Layout
from mvakit.events.lines import is_blank, split
from mvakit.events.source import Column

_SAMPLE_CELLS = 20_000
_MOST_TITLES = 100
_BRANCH_LIST = re.compile(r"[\w.]+/[A-Za-z](:[\w.]+(/[A-Za-z])?)+")  # as for TTree::ReadFile
_UNIT = re.compile(r"[\[(].*[\])]|[kMGT]?eV(/c\^?2?)?|m?rad|deg|[cmnuµk]?m|[mnuµp]?s|-|1")


@dataclass(frozen=True)
class Row:
    line: int
    text: str
    cells: list[str]


@dataclass(frozen=True)
class Format:
    """How to read a file. `first_line` is the first that may hold an event."""

    separator: str
    comment: str
    first_line: int
    header: Row | None
    schema: dict[str, Column]
    spelling: Spelling
    notes: tuple[str, ...]


def is_comment(text: str, comment: str) -> bool:
    text = text.lstrip()
    return bool(comment) and text.startswith(comment) and not text.startswith("#N/A")


def sniff(lines: list[tuple[int, str]], columns: Sequence[str] | None, given: Layout) -> Format:
    comment = comment_mark(given)
    content = [(n, text) for n, text in lines if text.strip() and not is_comment(text, comment)]
    separator = given.separator or _separator([text for _, text in _sample(content, 300)])
    content = _sample([(n, text) for n, text in content if not is_blank(text, separator)], 1000)
    rows = [Row(n, text, split(text, separator)) for n, text in content]
    if not rows:
        raise Error("There is no table in it, only comments or empty lines.")
    width = _usual_width([row.cells for row in rows])
    limits.FEATURES.check(width, "Its number of columns")
    missing = {*MISSING, *given.missing}
    numeric = _numeric_columns(rows[len(rows) > 1 :], width, missing)
    header, events = _Heading(rows, width, numeric, given, separator, bool(columns)).find()
    if header is None and not columns and given.header is None and events:
        header = _commented_header(lines, events[0].line, comment, separator, width)
    names = _names(header, columns, events, width)
    numeric = _numeric_columns(events, len(names), missing)
    cells = [(r.line, c) for r in events for c, n in zip(r.cells, numeric, strict=False) if n]
    spelling = Spelling.found_in([pair for pair in cells if looks_numeric(pair[1])], given)
    schema = {}
    for at, name in enumerate(names):
        kind = Column("number", "number") if numeric[at] else Column("text", "text")
        schema[name or f"column{at + 1}"] = kind if name else Column("other", "unnamed")
    first_line = events[0].line if events else rows[-1].line + 1
    skipped = [
        row.line
        for row in rows
        if row.line < first_line and (not header or row.line != header.line)
    ]
    notes = _notes(separator, spelling, header, bool(columns), skipped)
    return Format(separator, comment, first_line, header, schema, spelling, notes)


def comment_mark(given: Layout) -> str:
    return "#" if given.comment is None else given.comment


def _sample(lines: list[tuple[int, str]], most: int) -> list[tuple[int, str]]:
    """The first lines: fewer of a wide table, but enough to get past any titles."""
    size = 0
    for count, (_, text) in enumerate(lines[:most]):
        if (size := size + len(text)) > 8 * _SAMPLE_CELLS and count >= 20:
            return lines[:count]
    return lines[:most]


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells, among rows with numbers if there are any."""
    rows = [cells for cells in rows if any(map(looks_numeric, cells))] or rows
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def _separator(lines: list[str]) -> str:
    """The sign that cuts most lines into equally many cells, and most cells into numbers."""
    fits = {}
    for sign in SEPARATORS if lines else ():
        rows = [split(line, sign) for line in lines]
        if (width := _usual_width(rows)) > 1:
            even = [row for row in rows if len(row) == width]
            cells = [cell for row in even for cell in row if cell]
            fits[sign] = len(even), sum(map(looks_numeric, cells)) / max(len(cells), 1)
    best = max((share for _, share in fits.values()), default=0)
    single = sum(looks_numeric(line.strip()) and "," not in line for line in lines)
    plausible = [s for s, (even, share) in fits.items() if share >= 0.7 * best and even >= single]
    return max(plausible, key=fits.__getitem__, default=",")


def _numeric_columns(rows: list[Row], width: int, missing: set[str]) -> list[bool]:
    """A column is one of numbers if half its values are, so that stray text is reported."""
    votes = [0] * width
    for row in rows:
        for at, cell in enumerate(row.cells[:width] if len(row.cells) >= width else ()):
            votes[at] += 0 if cell in missing else 1 if looks_numeric(cell) else -1
    return [vote >= 0 for vote in votes]


@dataclass(frozen=True)
class _Heading:
    """Tells titles, the header and a row of units from the events."""

    rows: list[Row]
    width: int
    numeric: list[bool]
    given: Layout
    separator: str
    named: bool

    def find(self) -> tuple[Row | None, list[Row]]:
        rows = self.rows
        if self.given.header is not None and self.given.skip_rows is not None:
            return (
                (self._fitted(rows[0]) or rows[0], rows[1:]) if self.given.header else (None, rows)
            )
        above = rows[: self._first_event()]
        if self.given.skip_rows is not None:
            above = above[:1]
        candidates = [found for row in above if (found := self._fitted(row))]
        if candidates and self.given.header is not False:
            header = self._likeliest(candidates)
            events = [row for row in rows if row.line > header.line]
            return header, events[1:] if events and self._is_units(events[0]) else events
        titles = [row for row in above if not self._is_ragged_event(row)]
        titles = titles if titles == above[: len(titles)] and self.given.skip_rows is None else []
        if self.given.header is False:
            return None, rows[len([t for t in titles if len(t.cells) != self.width]) :]
        return self._without_names(titles, rows[len(titles) :])

    def _without_names(self, titles: list[Row], events: list[Row]) -> tuple[Row | None, list[Row]]:
        if self.given.header and events:
            return events[0], events[1:]
        if titles and not self.named and (len(titles[-1].cells) > 1 or not events):
            raise Error(
                f"Line {titles[-1].line} has {len(titles[-1].cells)} names, but the rows have "
                f"{self.width} values. Mend it, or give the names with `columns` (--columns)."
            )
        if events and self._counts_columns(events[0]):
            raise Error(
                f"Line {events[0].line} may be an event, or a header that numbers the columns. "
                "Say which in `layout`, as in --layout header=true"
            )
        return None, events

    def _first_event(self) -> int:
        if not any(self.numeric):
            return (
                0
                if self.named
                else next(k for k, r in enumerate(self.rows) if len(r.cells) == self.width) + 1
            )
        for at, row in enumerate(self.rows[:_MOST_TITLES]):
            cells = self._number_cells(row)
            numbers = [cell for cell in cells if looks_numeric(cell)]
            words = [cell for cell in cells if not looks_numeric(cell) and cell not in MISSING]
            numbered = at == 0 and words and all(cell.isdigit() for cell in numbers)
            if len(row.cells) >= self.width and 2 * len(numbers) > len(cells) and not numbered:
                return at
        return _MOST_TITLES

    def _number_cells(self, row: Row) -> list[str]:
        return [cell for cell, numeric in zip(row.cells, self.numeric, strict=False) if numeric]

    def _fitted(self, row: Row) -> Row | None:
        """The row as a header, if it can be one."""
        if _BRANCH_LIST.fullmatch(row.text.strip()):
            names = [part.partition("/")[0] for part in row.text.strip().split(":")]
            return Row(row.line, row.text, names)
        cells = row.cells
        if self.separator == " " and len(cells) > self.width:  # aligned names with spaces in them
            cells = re.split(r"\s{2,}|\t", row.text.strip())
        named = len(_trimmed(cells))
        usual = max(len(_trimmed(r.cells)) for r in self.rows if len(r.cells) == self.width)
        words = [c for c in self._number_cells(row) if c not in MISSING and not looks_numeric(c)]
        if (len(cells) == self.width or named == usual) and (words or not any(self.numeric)):
            whole = all(cell.isdigit() for cell in cells if looks_numeric(cell))
            if whole and 2 * sum(map(bool, cells)) >= min(usual, self.width) + (usual > 2):
                return Row(row.line, row.text, cells)
        return None

    def _likeliest(self, candidates: list[Row]) -> Row:
        named = [row for row in candidates if not self._is_units(row)] or candidates
        # Between spaces, a title can have as many words as the table has columns.
        ordered = named[::-1] if self.separator == " " else named
        return max(
            ordered, key=lambda r: (len(set(r.cells) - {""}), sum(map(str.isidentifier, r.cells)))
        )

    def _is_units(self, row: Row) -> bool:
        cells = [cell for cell in self._number_cells(row) if cell]
        worded = any(len(cell) > 1 for cell in cells) and not any(
            looks_numeric(c) and c != "1" for c in cells
        )
        return worded and all(map(_UNIT.fullmatch, cells))

    def _is_ragged_event(self, row: Row) -> bool:
        filled = [cell for cell in row.cells if cell not in MISSING]
        numbers = sum(map(looks_numeric, filled))
        whole = len(row.cells) == self.width and (
            numbers or len(filled) != 1 or self.numeric[0] is False
        )
        return bool(whole) or 2 * numbers >= len(filled)

    def _counts_columns(self, row: Row) -> bool:
        """Whether a row is 0, 1, 2, ... as pandas writes for unnamed columns, above fractions."""
        cells = [cell for cell in row.cells if cell.isdigit()]
        counting = len(cells) > 1 and cells == [str(k) for k in range(len(cells))]
        others = (cell for r in self.rows[1:20] for cell in r.cells if looks_numeric(cell))
        whole = len(cells) == sum(map(looks_numeric, row.cells))
        return counting and whole and not all(cell.lstrip("-").isdigit() for cell in others)


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)]


def _commented_header(
    lines: list[tuple[int, str]], before: int, comment: str, separator: str, width: int
) -> Row | None:
    """The names in the last comment above the events, as `numpy.savetxt` writes them."""
    above = [(n, text) for n, text in lines if n < before and is_comment(text, comment)]
    bare = [(n, text.strip().removeprefix(comment)) for n, text in above]
    for line, text in [(n, text) for n, text in bare if not is_blank(text, separator)][-1:]:
        for cells in split(text, separator), text.split():
            if len(cells) == len(set(cells)) == width and not any(map(looks_numeric, cells)):
                return Row(line, text, cells)
    return None


def _names(
    header: Row | None, columns: Sequence[str] | None, events: list[Row], width: int
) -> list[str]:
    """A name for each column. Empty cells at the end of every row make no column."""
    used = max((len(_trimmed(row.cells)) for row in events if len(row.cells) == width), default=0)
    if columns:
        names = [str(name).strip() for name in columns]
        if not used <= len(names) <= width:
            raise Error(f"`columns` has {len(names)} names, but the rows have {width} values.")
    elif header:
        names = [" ".join(name.split()) for name in _trimmed(header.cells)]
        names += [""] * (min(used, len(header.cells)) - len(names))
    else:
        names = [f"column{at + 1}" for at in range(max(used, 1))]
    spelled = Counter(name or f"column{at + 1}" for at, name in enumerate(names))
    if twice := [name for name, count in spelled.items() if count > 1]:
        raise Error(f"Two columns are called {twice[0]!r}. Name them with `columns` (--columns).")
    if not names:
        raise Error("Its header has no names.")
    return names


def _notes(
    separator: str, spelling: Spelling, header: Row | None, named: bool, skipped: list[int]
) -> tuple[str, ...]:
    notes = [
        f"Text separated by {SEPARATORS[separator] + 's' if separator in SEPARATORS else repr(separator)}"
    ]
    if spelling.decimal == ",":
        notes.append("decimal commas")
    if spelling.thousands:
        notes.append(f"{spelling.thousands!r} between thousands")
    if header:
        notes.append(f"names on line {header.line}" + named * ", replaced by those given")
    else:
        notes.append(
            "no header" if named else "no header, so the columns are column1, column2, ..."
        )
    if skipped:
        shown = ", ".join(map(str, skipped[:6])) + ", ..." * (len(skipped) > 6)
        notes.append(f"skipped as titles or units: line{'s' * (len(skipped) > 1)} {shown}")
    return tuple(notes)
