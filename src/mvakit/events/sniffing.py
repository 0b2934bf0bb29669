"""Working out a text table's layout from its first rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mvakit import limits
from mvakit.errors import Error
from mvakit.events.cells import Spelling, looks_numeric
from mvakit.events.heading import Heading, Row, numeric_columns
from mvakit.events.layout import SEPARATORS, Layout
from mvakit.events.lines import is_blank, is_comment, split
from mvakit.events.source import Column

_SAMPLE_CHARACTERS = 160_000
_LEAST_LINES = 20

Lines = list[tuple[int, str]]


@dataclass(frozen=True)
class Format:
    """How to read a file. `first_line` is the first that may hold an event."""

    separator: str
    first_line: int
    header: Row | None
    schema: dict[str, Column]
    spelling: Spelling
    sentence: str


def sniff(lines: Lines, columns: Sequence[str] | None, given: Layout) -> Format:
    content = [(n, text) for n, text in lines if not is_comment(text, given.comment_mark)]
    separator = given.separator or _separator([text for _, text in _sample(content, 300)])
    content = _sample([(n, text) for n, text in content if not is_blank(text, separator)], 1000)
    rows = [Row(n, text, split(text, separator)) for n, text in content]
    if not rows:
        raise Error("There is no table in it, only comments or empty lines.")
    width = _usual_width([row.cells for row in rows])
    limits.FEATURES.check(width, "Its number of columns")
    header, events = Heading(rows, width, separator, given, bool(columns)).find()
    if events and not header and not columns and given.header is None:
        above = [(n, text) for n, text in lines if n < events[0].line]
        header = _commented_header(above, given.comment_mark, separator, width)
    names = _names(header, columns, events, width)
    numeric = numeric_columns(events, len(names), given)
    spelling = Spelling.found_in(list(_numbers(events, numeric)), given)
    start = events[0].line if events else rows[-1].line + 1
    skipped = [r.line for r in rows if r.line < start and not (header and r.line == header.line)]
    notes = "; ".join(_notes(separator, spelling, header, bool(columns), skipped))
    first_line = max([*skipped, header.line if header else 0, given.skip_rows or 0]) + 1
    return Format(separator, first_line, header, _schema(names, numeric), spelling, notes + ".")


def _sample(lines: Lines, most: int) -> Lines:
    """The first lines: fewer of a wide table, but enough to get past any titles."""
    size = 0
    for count, (_, text) in enumerate(lines[:most]):
        if (size := size + len(text)) > _SAMPLE_CHARACTERS and count >= _LEAST_LINES:
            return lines[:count]
    return lines[:most]


def _usual_width(rows: list[list[str]]) -> int:
    """The commonest number of cells, among rows with numbers if there are any."""
    rows = [cells for cells in rows if any(map(looks_numeric, cells[:500]))] or rows
    counts = Counter(map(len, rows[::-1]))  # a tie goes to the later rows, away from any title
    return counts.most_common(1)[0][0]


def _separator(lines: list[str]) -> str:
    """The sign that cuts most lines into equally many cells, and most cells into numbers."""
    fits = {}
    for sign in SEPARATORS:
        rows = [split(line, sign) for line in lines if not is_blank(line, sign)]
        if rows and (width := _usual_width(rows)) > 1:
            even = [row for row in rows if len(row) == width]
            cells = [
                c for row in even if any(map(looks_numeric, row[:500])) for c in row[:500] if c
            ]
            fits[sign] = len(even), sum(map(looks_numeric, cells)) / max(len(cells), 1)
    best = max((share for _, share in fits.values()), default=0)
    single = sum(looks_numeric(line.strip()) and "," not in line for line in lines)
    plausible = [s for s, (even, share) in fits.items() if share >= 0.7 * best and even >= single]
    return max(plausible, key=fits.__getitem__, default=",")


def _commented_header(above: Lines, comment: str, separator: str, width: int) -> Row | None:
    """The names in the last comment above the events, as `numpy.savetxt` writes them."""
    bare = [(n, text.strip().removeprefix(comment)) for n, text in above]
    for line, text in [(n, text) for n, text in bare if not is_blank(text, separator)][-1:]:
        for cells in split(text, separator), text.split():
            if len(cells) == len(set(cells)) == width and not any(map(looks_numeric, cells)):
                return Row(line, text, cells)
    return None


def _names(
    header: Row | None, columns: Sequence[str] | None, events: list[Row], width: int
) -> list[str]:
    """A name for each column, or "". Empty cells at the end of every row make no column."""
    used = max((row.used for row in events if len(row.cells) == width), default=0)
    if columns:
        if not used <= len(columns) <= width:
            raise Error(f"`columns` has {len(columns)} names, but the rows have {width} values.")
        return [str(name).strip() for name in columns]
    if header:
        return [" ".join(name.split()) for name in header.cells[: max(header.used, used, 1)]]
    return [f"column{at + 1}" for at in range(max(used, 1))]


def _schema(names: list[str], numeric: list[bool]) -> dict[str, Column]:
    schema = {}
    for at, (name, is_number) in enumerate(zip(names, numeric, strict=True)):
        if (key := name or f"column{at + 1}") in schema:
            raise Error(f"Two columns are called {key!r}. Name them with `columns` (--columns).")
        column = Column("number", "number") if is_number else Column("text", "text")
        # An unnamed column is pandas' row index, which would give sorted classes away.
        schema[key] = column if name else Column("other", "unnamed")
    return schema


def _numbers(events: list[Row], numeric: list[bool]) -> Iterator[tuple[int, str]]:
    for row in events:
        for cell, is_number in zip(row.cells, numeric, strict=False):
            if is_number and looks_numeric(cell):
                yield row.line, cell


def _notes(
    separator: str, spelling: Spelling, header: Row | None, named: bool, skipped: list[int]
) -> Iterator[str]:
    signs = SEPARATORS[separator] + "s" if separator in SEPARATORS else repr(separator)
    yield f"Text separated by {signs}"
    if spelling.decimal == ",":
        yield "decimal commas"
    if spelling.thousands:
        yield f"{spelling.thousands!r} between thousands"
    if header:
        yield f"names on line {header.line}" + ", replaced by those given" * named
    else:
        yield "no header" + ", so the columns are numbered from column1" * (not named)
    if skipped:
        lines = ", ".join(map(str, skipped[:6])) + " and more" * (len(skipped) > 6)
        yield f"skipped as titles or units: line{'s' * (len(skipped) > 1)} {lines}"
