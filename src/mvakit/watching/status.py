"""The status page. A thread of its own writes it, so it stays fresh while the watch waits."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Event, Thread
from typing import Any

import jinja2
import numpy as np

from mvakit.apply.counts import ScoringCounts
from mvakit.errors import Error
from mvakit.runtime.outputs import atomic_write
from mvakit.watching import alerts
from mvakit.watching.drift import changes_in
from mvakit.watching.journal import State
from mvakit.watching.watcher import Watcher, in_keys

_SECONDS = 1.0
_MOST_ROWS = 40  # of features, in the map of the blocks
_WIDTH, _HEIGHT = 1000, 130  # of a plot


class StatusPage:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._settings = watcher, watcher.settings
        folders = Path(__file__).parent, Path(__file__).parents[1] / "report"
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(folders),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"moment": _moment, "thousands": "{:,}".format}
        self._template = environment.get_template("status.html.jinja")

    @contextmanager
    def refreshing(self) -> Iterator[None]:
        stopped = Event()

        def refresh() -> None:
            while not stopped.wait(_SECONDS):
                with suppress(Error):  # the watch itself reports a full disk
                    self._write(is_running=True)

        self._write(is_running=True)
        thread = Thread(target=refresh, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopped.set()
            thread.join()
            with suppress(Error):
                self._write(is_running=False)

    def _write(self, is_running: bool) -> None:
        watcher = self._watcher
        state, learner = watcher.journal.state(), watcher.learner
        notes = ScoringCounts.from_json(state["counts"]).messages(watcher.models)
        if n_events := state["totals"]["without_time"]:
            notes.append(f"{n_events:,} events have no time, and count for no alert.")
        text = self._template.render(
            title=watcher.journal.folder.absolute().name,
            now=time.time(),
            is_running=is_running,
            settings=self._settings,
            totals=state["totals"],
            recent=state["recent"],
            last_input=state["last_input"],
            waiting=watcher.waiting,
            notes=[in_keys(note) for note in notes],
            windows=state["alerts"] and list(self._windows(state["alerts"])),
            drift=state["monitor"] and self._drift(state["monitor"]),
            learned=learner and {"events": learner.n_learned, "auc": learner.recent_auc()},
            width=_WIDTH,
            height=_HEIGHT,
        )
        with atomic_write(watcher.journal.folder / "status.html", force=True) as partial:
            partial.write_text(text, "utf-8", "backslashreplace")

    def _windows(self, state: State) -> Iterator[dict[str, Any]]:
        """The significance in each window over its last five lengths."""
        keys = self._settings.alert
        assert keys
        for seconds, allowed, table in zip(
            keys.windows, alerts.allowed_alarms(keys), state["tables"], strict=True
        ):
            if not len(table):
                continue
            on, off = (alerts.in_windows(table, table[:, k]) for k in (alerts.ON, alerts.OFF))
            steps, inputs = table[:, alerts.STEP], table[:, alerts.INPUT]
            last, span = np.flatnonzero(inputs == inputs.max())[-1], 5 * alerts.STEPS
            shown = (steps <= steps[last]) & (steps > steps[last] - span)
            sigmas = alerts.significance(on[shown], off[shown], keys.alpha).clip(-3)
            tried = np.arange(1.5, 30, 0.01)
            threshold = tried[np.argmax(alerts.chance_alarms(tried, on[[last]]) < allowed)]
            total = on[[last]] + off[last]
            if_all_were_on = alerts.significance(total, np.zeros_like(total), keys.alpha)[0]
            top = max(sigmas.max(), threshold) * 1.15

            def height_of(sigma: Any, top: float = top) -> Any:
                return np.round(_HEIGHT * (top - sigma) / (top + 3.2), 1)

            x = _WIDTH + (steps[shown] - steps[last]) * _WIDTH // span
            moves = np.where(np.diff(steps[shown], prepend=-(2**62)) > alerts.STEPS, "M", "L")
            yield {
                "seconds": seconds,
                "on": int(on[last]),
                "expected": keys.alpha * off[last],
                "sigma": sigmas[-1],
                "threshold": threshold,
                "is_loud": table[shown & (steps > steps[last] - alerts.STEPS), alerts.LOUD].any(),
                "has_too_few": if_all_were_on < threshold,
                "path": "".join(map("{}{} {}".format, moves, x, height_of(sigmas))),
                "zero_at": height_of(0),
                "threshold_at": height_of(threshold),
                "start": (steps[last] + 1 - span) * seconds / alerts.STEPS,
                "end": (steps[last] + 1) * seconds / alerts.STEPS,
            }

    def _drift(self, state: State) -> dict[str, Any]:
        """A map of the quantities by the blocks."""
        scoring, blocks = self._watcher.scoring, state["blocks"]
        names = scoring.features + scoring.scores
        changes = np.array([changes_in(block, len(names)) for block in blocks])
        changes = changes.reshape(len(blocks), len(names)).T
        n_features = len(scoring.features)
        largest = np.argsort(
            -np.nan_to_num(changes[:n_features]).max(axis=1, initial=0), kind="stable"
        )
        rows = [*range(n_features, len(names)), *largest[:_MOST_ROWS]]
        # An open block may be too small as yet to show the drift of the one before it.
        latest = blocks[-2:] if blocks and blocks[-1]["is_open"] else blocks[-1:]
        return {
            "blocks": blocks,
            "rows": [(names[k], changes[k].tolist()) for k in rows],
            "n_hidden": len(names) - len(rows),
            "reference": state["reference"],
            "is_drifting": any(block["is_reported"] for block in latest),
        }


def _moment(seconds: float) -> str:
    """A time that can only count from 1970 is shown as a date."""
    if 1.2e9 < seconds < 4e9:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return f"{seconds:,.1f} s"
