"""The work on one input, which runs in this process or on a worker."""

import hashlib
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from mvakit.apply.lanes import map_in_order
from mvakit.apply.output import Output
from mvakit.apply.request import Input
from mvakit.apply.scorer import Scorer
from mvakit.apply.tally import Tally
from mvakit.events import Damaged, open_writer


class Survey(NamedTuple):
    key: str  # changes when the events may have
    n_entries: int | None
    layout: str


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32]


def survey(scorer: Scorer, item: Input) -> Survey:
    """Find the mistakes that can be known before any event is scored."""
    source = item.open()
    scorer.columns_from(source)
    place = item.path if "://" in item.path else os.path.realpath(item.path)
    return Survey(digest(place, item.reading, source.fingerprint), source.n_entries, source.layout)


def score(
    scorer: Scorer, item: Input, output: Output, advance: Callable[[int], None] | None
) -> Tally:
    source, tally = item.open(), Tally()

    def write(scored: tuple[dict[str, Any], Tally]) -> None:
        nonlocal tally
        columns, found = scored
        writer.write(columns)
        tally += found
        if advance:
            advance(found.events)

    with output.building() as path:
        with open_writer(path) as writer:
            map_in_order(scorer.score, source.chunks(scorer.columns_from(source)), write)
            if not tally.events:
                writer.write(scorer.no_events(source))
        output.publish(path, tally)
    return tally


def sparing(job: Callable[..., Any], *arguments: Any) -> Any:
    """The job's result, or the damage that stopped it."""
    try:
        return job(*arguments)
    except Damaged as damage:
        return damage.with_traceback(None)
