"""The jobs that `apply` runs for each input file, in this process or on a worker."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mvakit.apply.ahead import FileScores, ScoredAhead
from mvakit.apply.chain import Chain
from mvakit.apply.copying import InputCopy, plan_copy
from mvakit.apply.counts import ScoringCounts
from mvakit.apply.output import ScoreFile
from mvakit.apply.request import InputFile
from mvakit.apply.scorer import FileScorer, ScoredChunk
from mvakit.events import Damaged, open_writer
from mvakit.events.storage import opened_once
from mvakit.runtime.outputs import Marker


@dataclass(frozen=True)
class Work:
    """What all the jobs of a command share."""

    chain: Chain
    marker: Marker | None  # on a cluster
    scored_ahead: ScoredAhead | None  # in this process

    def start(self, item: InputFile) -> tuple[FileScorer, InputCopy | None]:
        if self.marker:  # a worker may have joined after the others were checked
            self.marker.check()
        if not self.chain.options.copy:
            return FileScorer(self.chain, item.open(), number=item.number), None
        copy = plan_copy(item, self.chain.format)
        scorer = FileScorer(self.chain, item.open(), copy.source.schema, item.number)
        copy.check(scorer.names)
        return scorer, copy


class CheckedInput(NamedTuple):
    key: str  # a digest that changes whenever the events may have changed
    n_entries: int | None
    layout: str
    names: list[str]  # of the columns that it gives
    counters: dict[str, str]
    units: dict[str, str]
    notes: list[str]


def digest(*items: object) -> str:
    return hashlib.sha256(ascii(items).encode()).hexdigest()[:32]


def check_input(work: Work, item: InputFile) -> CheckedInput:
    """Check that a file opens and has the required columns, before any output is written."""
    with opened_once(item.path):
        scorer, copy = work.start(item)
        if work.scored_ahead is not None:
            work.scored_ahead.add(item, scorer, copy)
    source = scorer.source
    location = item.path if "://" in item.path else os.path.realpath(item.path)
    key = digest(location, item.read_options, source.fingerprint, *scorer.chain.streams)
    return CheckedInput(
        key,
        source.n_entries,
        source.layout,
        scorer.names,
        scorer.counters,
        scorer.units,
        scorer.notes,
    )


def score(
    work: Work, item: InputFile, output: ScoreFile, advance: Callable[[int], None] | None
) -> ScoringCounts:
    """Score one file. `advance` is called with the number of events in each finished chunk."""
    if work.scored_ahead is not None and (scores := work.scored_ahead.take(item)):
        return _publish(scores, output, advance)
    with opened_once(item.path):
        scorer, copy = work.start(item)
        return _publish(
            FileScores(scorer.score_all, scorer.counters, scorer.units, copy), output, advance
        )


def _publish(
    scores: FileScores, output: ScoreFile, advance: Callable[[int], None] | None
) -> ScoringCounts:
    if output.changed() and (counts := output.finished()):
        return counts  # by a worker that died before it could say so
    with output.building() as path:
        if copy := scores.copy:
            counts = _write(scores, output.new_columns_path, copy.format, advance)
            copy.write(output.new_columns_path, path)
        else:
            counts = _write(scores, path, None, advance)
        output.publish(path, counts)
    return counts


def _write(
    scores: FileScores, path: Path, format: str | None, advance: Callable[[int], None] | None
) -> ScoringCounts:
    counts = ScoringCounts()

    def write(scored: ScoredChunk) -> None:
        nonlocal counts
        columns, chunk_counts = scored
        counts += chunk_counts
        writer.write(columns, unchanged_lists(scores.counters, counts))
        if advance:
            advance(chunk_counts.events)

    with open_writer(path, format, units=scores.units) as writer:
        scores.send_to(write)
    return counts


def unchanged_lists(counters: dict[str, str], counts: ScoringCounts) -> dict[str, str]:
    """The counters of those lists that have kept the lengths which they had in the input."""
    return {name: counter for name, counter in counters.items() if name not in counts.resized}


def catch_damage(job: Callable[..., Any], *arguments: Any) -> Any:
    """Call `job`. If its file is damaged, return the `Damaged` error instead of raising it."""
    try:
        return job(*arguments)
    except Damaged as damage:
        return damage.with_traceback(None)
