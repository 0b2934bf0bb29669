"""Alerts on an excess of on events over off events, at a stated rate of false alarms.

Without a source, each event of the two regions is an on event with the probability α/(1 + α),
however the rate varies. So the counts in a window are tested against a binomial distribution. The
window slides on in small steps, and a normal deviate z is then reached by chance z·φ(z)·ν times in
the window's length. ν allows for the steps: Siegmund and Yakir, The Statistics of Gene Mapping
(2007). Its term for few events is ours, and `benchmarks/watching.py` tests it.
"""

import numpy as np
from scipy.special import betainc, ndtr, ndtri

from mvakit.arrays import Array, Float64, Int64
from mvakit.stats.merit import li_ma_significance
from mvakit.watching.journal import Entry, State
from mvakit.watching.settings import AlertSettings

YEAR = 365.25 * 86400
STEPS = 100  # in the length of a window
_KEPT_STEPS = 6 * STEPS
_LOWEST_SIGMA = 1.5
_MOST_ALARMS = 0.15  # in the length of a window; more would run into each other
_EVENT_STEP = 1.0
# The columns of a window's table, which has a row for each step of time that holds events.
# LOUD is 1 if the window that ends there has been past the threshold. INPUT counts the inputs.
STEP, ON, OFF, LOUD, INPUT = range(5)


class Alerts:
    def __init__(self, settings: AlertSettings, state: State | None = None) -> None:
        self.settings = settings
        empty = [np.empty((0, 5), np.int64) for _ in settings.windows]
        self.tables: list[Int64] = state["tables"] if state else empty
        self.n_inputs: int = state["n_inputs"] if state else 0
        self._latest = -np.inf

    def state(self) -> State:
        return {"tables": self.tables, "n_inputs": self.n_inputs}

    def add(self, times: Float64, n_on: Array, n_off: Array) -> None:
        """Count events, which may come in any order. Each lies in at least one region."""
        if not len(times):
            return
        self._latest = max(self._latest, times.max())
        for k, seconds in enumerate(self.settings.windows):
            old, new = self.tables[k], np.floor(times * (STEPS / seconds)).astype(np.int64)
            steps, row = np.unique(np.r_[old[:, STEP], new], return_inverse=True)
            table = np.zeros((len(steps), 5), np.int64)
            table[row[: len(old)]], row = old, row[len(old) :]
            table[:, STEP], table[row, INPUT] = steps, self.n_inputs + 1
            table[:, ON] += np.bincount(row, n_on, len(steps)).astype(np.int64)
            table[:, OFF] += np.bincount(row, n_off, len(steps)).astype(np.int64)
            self.tables[k] = table

    def look(self) -> list[Entry]:
        """Test every window that the events since the last look have changed."""
        self.n_inputs += 1
        entries = []
        for k, allowed in enumerate(allowed_alarms(self.settings)):
            table = self.tables[k]
            entries += self._look_in(table, self.settings.windows[k], allowed)
            # The steps that came last are kept, so that one wrong time stamp blinds nothing.
            by_arrival = np.argsort(table[:, INPUT], kind="stable")
            self.tables[k] = table[np.sort(by_arrival[-_KEPT_STEPS:])]
        self._latest = -np.inf
        return sorted(entries, key=lambda entry: entry["time"])

    def _look_in(self, table: Int64, seconds: float, allowed: float) -> list[Entry]:
        steps, alpha = table[:, STEP], self.settings.alpha
        on, off = in_windows(table, table[:, ON]), in_windows(table, table[:, OFF])
        is_changed = in_windows(table, table[:, INPUT] == self.n_inputs) > 0
        rows = np.flatnonzero(is_changed & (on - alpha * off > np.sqrt(alpha * (on + off))))
        if not len(rows):
            return []
        sigmas = significance(on[rows], off[rows], alpha)
        alarms = chance_alarms(sigmas, on[rows])
        is_loud = (sigmas > _LOWEST_SIGMA) & (alarms < allowed)
        rows, sigmas, alarms = rows[is_loud], sigmas[is_loud], alarms[is_loud]
        # An excess is new if it shares no events with one that has been reported.
        before, loud = steps[table[:, LOUD] == 1], steps[rows]
        is_new = np.searchsorted(before, loud - STEPS) == np.searchsorted(before, loud + STEPS + 1)
        is_new[1:] &= np.diff(loud) > STEPS
        table[rows, LOUD] = 1
        entries = []
        for row, sigma, rate in zip(rows[is_new], sigmas[is_new], alarms[is_new], strict=True):
            entry = {
                "kind": "alert",
                "time": float(min((steps[row] + 1) * seconds / STEPS, self._latest)),
                "window": seconds,
                "n_on": int(on[row]),
                "n_off": int(off[row]),
                "significance": round(float(sigma), 2),
                "false_alarms_per_year": float(
                    f"{self.settings.false_alarms_per_year * rate / allowed:.3g}"
                ),
                "message": f"{on[row]:,} on events in {seconds:g} s, where the off events predict "
                f"{alpha * off[row]:,.1f}: {sigma:.1f} σ.",
            }
            entries.append(entry)
        return entries


def in_windows(table: Int64, values: Array) -> Int64:
    """The sum over the window that ends at each row."""
    running = np.r_[0, np.cumsum(values)]
    return running[1:] - running[np.searchsorted(table[:, STEP], table[:, STEP] - STEPS + 1)]


def significance(on: Int64, off: Int64, alpha: float) -> Float64:
    """The normal deviate of the binomial mid-p-value, where the observed count counts half."""
    share = alpha / (1 + alpha)
    at_least = np.where(on > 0, betainc(on.clip(1), off + 1, share), 1)
    more = np.where(off > 0, betainc(on + 1, off.clip(1), share), 0)
    sigmas = -ndtri((at_least + more) / 2)
    return np.where(np.isfinite(sigmas), sigmas, li_ma_significance(on, off, alpha))


def chance_alarms(sigmas: Float64, on: Int64) -> Float64:
    """How often chance takes a sliding window to this significance, within the window's length."""
    half = sigmas.clip(1) * np.sqrt(2 / STEPS + _EVENT_STEP / on.clip(1)) / 2
    nu = (ndtr(half) - 0.5) / (half * (half * ndtr(half) + _density(half)))
    return sigmas * _density(sigmas) * nu


def allowed_alarms(settings: AlertSettings) -> list[float]:
    """The false alarms within each window's length. The windows share the rate evenly."""
    left, allowed = settings.false_alarms_per_year / YEAR, []
    for n_windows, seconds in reversed(list(enumerate(settings.windows, 1))):
        allowed.append(min(left / n_windows * seconds, _MOST_ALARMS))
        left -= allowed[-1] / seconds
    return allowed[::-1]


def _density(z: Float64) -> Float64:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
