"""What went in: the samples, each feature by class, and the correlations."""

from typing import Any

import numpy as np

from mvakit.analysis.checks.bins import (
    chosen_edges,
    display_edges,
    logarithmic_edges,
    normalised_histogram,
)
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.drawn import source_variance
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Array, Bool, Float32, Float64
from mvakit.methods.data import finite_means
from mvakit.records.common import NormalisedHistogram
from mvakit.records.inputs import EventCounts, FeatureRecord
from mvakit.runtime import memory, threads
from mvakit.stats import effective_size
from mvakit.stats.events import select
from mvakit.stats.metrics import balanced
from mvakit.stats.weighted import correlation

MOST_DRAWN = 32
_MOST_GROUPS = 10


def describe_inputs(run: TrainedAnalysis) -> Findings:
    events = run.all_events
    events = events if events.weight.all() else events.take(events.weight != 0)
    groups = {name: events.y == k for k, name in enumerate(events.classes)}
    drawn = dict(list(groups.items())[:_MOST_GROUPS]) or {"all events": np.ones(len(events), bool)}
    weight = balanced(events.y, events.weight) if events.classes else events.weight
    scalars = events.scalars()
    members = {name: np.flatnonzero(rows) for name, rows in drawn.items()}
    weights = {name: (weight[rows], select(events.cluster, rows)) for name, rows in members.items()}

    def describe(name: str) -> FeatureRecord:
        values, edges = np.ascontiguousarray(scalars[name]), chosen_edges(run.chosen_bins, name)
        edges = logarithmic_edges(values, weight) if edges is None else edges
        edges = display_edges(values, weight) if edges is None else edges
        shapes = {
            group: normalised_histogram(values[members[group]], w, edges, cluster)
            for group, (w, cluster) in weights.items()
        }
        return _feature(values, edges, shapes)

    features = dict(zip(scalars, threads.parallel(describe, scalars), strict=True))
    ranked = sorted(features, key=lambda name: -features[name]["separation"])[:MOST_DRAWN]
    shown = [name for name in features if name in ranked]
    for name in features.keys() - shown:
        del features[name]["edges"], features[name]["shapes"]
    x = events.matrix(tuple(shown)) if shown else None
    correlated = drawn if len(drawn) <= 2 else {"all classes": np.ones(len(events), bool)}
    return Findings(
        {
            "samples": [
                _counts(name, events, events.sample == k) for k, name in enumerate(events.samples)
            ],
            "class_totals": [_counts(name, events, rows) for name, rows in groups.items()],
            "features": features,
            "arrays": events.inputs.shapes,
            "correlations": {
                "features": shown,
                "matrices": {
                    name: correlation(memory.take(x, rows), weight[rows])
                    for name, rows in correlated.items()
                    if x is not None and len(shown) > 1
                },
            },
        }
    )


def _counts(name: str, events: Dataset, rows: Bool) -> EventCounts:
    weight = events.weight[rows]
    by_event = weight if events.cluster is None else np.bincount(events.cluster[rows], weight)
    of_source = source_variance(events, rows)
    variance = np.square(by_event).sum() + of_source
    return {
        "name": name,
        "events": len(weight),
        "negative": int(np.count_nonzero(weight < 0)),
        "yield": weight.sum(),
        "yield_error": np.sqrt(variance),
        "effective_size": weight.sum() ** 2 / variance if of_source else effective_size(by_event),
    }


def _feature(
    values: Array, edges: Float64, shapes: dict[str, NormalisedHistogram]
) -> FeatureRecord:
    # Missing values count as one more bin.
    shares = np.clip(
        [np.append(s["share"], 1 - s["share"].sum()) for s in shapes.values()], 0, None
    )
    mean = shares.mean(axis=0)
    return {
        "missing": np.isnan(values).mean(),
        # For two classes this is TMVA's separation, ½ Σ (s − b)²/(s + b).
        "separation": (shares.var(axis=0)[mean > 0] / mean[mean > 0]).sum()
        / max(len(shapes) - 1, 1),
        "edges": edges,
        "shapes": shapes,
    }


def standardised(x: Float32, w: Float64) -> Float32:
    """In standard deviations by |weight|, with missing values at the mean."""
    z: Any = np.nan_to_num(x - finite_means(x, w).astype(np.float32), posinf=0, neginf=0)
    spread = np.sqrt([np.average(np.square(c, dtype=float), weights=np.abs(w)) for c in z.T])
    return z / np.array(np.where(spread > 0, spread, 1), np.float32)
