"""Which recorded events lie in the on region, around the source, and which in the off regions."""

from typing import NamedTuple

import numpy as np

from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.dataset import Dataset
from mvakit.arrays import Bool, Float64, Int64
from mvakit.errors import Error
from mvakit.stats.merit import li_ma_significance
from mvakit.stats.on_off import rounded_up, theta2_candidates

_MOST_OVERLAP = 1 / 3  # of the events in any region may lie in several, at the widest θ² cut
_FEWEST_TO_LEARN, _LEAST_SHARE_TO_LEARN = 500, 0.02  # of the rows within the widest cut


class Regions(NamedTuple):
    """One row for each event and region that it lies in."""

    event: Int64
    position: Int64  # 0 for the on region
    theta2: Float64 | None  # if its cut is still to be chosen

    @property
    def on(self) -> Bool:
        return np.equal(self.position, 0)


def theta2_table(events: Dataset, settings: CutSettings) -> Float64:
    """Events by positions, of which the source's is the first. A missing θ² is infinite."""
    table = np.column_stack([events.spectators[text] for text in settings.positions])
    if (negative := (table < 0).any(axis=0)).any():
        raise Error(
            f"cut: {settings.positions[negative.argmax()]!r} is negative in some events, so it is "
            "no squared angle. If that marks a failed reconstruction, list the value in missing."
        )
    return np.where(np.isnan(table), np.inf, table)


def find_regions(events: Dataset, settings: CutSettings, shown: Bool) -> Regions:
    """The rows of the `shown` events."""
    if not settings.positions:
        inside = [np.nan_to_num(events.spectators[text]) != 0 for text in settings.regions]
        position, event = np.nonzero(np.array(inside) & shown)
        return Regions(event, position, None)
    table = theta2_table(events, settings)
    widest = settings.theta2_cut or _widest_cut(table[shown])
    position, event = np.nonzero((widest > table.T) & shown)
    return Regions(event, position, None if settings.theta2_cut else table[event, position])


def _widest_cut(table: Float64) -> float:
    """Beyond it the regions overlap so much that the off regions count the source too."""
    nearest, second = np.sort(np.sort(table, axis=1)[:, :2], axis=0).T
    nearest = nearest[np.isfinite(nearest)]
    overlapping = np.searchsorted(second, nearest, "right")
    usable = nearest[overlapping <= _MOST_OVERLAP * np.arange(1, len(nearest) + 1)]
    return rounded_up(usable[-1]) if len(usable) else 0.0


def training_regions(events: Dataset, settings: CutSettings) -> tuple[Bool, Bool]:
    """The events that lie only in the on region, and those that lie only in off regions.

    If the θ² cut is still to be chosen, the regions reach as far as gives the most significant
    excess before any other cut. That depends on no feature.
    """
    rows = find_regions(events, settings, events.weight != 0)
    kept = np.ones(len(rows.on), bool)
    if rows.theta2 is not None and len(rows.on):
        radii = theta2_candidates(rows.theta2)
        ring = np.searchsorted(radii, rows.theta2, "right")
        n_on, n_off = (np.bincount(ring, part, len(radii)).cumsum() for part in (rows.on, ~rows.on))
        fewest = np.clip(_LEAST_SHARE_TO_LEARN * len(ring), _FEWEST_TO_LEARN, None)
        enough = n_on + n_off >= min(fewest, len(ring))
        significance = li_ma_significance(n_on, n_off, settings.exposure_ratio)
        kept = ring <= np.where(enough, significance, -np.inf).argmax()
    on, off = (
        np.bincount(rows.event[kept & part], minlength=len(events)) > 0
        for part in (rows.on, ~rows.on)
    )
    return on & ~off, off & ~on
