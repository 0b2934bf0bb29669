"""Compare each block of events with a reference, and name what has moved.

A feature or score is compared by Kuiper's statistic, the largest difference in the share of events
within any one range. Unlike Kolmogorov's, it sees a change of width as well as a shift. A change
must be significant and also large enough to matter, since large blocks always differ a little.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from mvakit.arrays import Array, Bool, Float64, Int64
from mvakit.runtime.jit import kernel
from mvakit.stats.merit import li_ma_significance
from mvakit.watching.journal import Entry, State
from mvakit.watching.settings import MonitorSettings

FEWEST_IN_REFERENCE = 200
_N_EDGES = 32
_SAMPLED = 3000  # events of a block in a chunk. More would resolve changes too small to report.
_JITTER = np.random.default_rng(0).random(_SAMPLED)
_FULL_REFERENCE = 10_000  # effective events
_FEWEST_TESTED = 20
# The chance of a false drift in a finished block, and at each look at an unfinished one.
_FALSE_DRIFT, _FALSE_EARLY_DRIFT = 1e-3, 1e-5
_RECENT_BLOCKS = 60

Piece = tuple[Any, Int64]  # the name of a block, and the rows that belong to it


@dataclass
class Tally:
    """The histograms of some events. The last bin holds missing values."""

    counts: Float64  # (n_quantities, n_bins), weighted for the events that were not sampled
    squared_weights: float = 0.0
    events: int = 0
    passed: int = 0

    @classmethod
    def empty(cls, n_quantities: int) -> Self:
        return cls(np.zeros((n_quantities, _N_EDGES + 2)))

    @property
    def effective_size(self) -> float:
        return self.events**2 / (self.squared_weights or 1)

    def add(self, other: "Tally") -> None:
        self.counts += other.counts
        self.squared_weights += other.squared_weights
        self.events += other.events
        self.passed += other.passed


class Monitor:
    """The quantities are the features, and then the scores."""

    def __init__(
        self, settings: MonitorSettings, features: list[str], scores: list[str], state: State | None
    ) -> None:
        self.settings, self.features, self.names = settings, features, features + scores
        n, state = len(self.names), state or {}
        self.edges: Float64 | None = state.get("edges")
        self.earliest: Float64 = state.get("earliest", np.empty((0, n)))  # until there are edges
        self.reference = Tally(**state["reference"]) if state else Tally.empty(n)
        self.tally = Tally(**state["tally"]) if state else Tally.empty(n)  # of the open block
        # What the status page shows of the latest blocks. The last one may be open.
        self.blocks: list[dict[str, Any]] = state.get("blocks", [])
        self.n_blocks: int = state.get("n_blocks", 0)
        self._entries: list[Entry] = []

    def state(self) -> State:
        plain = {name: vars(self)[name] for name in ("edges", "earliest", "blocks", "n_blocks")}
        return plain | {"reference": vars(self.reference), "tally": vars(self.tally)}

    def pieces(self, n_events: int, by: Array | None) -> list[Piece]:
        """Divide the next events among the blocks."""
        return list(self._by_size(n_events) if by is None else _by_value(by))

    def sampled(self, rows: Int64) -> Int64:
        """Rows spread evenly over these, with a jitter so that no period of the events shows."""
        if len(rows) <= _SAMPLED:
            return rows
        bounds = np.arange(_SAMPLED + 1) * len(rows) // _SAMPLED
        return rows[bounds[:-1] + (_JITTER * np.diff(bounds)).astype(np.int64)]

    def add_to_reference(self, values: Float64, passes: Bool) -> None:
        """`values` are those of the sampled events, and `passes` is for all."""
        if self.edges is not None:
            self.reference.add(self._tally_of(values, passes))
            return
        self.earliest = np.vstack([self.earliest, values])
        self.reference.events += len(passes)
        self.reference.passed += int(passes.sum())
        if len(self.earliest) >= FEWEST_IN_REFERENCE:
            self.edges = np.stack([_edges(column) for column in self.earliest.T])
            weight = self.reference.events / len(self.earliest)
            self.reference.counts = weight * histograms(self.earliest, self.edges)
            self.reference.squared_weights = weight * self.reference.events
            self.earliest = self.earliest[:0]

    def add(self, name: Any, values: Float64, passes: Bool, time: float) -> None:
        if not self._is_open or self.blocks[-1]["name"] != name:
            self._close()
            block = {"name": name, "events": 0, "is_open": True, "is_reported": False}
            self.blocks = [*self.blocks[1 - _RECENT_BLOCKS :], block]
            self.n_blocks += 1
        block = self.blocks[-1]
        block["events"], block["time"] = block["events"] + len(passes), time
        if self.edges is None:
            self.add_to_reference(values, passes)
            block["in_reference"] = True
        else:
            self.tally.add(self._tally_of(values, passes))
        if not self.settings.by and block["events"] >= self.settings.events:
            self._close()

    def look(self, is_last: bool = False) -> list[Entry]:
        """The drifts since the last look, among them one that the open block shows already."""
        if self._is_open:
            self._test(_FALSE_DRIFT if is_last else _FALSE_EARLY_DRIFT)
        entries, self._entries = self._entries, []
        return entries

    @property
    def _is_open(self) -> bool:
        return bool(self.blocks and self.blocks[-1]["is_open"])

    def _by_size(self, n_events: int) -> Iterator[Piece]:
        size, filled = self.settings.events, self.blocks[-1]["events"] if self._is_open else 0
        for number, start in enumerate(
            range(-filled, n_events, size), self.n_blocks - bool(filled)
        ):
            yield number, np.arange(max(start, 0), min(start + size, n_events))

    def _tally_of(self, values: Float64, passes: Bool) -> Tally:
        weight = len(passes) / len(values)
        counts = weight * histograms(values, self.edges)
        return Tally(counts, weight * len(passes), len(passes), int(np.count_nonzero(passes)))

    def _close(self) -> None:
        if not self._is_open:
            return
        self._test(_FALSE_DRIFT)
        block, has_room = self.blocks[-1], self.reference.effective_size < _FULL_REFERENCE
        if has_room and not self.settings.reference and not block["is_reported"]:
            self.reference.add(self.tally)
            block["in_reference"] = True
        block["is_open"], self.tally = False, Tally.empty(len(self.names))

    def _test(self, false_rate: float) -> None:
        block, new, old = self.blocks[-1], self.tally, self.reference
        if new.events < _FEWEST_TESTED:
            return
        gaps = np.cumsum(new.counts / new.events - old.counts / old.events, axis=1)
        changes, level = np.ptp(gaps, axis=1), false_rate / (len(self.names) + 1)
        size = 1 / (1 / new.effective_size + 1 / old.effective_size)
        has_moved = (_kuiper_p(changes, size) < level) & (changes >= self.settings.least_change)
        passing_moved = _passing_moved(new, old, level, self.settings.least_passing_change)
        # As text, since all recent blocks are written out with each commit.
        block["changes"] = np.where(has_moved, changes, -changes).astype("<f2").tobytes().hex()
        block["passing"], block["passing_moved"] = new.passed / new.events, passing_moved
        if (has_moved.any() or passing_moved) and not block["is_reported"]:
            block["is_reported"] = True
            moved = [k for k in np.argsort(-changes, kind="stable") if has_moved[k]]
            self._entries.append(self._entry(block, moved, gaps))

    def _entry(self, block: dict[str, Any], moved: list[int], gaps: Float64) -> Entry:
        said = [
            f"{self.names[k]} is {_direction(gaps[k])} ({np.ptp(gaps[k]):.0%} moved)" for k in moved
        ]
        if len(said) > 6:
            said[5:] = [f"{len(said) - 5} more have moved"]
        entry = {
            "kind": "drift",
            "time": block["time"],
            "block": block["name"],
            "events": block["events"],
            "features": [self.names[k] for k in moved if k < len(self.features)],
            "scores": [self.names[k] for k in moved if k >= len(self.features)],
            "changes": {self.names[k]: round(float(np.ptp(gaps[k])), 3) for k in moved},
        }
        if block["passing_moved"]:
            now, usual = block["passing"], self.reference.passed / self.reference.events
            entry["passing"] = {"block": now, "reference": usual}
            said.append(f"{100 * now:.3g}% pass the selection, not {100 * usual:.3g}%")
        return entry | {"message": f"Block {block['name']}: {'; '.join(said)}."}


def changes_in(block: dict[str, Any], n_quantities: int) -> Float64:
    """The share of events that have moved. It is negative if that is no drift, NaN if untested."""
    if "changes" not in block:
        return np.full(n_quantities, np.nan)
    return np.frombuffer(bytes.fromhex(block["changes"]), "<f2").astype(np.float64)


def _by_value(by: Array) -> Iterator[Piece]:
    """In the order in which the values first appear."""
    starts = np.r_[0, np.flatnonzero(by[1:] != by[:-1]) + 1]
    _, first, index = np.unique(by[starts], return_index=True, return_inverse=True)
    order = np.arange(len(by))
    if len(first) < len(starts):  # a value comes back
        group = np.repeat(first[index], np.diff(np.r_[starts, len(by)]))
        order = np.argsort(group, kind="stable")
        starts = np.r_[0, np.flatnonzero(np.diff(group[order])) + 1]
    for rows in np.split(order, starts[1:]):
        name = by[rows[0]].item()
        if isinstance(name, float):
            name = int(name) if name.is_integer() else name if np.isfinite(name) else str(name)
        yield name, rows


def _edges(values: Float64) -> Float64:
    """Quantiles, after an edge that has all the values above it."""
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return np.zeros(_N_EDGES)
    quantiles = present[np.arange(1, _N_EDGES) * len(present) // _N_EDGES]
    return np.r_[np.nextafter(present[0], -np.inf), quantiles]


@kernel
def histograms(values: Float64, edges: Float64) -> Float64:
    """For each column, the counts up to each edge, above the last one, and of NaN."""
    counts = np.zeros((len(edges), _N_EDGES + 2))
    for row in range(len(values)):
        for j in range(len(edges)):
            value, n_below = values[row, j], 0
            for k in range(_N_EDGES):
                n_below += edges[j, k] < value
            counts[j, _N_EDGES + 1 if np.isnan(value) else n_below] += 1
    return counts


def _kuiper_p(changes: Float64, size: float) -> Float64:
    """The leading term of the p-value, which is all that matters where it is small."""
    squared = np.maximum(size * changes**2, 1)
    return (8 * squared - 2) * np.exp(-2 * squared)


def _passing_moved(new: Tally, old: Tally, level: float, least: float) -> bool:
    """The likelihood ratio of two binomials is the sum of those for passing and for failing."""
    if new.passed * old.events == old.passed * new.events:
        return False
    now, usual = (np.array([t.passed, t.events - t.passed]) for t in (new, old))
    odds = [(passed + 0.5) / (failed + 0.5) for passed, failed in (now, usual)]
    if max(odds) < (1 + least) * min(odds):
        return False
    sigmas = np.nan_to_num(li_ma_significance(now, usual, new.events / old.events))
    return bool(2 * ndtr(-np.hypot(*sigmas)) < level)


def _direction(gaps: Float64) -> str:
    """`gaps` is the block's cumulative distribution less that of the reference."""
    lower, higher = gaps.max(), -gaps.min()
    if abs(gaps[-2]) > (lower + higher) / 2:
        return "missing more often" if gaps[-2] < 0 else "missing less often"
    if max(lower, higher) > 3 * min(lower, higher):
        return "lower" if lower > higher else "higher"
    return "wider" if gaps.argmax() < gaps.argmin() else "narrower"
