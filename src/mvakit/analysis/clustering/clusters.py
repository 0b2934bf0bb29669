"""What a clustering has found."""

import numpy as np
from scipy.spatial.distance import cdist

from mvakit.analysis.checks.inputs import standardised
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Array, Float32, Float64
from mvakit.records.method import MethodRecord
from mvakit.records.unsupervised import ClusterRecord, PrincipalPlane
from mvakit.stats.events import select
from mvakit.stats.weighted import mean_with_error

_SHOWN_EVENTS, _SHOWN_FEATURES = 2000, 200


def describe_clusters(events: Dataset, method: MethodResult) -> MethodRecord:
    model, labels, w = method.model, method.scores.astype(int), events.weight
    z = standardised(events.matrix(method.features), w)
    names = events.inputs.with_features(method.features).column_names[:_SHOWN_FEATURES]
    some = np.arange(len(events))[:: len(events) // _SHOWN_EVENTS + 1]
    ids = select(events.cluster, some)
    silhouette = mean_with_error(_silhouettes(z[some], labels[some], np.abs(w[some])), w[some], ids)
    x = events.matrix(model.inputs.features, some)
    votes = np.hstack([predictor.score(x) for predictor in model.predictors])
    stability = mean_with_error((votes == labels[some, None]).all(axis=1), w[some], ids)
    found: list[ClusterRecord] = []
    for k in np.unique(labels):
        rows = labels == k
        share = mean_with_error(rows, w, events.cluster)
        found.append(
            {
                "cluster": k,
                "share": share.value,
                "share_error": share.error,
                "centre": [mean_with_error(c, w[rows]).value for c in z[rows, : len(names)].T],
                "classes": {
                    name: mean_with_error(rows[events.y == c], w[events.y == c]).value
                    for c, name in enumerate(events.classes)
                },
            }
        )
    return {
        "silhouette": silhouette.value,
        "silhouette_error": silhouette.error,
        "stability": stability.value,
        "stability_error": stability.error,
        "clusters": found,
        "centre_features": list(names),
        "view": _principal_plane(z[some], np.abs(w[some]), labels[some]),
    }


def _silhouettes(z: Float32, labels: Array, w: Float64) -> Float64:
    """Rousseeuw's (b − a)/max(a, b), with weighted mean distances; 0 for an event alone."""
    kinds, own = np.unique(labels, return_inverse=True)
    if len(kinds) < 2:
        return np.zeros(len(z))
    members = (own[:, None] == np.arange(len(kinds))) * w[:, None]
    rows = np.arange(len(z))
    with np.errstate(invalid="ignore", divide="ignore"):
        means = cdist(z, z) @ members / (members.sum(axis=0) - members)
        a, means[rows, own] = means[rows, own], np.inf
        b = means.min(axis=1)
        return np.nan_to_num((b - a) / np.maximum(a, b))


def _principal_plane(z: Float32, w: Float64, labels: Array) -> PrincipalPlane:
    _, sizes, axes = np.linalg.svd(z * np.sqrt(w / w.sum())[:, None], full_matrices=False)
    plane = np.pad(z @ axes[:2].T, ((0, 0), (0, 2 - len(axes[:2])))).round(3)
    explained = np.append(sizes**2, 0)[:2] / max(np.sum(sizes**2), 1e-300)
    return {"x": plane[:, 0], "y": plane[:, 1], "explained": explained, "cluster": labels}
