"""Whether a generator merely repeats its training events.

If it does not, a generated event's nearest real one is a training event as often as those are among
all. A copy's nearest always is, so the excess gives the share of copies. The idea is that of
C. Meehan, K. Chaudhuri and S. Dasgupta, arXiv:2004.05675.
"""

import numpy as np

from mvakit.analysis.data.dataset import thinned
from mvakit.analysis.findings import Findings
from mvakit.analysis.generation.check import twins_of
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Array, Float32
from mvakit.model.sampling import Sampler
from mvakit.report.wording import percent
from mvakit.stats.events import numbered
from mvakit.stats.weighted import Estimate, mean_with_error

_MOST_ASKED, _MOST_PAIRS, _MOST_VALUES = 10_000, 2e9, 20_000
_SIGNIFICANT, _NOTICEABLE = 3.0, 0.25


def check_copies(run: TrainedAnalysis) -> Findings:
    findings = Findings()
    for name in run.methods:
        share = copied_share(run, name)
        findings.methods[name] = {"copied": share.value, "copied_error": share.error}
        said = (
            f"Judged by their nearest real events, {percent(*share)} of the events of {name} are "
            "copies of its training events, or nearly."
        )
        if share.value > max(_NOTICEABLE, _SIGNIFICANT * share.error):
            findings.warn("copies", f"{said} Train a smaller model, or on more events.")
        elif name == run.leading:
            findings.sentences.append(said)
    return findings


def copied_share(run: TrainedAnalysis, name: str) -> Estimate:
    events, method = run.all_events, run.methods[name]
    # The conditions are left out, since each generated event has those of a held-out one.
    generator = Sampler.of(method.model).generators[0]
    columns = generator.order[generator.n_given :]
    real = np.random.default_rng(0).permutation(
        events.rows_where(events.weight != 0)
    )  # so ties are fair
    most = int(np.clip(_MOST_PAIRS / len(real), 200, _MOST_ASKED))
    asked = thinned(events.rows_where((events.fold >= 0) & (events.weight != 0)), most)
    x, queries = _as_ranks(events.x[:, columns][real], twins_of(events, method, asked)[:, columns])
    from sklearn.neighbors import NearestNeighbors  # which every other task would wait for

    found = real[NearestNeighbors(n_neighbors=2).fit(x).kneighbors(queries, return_distance=False)]
    nearest = np.where(found[:, 0] == asked, found[:, 1], found[:, 0])
    fold = events.fold[asked]
    held_out = np.bincount(events.fold[real] + 1)[fold + 1] / len(real)
    copies = 1 - (events.fold[nearest] == fold) / held_out
    # The events that share a neighbour fluctuate together.
    return mean_with_error(copies, np.ones(len(asked)), numbered(nearest))


def _as_ranks(real: Float32, generated: Array) -> tuple[Float32, Float32]:
    """Each feature's rank among the real events, from 0 to 1. A missing value is beyond 1."""
    ranks = np.empty(real.shape, np.float32), np.empty(generated.shape, np.float32)
    for j, column in enumerate(real.T):
        ordered = np.unique(column[:_MOST_VALUES])
        for rank, x in zip(ranks, (real, generated), strict=True):
            values = x[:, j].astype(np.float32)
            rank[:, j] = np.searchsorted(ordered, values) / len(ordered) + np.isnan(values) / 2
    return ranks
