"""What scoring noticed about the events, and how to say it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mvakit.arrays import Array, Float32, Int64
from mvakit.jit import kernel
from mvakit.model.model import Model
from mvakit.threads import over_rows

_MOST_NAMED = 8


@dataclass
class Tally:
    """Numbers of events. Those in a dict are by feature or expression."""

    events: int = 0
    unscored: int = 0
    any_outside: int = 0
    outside: dict[str, int] = field(default_factory=dict)
    invalid: dict[str, int] = field(default_factory=dict)

    def __add__(self, other: "Tally") -> "Tally":
        sums: dict[str, Any] = {
            name: dict(Counter(mine) + Counter(theirs)) if isinstance(mine, dict) else mine + theirs
            for (name, mine), theirs in zip(vars(self).items(), vars(other).values(), strict=True)
        }
        return Tally(**sums)

    def sentences(self) -> list[str]:
        said = []
        if self.any_outside:
            said.append(
                f"{self._share(self.any_outside)} of the events have an input outside the "
                f"training range: {self._shares(self.outside)}."
            )
        if self.invalid:
            said.append(f"Arithmetic was invalid in {self._shares(self.invalid)} of the events.")
        if self.unscored:
            said.append(f"The score of {self.unscored:,} of the events is NaN.")
        return said

    def _share(self, count: int) -> str:
        return f"{np.format_float_positional(100 * count / self.events, 3, False, False, '-')}%"

    def _shares(self, counts: dict[str, int]) -> str:
        worst = Counter(counts).most_common(_MOST_NAMED)
        rest = f" and {len(counts) - len(worst)} more" if len(counts) > len(worst) else ""
        return ", ".join(f"{name} ({self._share(count)})" for name, count in worst) + rest


def tally_of(model: Model, x: Float32, scores: Array, invalid: dict[str, int]) -> Tally:
    tally = Tally(len(x), int(np.isnan(scores).any(axis=1).sum()), invalid=dict(invalid))
    if model.ranges is not None:
        low, high = np.array(model.ranges, np.float32)
        ends = np.cumsum([np.prod(model.inputs.shapes.get(name, 1)) for name in model.features])
        ends = ends.astype(np.int64)
        x = np.ascontiguousarray(x)
        parts = over_rows(lambda rows: _count_outside(x[rows], low, high, ends), len(x), 16384)
        *counts, tally.any_outside = np.sum(parts, axis=0).tolist()
        tally.outside = {name: n for name, n in zip(model.features, counts, strict=True) if n}
    return tally


@kernel
def _count_outside(x: Float32, low: Float32, high: Float32, ends: Int64) -> Int64:
    """Events outside for each feature, whose columns stop at its entry of `ends`, then for any."""
    counts = np.zeros(len(ends) + 1, np.int64)
    for row in range(len(x)):
        event, strays = x[row], 0
        for j in range(len(event)):
            strays += (event[j] < low[j]) | (event[j] > high[j])
        if strays:
            counts[-1] += 1
            start = 0
            for feature, end in enumerate(ends):
                outside = False
                for j in range(start, end):
                    outside |= (event[j] < low[j]) | (event[j] > high[j])
                counts[feature] += outside
                start = end
    return counts
