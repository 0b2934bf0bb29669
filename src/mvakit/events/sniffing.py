"""Work out a text table's format from its first rows."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mvakit import limits
from mvakit.errors import Error
from mvakit.events.cells import NumberFormat, looks_numeric
from mvakit.events.heading import Heading, Row, names_in_comment, names_listed, numeric_columns
from mvakit.events.layout import SEPARATORS, Layout
from mvakit.events.lines import Block, is_blank, is_comment, split
from mvakit.events.source import Column

_FEWEST_ROWS, _MOST_ROWS = 20, 1000
_SAMPLE_CHARACTERS = 160_000
_MOST_CELLS = 500  # how much of a wide row is searched for numbers
_GEANT4_SEPARATOR = re.compile(r"separator (9|32|44|59|124)")  # a character's code


class TextFormat(NamedTuple):
    separator: str
    first_line: int  # the first that may hold an event
    header: Row | None
    schema: dict[str, Column]
    numbers: NumberFormat
    has_events: bool
    sentence: str  # tells the user all this


def sniff(
    comments: list[Row], lines: list[Row], columns: Sequence[str] | None, given: Layout
) -> TextFormat:
    # Geant4 states its separator, and writes nothing but events below its comments.
    stated = [chr(int(m[1])) for row in comments if (m := _GEANT4_SEPARATOR.fullmatch(row.text))]
    separator = (
        given.separator or "".join(stated[:1]) or _separator([row.text for row in lines[:300]])
    )
    rows = [Row(n, t, split(t, separator)) for n, t, _ in lines if not is_blank(t, separator)]
    if not rows and stated:  # one of Geant4's threads may get no event
        return TextFormat(separator, 1, None, {}, NumberFormat.found_in([], given), False, "")
    if not rows:
        raise Error("There is no table in it, only comments or empty lines.")
    width = _usual_width([row.cells for row in rows])
    limits.FEATURES.check(width, "Its number of columns")
    listed = names_listed(comments, width)
    heading = Heading(rows, width, separator, given, names_given=bool(columns))
    header, events = (None, rows) if stated and listed else heading.header_and_events()
    if events and not header and not columns and given.header is None:
        header = listed or names_in_comment(comments, separator, width)
    names = _names(header, columns, events, width)
    numeric = numeric_columns(events, len(names), given)
    cells = [
        (row.line, cell)
        for row in events
        for cell, is_numeric in zip(row.cells, numeric, strict=False)
        if is_numeric and looks_numeric(cell)
    ]
    numbers = NumberFormat.found_in(cells, given)
    header_line = header.line if header else 0
    skipped = [row.line for row in rows[: len(rows) - len(events)] if row.line != header_line]
    first_line = max([*skipped, header_line, given.skip_rows or 0]) + 1
    sentence = "; ".join(_notes(separator, numbers, header, bool(columns), skipped)) + "."
    schema = _schema(names, numeric)
    return TextFormat(separator, first_line, header, schema, numbers, bool(events), sentence)


def sample(blocks: Iterator[Block], comment: str) -> tuple[list[Row], list[Row]]:
    """The comments above the table, without their mark, and its first rows, not yet split."""
    comments: deque[Row] = deque(maxlen=limits.FEATURES.most)
    rows: list[Row] = []
    size = 0
    for line, text in (pair for block in blocks for pair in block.numbered(range(len(block.rows)))):
        if not is_comment(text, comment):
            if text.strip(' \t,;"'):
                rows.append(Row(line, text, []))
                size += len(text)
        elif not rows:
            comments.append(Row(line, text.strip().removeprefix(comment).strip(), []))
        if len(rows) >= (_FEWEST_ROWS if size > _SAMPLE_CHARACTERS else _MOST_ROWS):
            break
    return list(comments), rows


def _has_number(cells: list[str]) -> bool:
    return any(map(looks_numeric, cells[:_MOST_CELLS]))


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells, among rows with numbers if there are any."""
    rows = list(filter(_has_number, rows)) or rows
    counts = Counter(map(len, rows[::-1]))  # a tie goes to the later rows, away from any title
    return counts.most_common(1)[0][0]


def _separator(lines: list[str]) -> str:
    """The sign that cuts most lines into equally many cells, and most cells into numbers."""
    n_even, numeric_share = {}, {}
    for sign in SEPARATORS:
        rows = [split(line, sign) for line in lines if not is_blank(line, sign)]
        if rows and (width := _usual_width(rows)) > 1:
            even = [row for row in rows if len(row) == width]
            cells = [
                cell for row in filter(_has_number, even) for cell in row[:_MOST_CELLS] if cell
            ]
            n_even[sign] = len(even)
            numeric_share[sign] = sum(map(looks_numeric, cells)) / max(len(cells), 1)
    n_lone_numbers = sum(looks_numeric(line.strip()) and "," not in line for line in lines)
    least_share = 0.7 * max(numeric_share.values(), default=0)
    signs = [s for s in n_even if numeric_share[s] >= least_share and n_even[s] >= n_lone_numbers]
    return max(signs, key=lambda sign: (n_even[sign], numeric_share[sign]), default=",")


def _names(
    header: Row | None, columns: Sequence[str] | None, events: list[Row], width: int
) -> list[str]:
    """A name for each column, or "". Empty cells at the end of every row make no column."""
    n_used = max((row.n_used for row in events if len(row.cells) == width), default=0)
    if columns:
        if not n_used <= len(columns) <= width:
            raise Error(f"`columns` has {len(columns)} names, but the rows have {width} values.")
        return [str(name).strip() for name in columns]
    if header:
        return [" ".join(name.split()) for name in header.cells[: max(header.n_used, n_used, 1)]]
    return [f"column{at + 1}" for at in range(max(n_used, 1))]


def _schema(names: list[str], numeric: list[bool]) -> dict[str, Column]:
    schema = {}
    for at, (name, is_number) in enumerate(zip(names, numeric, strict=True)):
        if (key := name or f"column{at + 1}") in schema:
            raise Error(f"Two columns are called {key!r}. Name them with `columns` (--columns).")
        column = Column("number", "number") if is_number else Column("text", "text")
        # An unnamed column is pandas' row index, which would give sorted classes away.
        schema[key] = column if name else Column("other", "unnamed")
    return schema


def _notes(
    separator: str, numbers: NumberFormat, header: Row | None, named: bool, skipped: list[int]
) -> Iterator[str]:
    signs = SEPARATORS[separator] + "s" if separator in SEPARATORS else repr(separator)
    yield f"Text separated by {signs}"
    if numbers.decimal == ",":
        yield "decimal commas"
    if numbers.thousands:
        yield f"{numbers.thousands!r} between thousands"
    if header:
        yield f"names on line {header.line}" + (", replaced by those given" if named else "")
    else:
        yield "no header" if named else "no header, so the columns are numbered from column1"
    if skipped:
        lines = ", ".join(map(str, skipped[:6])) + (" and more" if len(skipped) > 6 else "")
        yield f"skipped as titles or units: {'lines' if len(skipped) > 1 else 'line'} {lines}"
