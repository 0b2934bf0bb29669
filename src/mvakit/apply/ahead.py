"""Scoring small files while they are open to be checked, since opening takes most of their time."""

from collections.abc import Callable
from typing import NamedTuple

from mvakit.apply.copying import InputCopy
from mvakit.apply.request import InputFile
from mvakit.apply.scorer import FileScorer, ScoredChunk
from mvakit.errors import Error

_MOST_EVENTS = 100_000  # in a file
_MOST_BYTES = 1 << 27  # of all the columns that wait to be written


class FileScores(NamedTuple):
    """What is needed to write the output of one file."""

    send_to: Callable[[Callable[[ScoredChunk], None]], None]  # gives each chunk to a function
    counters: dict[str, str]
    units: dict[str, str]
    copy: InputCopy | None


class ScoredAhead:
    """The scores of small files, held until every input has been checked."""

    def __init__(self) -> None:
        self._files: dict[str, FileScores] = {}
        self._n_bytes = 0

    def add(self, item: InputFile, scorer: FileScorer, copy: InputCopy | None) -> None:
        n_events = scorer.source.n_entries
        if n_events is None or n_events > _MOST_EVENTS or self._n_bytes > _MOST_BYTES:
            return
        chunks: list[ScoredChunk] = []
        try:
            scorer.score_all(chunks.append)
        except Error:
            return  # it is raised again in its turn, so that the files before it get written

        def send_to(sink: Callable[[ScoredChunk], None]) -> None:
            for chunk in chunks:
                sink(chunk)

        self._n_bytes += sum(values.nbytes for columns, _ in chunks for values in columns.values())
        self._files[repr(item)] = FileScores(send_to, scorer.counters, scorer.units, copy)

    def take(self, item: InputFile) -> FileScores | None:
        return self._files.pop(repr(item), None)
