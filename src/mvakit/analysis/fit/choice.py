"""Which method a fit takes.

The method that does best on the simulated events is partly the one on which their background
happens to fall low, and those events then fill the histograms. So the methods are taken in an order
that is fixed beforehand, and one is passed over only if it is clearly behind.
"""

from collections.abc import Sequence

from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Float64, Int64
from mvakit.stats.weighted import error_of

_CLEAR = 2.0  # standard errors


def fair_ranking(run: TrainedAnalysis) -> tuple[str, ...]:
    """A blend comes first, for it has chosen inside the folds. The rest follow as listed."""
    methods, events = run.methods, run.events
    names = [name for name in methods if methods[name].deployable] or list(methods)
    names.sort(key=lambda name: "blend" not in methods[name].training)
    judged = [run.metric.event_terms(events.y, methods[n].scores, events.weight) for n in names]
    chosen = names[first_as_good(judged, events.cluster)]
    return chosen, *(name for name in run.ranked if name != chosen)


def first_as_good(judged: Sequence[tuple[float, Float64]], cluster: Int64 | None) -> int:
    """Each candidate has a value, of which more is better, and each event's term in its error."""
    top, top_terms = max(judged, key=lambda candidate: candidate[0])
    return next(
        index
        for index, (value, terms) in enumerate(judged)
        if not top - value > _CLEAR * error_of(top_terms - terms, cluster)
    )
