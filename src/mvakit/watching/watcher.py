"""Score one input after another, and commit each with all that follows from it."""

import json
import re
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from mvakit.apply.counts import ScoringCounts
from mvakit.apply.jobs import digest
from mvakit.arrays import Bool, Float64
from mvakit.errors import Error, located
from mvakit.events import Source, expand, open_events, open_writer
from mvakit.expressions import Table, parse
from mvakit.model.model import Model
from mvakit.runtime.progress import Progress
from mvakit.watching.alerts import Alerts
from mvakit.watching.drift import FEWEST_IN_REFERENCE, Monitor, histograms
from mvakit.watching.journal import Entry, Input, Journal, State
from mvakit.watching.marks import Unscored
from mvakit.watching.scoring import Scoring, latest
from mvakit.watching.settings import WatchSettings

if TYPE_CHECKING:
    from mvakit.watching.learning import Learner

_RECENT_ENTRIES = 12  # of each kind, for the status page
_NOT_FOR_A_WATCH = re.compile(
    r" \((--[a-z]+|event_id=False)\)| For a sample's .*? --read-as\.|; --selection can .*? out"
)
_TOTALS = "inputs", "events", "selected", "without_time", "damaged", "drift", "alert"


class Watcher:
    """Call `score` and then `commit` or `roll_back`. An error in `score` rolls back by itself."""

    def __init__(
        self,
        scoring: Scoring,
        journal: Journal,
        learner: "Learner | None",
        progress: Progress,
        notify: Callable[[Entry], object] | None,
    ) -> None:
        self.scoring, self.journal, self.learner = scoring, journal, learner
        self.progress, self._notify = progress, notify
        self.settings: WatchSettings = scoring.settings
        self.models: dict[str, Model] = scoring.models
        self.waiting: list[str] = []  # the files that are still being written
        self._keys: dict[str, str] = {}  # digests of the settings, with which the state was made
        self.roll_back()

    def start(self, scores_key: str) -> None:
        """`scores_key` stands for all that decides the scores, which must not change in a folder.

        The monitor or the alerts begin anew if their own keys have changed.
        """
        settings, before = self.settings, self._keys
        if self.totals["events"] and before["scores"] != scores_key:
            raise Error(
                f"{self.journal.folder} holds the scores of other models, or of another selection, "
                "time or set of columns. Choose a new folder."
            )
        counted = settings.alert and settings.alert.model_dump(exclude={"false_alarms_per_year"})
        compared = settings.monitor and settings.monitor.model_dump(
            include={"by", "events", "features"}
        )
        references = settings.monitor and [path.name for path in settings.monitor.reference]
        self._keys = {
            "scores": scores_key,
            "alert": digest(counted),
            "monitor": digest(compared, references),
        }
        if before.get("scores") != scores_key:
            before = {}
        if before.get("alert") != self._keys["alert"]:
            self.alerts = self._alerts_from(None)
        if before.get("monitor") != self._keys["monitor"]:
            self.monitor = self._monitor_from(None)
            self._read_reference()
        self.scoring.warm_up()
        if self.learner:
            self.learner.warm_up()
        if self.monitor:
            histograms(np.empty((0, 0)), np.empty((0, 0)))
        self._commit([])

    def roll_back(self) -> None:
        state = self.journal.state()
        self._keys = state.get("keys", {})
        self.totals: dict[str, int] = state.get("totals", dict.fromkeys(_TOTALS, 0))
        self.counts = ScoringCounts.from_json(state["counts"]) if state else ScoringCounts()
        self._recent: dict[str, list[Entry]] = state.get("recent", {})
        self._last_input: dict[str, Any] | None = state.get("last_input")
        self.monitor = self._monitor_from(state.get("monitor"))
        self.alerts = self._alerts_from(state.get("alerts"))
        self.journal.pending.unlink(missing_ok=True)
        if self.learner:
            self.learner.roll_back()

    def score(self, source: Source, start: int = 0) -> Unscored:
        """Score the events from `start` on, into the journal's pending file."""
        events, writer = Unscored(source, start), None

        def sink(table: Table, counts: ScoringCounts) -> None:
            nonlocal writer
            passes, times = self.scoring.passes(table), self.scoring.times(table)
            if columns := self.scoring.written(table, passes, times):
                writer = writer or stack.enter_context(open_writer(self.journal.pending))
                writer.write(columns)
            self.counts += counts
            self.totals["events"] += len(table)
            self.totals["selected"] += int(np.count_nonzero(passes))
            rows = self.scoring.one_row_an_event(table)
            self._observe(table.take(rows), passes[rows], None if times is None else times[rows])

        try:
            with ExitStack() as stack:
                self.scoring.run(events, sink)
        except Error:
            self.roll_back()
            raise
        return events

    def commit(self, events: Unscored, stem: str, path: str = "", stamp: str = "") -> None:
        has_output = self.journal.pending.exists()
        scored = Input(
            self.journal.next_number,
            path,
            stamp,
            events.stop if path else events.stop - events.start,
            json.dumps(events.columns),
            events.first,
            events.last,
            self.journal.free_name(stem) if has_output else None,
        )
        if events.stop > events.start:
            self.totals["inputs"] += 1
            self._last_input = {"name": events.name, "at": time.time()}
        entries = self.monitor.look() if self.monitor else []
        self._commit(entries + (self.alerts.look() if self.alerts else []), scored)
        if self.learner:
            self.learner.committed()
        self.progress.step("Events scored", self.totals["events"], 0)

    def log(self, kind: str, message: str, **facts: Any) -> None:
        self._commit([{"kind": kind, "time": time.time(), **facts, "message": message}])

    def finish(self) -> None:
        """No more events come, so the open block is as complete as it will be."""
        self._commit(self.monitor.look(is_last=True) if self.monitor else [])

    def _commit(self, entries: list[Entry], scored: Input | None = None) -> None:
        for entry in entries:
            entry["logged"], kind = datetime.now(UTC).isoformat(timespec="seconds"), entry["kind"]
            self.totals[kind] = self.totals.get(kind, 0) + 1
            self._recent[kind] = [entry, *self._recent.get(kind, [])][:_RECENT_ENTRIES]
        state = {
            "keys": self._keys,
            "totals": self.totals,
            "counts": self.counts,
            "recent": self._recent,
            "last_input": self._last_input,
            "monitor": self.monitor and self.monitor.state(),
            "alerts": self.alerts and self.alerts.state(),
        }
        self.journal.commit(state, entries, scored)
        for entry in entries:
            self.progress.say(f"{entry['kind'].capitalize()}: {entry['message']}")
            if self._notify:
                self._notify(dict(entry))

    def _observe(self, table: Table, passes: Bool, times: Float64 | None) -> None:
        if monitor := self.monitor:
            counted = passes | bool(self.settings.learn)  # what passes changes with the learning
            pieces = monitor.pieces(len(table), self.scoring.blocks(table))
            sampled = [monitor.sampled(rows) for _, rows in pieces]
            values = self.scoring.monitored(table.take(np.concatenate(sampled)))
            parts = np.split(values, np.cumsum([len(rows) for rows in sampled[:-1]], dtype=int))
            for (name, rows), part in zip(pieces, parts, strict=True):
                monitor.add(
                    name, part, counted[rows], latest(None if times is None else times[rows])
                )
        if self.alerts and times is not None:
            keys, has_time = self.alerts.settings, ~np.isnan(times)
            self.totals["without_time"] += int(np.count_nonzero(~has_time))
            on = parse(keys.on_region).passes(table)
            off = np.stack([parse(text).passes(table) for text in keys.off_region]).sum(0, np.int16)
            rows = np.flatnonzero(passes & has_time & (on | (off > 0)))
            self.alerts.add(times[rows], on[rows], off[rows])

    def _alerts_from(self, state: State | None) -> Alerts | None:
        return Alerts(self.settings.alert, state) if self.settings.alert else None

    def _monitor_from(self, state: State | None) -> Monitor | None:
        if not (settings := self.settings.monitor):
            return None
        if not (self.scoring.features or self.scoring.scores or self.settings.selection):
            raise Error("monitor: There is nothing to compare. Name its `features`.")
        return Monitor(settings, self.scoring.features, self.scoring.scores, state)

    def _read_reference(self) -> None:
        if not (monitor := self.monitor) or not monitor.settings.reference:
            return
        scoring = Scoring(self.settings, self.models, for_reference=True)

        def sink(table: Table, counts: ScoringCounts) -> None:
            table = table.take(scoring.one_row_an_event(table))
            counted = scoring.passes(table) | bool(self.settings.learn)
            monitor.add_to_reference(scoring.monitored(table), counted)

        with located("monitor.reference"):
            for path in expand(monitor.settings.reference):
                scoring.run(open_events(path, **self.settings.read_options), sink)
            if monitor.edges is None:
                raise Error(f"It needs at least {FEWEST_IN_REFERENCE} events.")


def in_keys(message: str | Error) -> str:
    """`apply`'s messages name its flags, each of which is a key of a watch."""
    text = _NOT_FOR_A_WATCH.sub("", str(message))
    return re.sub(r"(?<= )--([a-z][a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", text)
