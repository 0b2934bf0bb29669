"""The task `anomaly`, and what its score has found."""

from functools import partial

import numpy as np

from mvakit.analysis.checks.bins import display_edges, normalised_histogram
from mvakit.analysis.checks.comparison import compare_methods
from mvakit.analysis.checks.few_events import check_class_sizes
from mvakit.analysis.checks.inputs import describe_inputs, standardised
from mvakit.analysis.checks.mismodelling import check_modelling
from mvakit.analysis.checks.performance import describe_performance
from mvakit.analysis.checks.sculpting import check_sculpting
from mvakit.analysis.classification.separation import separation_headline
from mvakit.analysis.classification.signal import SignalSearch, check_working_points
from mvakit.analysis.cut.choosing import choose_cuts
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.fit.check import write_histograms
from mvakit.analysis.task import Check, WithVariations
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Bool
from mvakit.records.method import MethodRecord
from mvakit.report.wording import number
from mvakit.stats.weighted import quantiles

_PASSING = (0.1, 0.01, 0.001)


def describe_anomalies(events: Dataset, method: MethodResult) -> MethodRecord:
    scores, w = method.scores, events.weight
    ordinary = events.y == 0
    edges = display_edges(scores, w, 40, tail=0.001)
    groups = {name: events.y == k for k, name in enumerate(events.classes)} or {"events": ordinary}
    cuts = quantiles(scores[ordinary], w[ordinary], 1 - np.array(_PASSING))
    top = np.argsort(-scores, kind="stable")[:10]
    z = standardised(events.matrix(method.features), w)[top]
    names = events.inputs.with_features(method.features).column_names
    return {
        "distribution": {
            "edges": edges,
            "shapes": {
                name: normalised_histogram(scores[rows], w[rows], edges)
                for name, rows in groups.items()
            },
        },
        "thresholds": [{"passing": p, "score": c} for p, c in zip(_PASSING, cuts, strict=True)],
        "unusual": [
            {
                "file": events.files[events.file[row]],
                "entry": events.entry[row],
                "score": scores[row],
                "feature": names[(column := np.abs(deviations).argmax())],
                "deviation": deviations[column],
            }
            for row, deviations in zip(top, z, strict=True)
        ],
    }


class Anomaly(SignalSearch):
    """A labelled signal, if there is one, only serves to judge the methods."""

    name = "anomaly"
    estimator_type = "outlier_detector"
    default_methods = ("isolation_forest", "mahalanobis")

    def checks(self) -> list[Check]:
        return [
            describe_inputs,
            describe_performance,
            compare_methods,
            check_class_sizes,
            partial(check_working_points, self.working_points),
            WithVariations(partial(choose_cuts, self.cut)),
            check_sculpting,
            check_modelling,
            WithVariations(partial(write_histograms, self.fit, self.cut)),
        ]

    def needs_signal(self, n_labels: int) -> bool:
        return True

    def trains_on(self, events: Dataset) -> Bool:
        """Only the ordinary events, never the signal."""
        return super().trains_on(events) & (events.y == 0)

    def can_decorrelate(self, events: Dataset) -> bool:
        return True

    def performance(self, events: Dataset, method: MethodResult) -> MethodRecord:
        anomalies = describe_anomalies(events, method)
        return super().performance(events, method) | anomalies if events.classes else anomalies

    def merit(self, performance: MethodRecord) -> float:
        return performance.get("auc", 0.0)  # without labels, methods cannot be ranked

    def title(self, events: Dataset) -> str:
        return "Anomaly search"

    def headline(self, leading: str, methods: dict[str, MethodRecord]) -> str:
        if "auc" in methods[leading]:
            return separation_headline(leading, methods)
        record = methods[leading]
        return (
            f"{leading} scores 1% of the events above {number(record['thresholds'][1]['score'])}; "
            "higher is more unusual. Without a labelled signal, no method can be called better."
        )
