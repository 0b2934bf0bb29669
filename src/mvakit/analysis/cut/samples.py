"""Each sample's yield past a cut, and which samples are too small for a tighter one."""

import numpy as np

from mvakit.arrays import Float64
from mvakit.records.cut import SampleYield
from mvakit.stats.cut import Cut, CutEvents
from mvakit.stats.depletion import factors_needed, unseen_yield
from mvakit.stats.events import per_event, select

_WORTH_NAMING = 1.05  # times a sample's events


def sample_yields(events: CutEvents, names: tuple[str, ...], cut: Cut) -> list[SampleYield]:
    """The signal's samples, then the background's. A sample of both classes is listed twice."""
    found: list[SampleYield] = []
    for signal in (True, False):
        of_class = events.scored.signal == signal
        for index in np.unique(events.sample[of_class]):
            sample = events.take(of_class & (events.sample == index))
            passing, weight = _passing_events(sample, cut.threshold), sample.tail_weight()
            unseen = 0.0 if signal else float(unseen_yield(cut.background_error**2, weight))
            found.append(
                {
                    "name": names[index],
                    "signal": signal,
                    "total": sample.scored.weight.sum(),
                    "passing": passing.sum(),
                    "error": float(np.sqrt(np.square(passing).sum())),
                    "events": len(passing),
                    "event_weight": weight,
                    "may_hide": unseen if unseen > 1e-9 * weight else 0.0,
                }
            )
    return found


def more_events_needed(
    events: CutEvents, names: tuple[str, ...], threshold: float, min_background: float
) -> dict[str, float]:
    """How many times its events each background sample needs, for this cut to be allowed."""
    samples = events.backgrounds
    passing = [_passing_events(sample, threshold) for sample in samples.values()]
    yields = np.array([max(weight.sum(), 0.0) for weight in passing])
    variances = np.array([np.square(weight).sum() for weight in passing])
    weights = np.array([sample.tail_weight() for sample in samples.values()])
    # Here every sample gets its allowance, for the next one would be the limit after the heaviest.
    unseen = np.array([unseen_yield(variances.sum(), weight) for weight in weights])
    background = yields.sum() + unseen.max()
    if not (background > 0 and min_background):
        return {}
    factors = factors_needed(variances + unseen * weights, background**2 / min_background)
    return {
        names[k]: f for k, f in zip(samples, factors.tolist(), strict=True) if f > _WORTH_NAMING
    }


def _passing_events(sample: CutEvents, threshold: float) -> Float64:
    """The weight of each event that has a row past the cut."""
    passes = sample.scored.score >= threshold
    return per_event(sample.scored.weight[passes], select(sample.cluster, passes))
