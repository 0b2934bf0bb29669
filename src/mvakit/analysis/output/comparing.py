"""Whether the methods of one run are really better than those of another."""

import os
from pathlib import PurePath

import numpy as np
import pandas as pd

from mvakit.analysis.output.results import Results, open_run
from mvakit.arrays import Float64
from mvakit.errors import Error, listing
from mvakit.stats.comparison import gap_errors
from mvakit.stats.metrics import Metric, metric_for
from mvakit.stats.weighted import error_of

_LEAST_IDS = 100  # fewer different ids name folds or runs, and not events
# The ways to find an event again in another run. `name` is the file's, without its folder, and
# `size` its number of entries. Without the key `event_id`, the id is a hash of the features.
_WAYS = (
    ["sample", "event_id"],
    ["label", "event_id"],
    ["file", "size", "entry"],
    ["sample", "file", "size", "entry"],
    ["name", "size", "entry"],
)


def compare(
    a: Results | str | os.PathLike[str], b: Results | str | os.PathLike[str]
) -> pd.DataFrame:
    """Compare the methods of two runs on the events that both have scored.

    The two values fluctuate together, so the error of their difference is often much smaller than
    that of either. Each run keeps its own weights.

    Parameters
    ----------
    a, b : Results or path
        What `train` or `open_run` returned, or a run folder.

    Returns
    -------
    pandas.DataFrame
        A row for each method that both runs have, for each other method against the other run's
        best, and for the two best. The columns are `method_a`, `method_b`, `metric` (AUC or RMSE),
        its values `a` and `b`, their `difference` (b − a), its `error`, whether it is `real`
        (as within a run, beyond the randomness of training), and the number of shared `events`.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson, Biometrics 44 (1988) 837, here with event weights.

    Examples
    --------
    >>> import numpy as np
    >>> import mvakit
    >>> label = np.arange(1000) % 2
    >>> x, y = np.random.default_rng(0).normal(label, size=(2, 1000))
    >>> samples = [{"files": {"x": x, "y": y, "label": label}, "label_from": "label"}]
    >>> one, both = (
    ...     mvakit.train({"samples": samples, "features": features, "methods": ["fisher"]})
    ...     for features in (["x"], ["x", "y"])
    ... )
    >>> mvakit.compare(one, both).real.tolist()
    [True]
    """
    first, second = (run if isinstance(run, Results) else open_run(run) for run in (a, b))
    metric = _shared_metric(first, second)
    grouped, logarithmic = (
        all(key in run.methods[run["leading"]] for run in (first, second))
        for key in ("rows", "log_resolution")
    )
    tables = [_scored_events(run, grouped, logarithmic) for run in (first, second)]
    events_a, events_b = _shared_events(first, second, tables)
    for events in (events_a, events_b):
        if not metric.is_defined(events["label"].to_numpy(), events["weight"].to_numpy()):
            raise Error(f"The {len(events)} events that the runs share give no {metric.name}.")
    ids = events_a.groupby(["sample", "event_id"]).ngroup()
    if ids.max() < _LEAST_IDS:
        ids = events_a.groupby(["file", "entry"]).ngroup()
    judged_a, judged_b = _judged(first, events_a, metric), _judged(second, events_b, metric)
    pairs, cluster, rows = _pairs(first, second), ids.to_numpy(), []
    for method_a, method_b in pairs:
        (value_a, terms_a), (value_b, terms_b) = judged_a[method_a], judged_b[method_b]
        # The runs may have different folds, and each run's show the randomness of its own training.
        terms, metric_error = terms_b - terms_a, error_of(terms_a, cluster)
        error, _, margin = np.max(
            [
                gap_errors(terms, events["fold"].to_numpy(), cluster, metric_error, len(pairs))
                for events in (events_a, events_b)
            ],
            axis=0,
        ).tolist()
        difference = value_b - value_a
        real = abs(difference) > max(margin, 1e-12 * abs(value_a))
        rows.append((method_a, method_b, metric.name, value_a, value_b, difference, error, real))
    columns = ["method_a", "method_b", "metric", "a", "b", "difference", "error", "real"]
    return pd.DataFrame(rows, columns=columns).assign(events=len(events_a))


def _shared_metric(a: Results, b: Results) -> Metric:
    for run in (a, b):
        if not run.methods:
            raise Error("A run without methods has no scores to compare.")
        if "targets" in run.methods[run["leading"]]:
            raise Error("Runs with several targets cannot be compared.")
        if not {"auc", "rmse"} & run.methods[run["leading"]].keys():
            raise Error(f"Runs are compared by their AUC or RMSE, and this {run['task']} has none.")
    if a["classes"] != b["classes"] and not len(a["classes"]) == len(b["classes"]) == 2:
        one, other = (listing(run["classes"]) or f"the target {run['target']}" for run in (a, b))
        raise Error(f"The runs have different tasks: one learns {one}, and the other {other}.")
    return metric_for(len(a["classes"]))


def _score_columns(run: Results, method: str) -> list[str]:
    classes = run["classes"]
    return [f"{method}_{name}" for name in classes] if len(classes) > 2 else [method]


def _scored_events(run: Results, grouped: bool, logarithmic: bool) -> pd.DataFrame:
    """The test events, with the labels and scores by which the run judged its methods."""
    events: pd.DataFrame = run.scores
    columns = [column for method in run.methods for column in _score_columns(run, method)]
    events = events[events[columns[0]].notna() & (events["weight"] != 0)].copy()
    if grouped:
        means = [c for method in run.methods for c in _score_columns(run, f"{method}_event")]
        events[columns] = events[means].to_numpy()
        events["weight"] = events.groupby(["sample", "event_id"])["weight"].transform("mean")
        events = events.drop_duplicates(["sample", "event_id"])
    if logarithmic:
        events[["label", *columns]] = np.log(events[["label", *columns]])
    return events


def _shared_events(
    a: Results, b: Results, tables: list[pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of both runs' scores that belong to the same events, in the same order."""
    keys_a, keys_b = _keys(a, tables[0]), _keys(b, tables[1])
    shared, disagree = (tables[0][:0], tables[1][:0]), False
    for way in _WAYS:  # the first that finds the most events
        on = [*way, "object"]
        if keys_a.duplicated(on).any() or keys_b.duplicated(on).any():
            continue
        pairs = keys_a[[*on, "row"]].merge(keys_b[[*on, "row"]], on=on)
        rows_a, rows_b = tables[0].iloc[pairs["row_x"]], tables[1].iloc[pairs["row_y"]]
        if not np.allclose(rows_a["label"], rows_b["label"], rtol=1e-6, atol=0):
            disagree = True
        elif len(pairs) > len(shared[0]) and not (disagree and "label" in way):
            shared = rows_a, rows_b
        if len(shared[0]) == min(map(len, tables)):
            break
    if len(shared[0]):
        return shared
    if disagree:
        raise Error("The runs give different labels or targets to what seem to be the same events.")
    raise Error("The runs share no scored events, by file and entry or by event_id.")


def _keys(run: Results, events: pd.DataFrame) -> pd.DataFrame:
    sizes = {file["name"]: file["entries"] for file in run["provenance"]["files"]}
    # Under `rows`, the column after `fold` numbers the objects of an event.
    after_fold = events.columns[list(events.columns).index("fold") + 1]
    is_index = after_fold.endswith("_index") and events[after_fold].dtype.kind == "i"
    return events[["sample", "file", "entry", "label"]].assign(
        name=events["file"].map({file: PurePath(file).name for file in sizes}),
        size=events["file"].map(sizes),
        event_id=events["event_id"].to_numpy().astype(np.int64),
        object=events[after_fold] if is_index else 0,
        row=np.arange(len(events)),
    )


def _judged(run: Results, events: pd.DataFrame, metric: Metric) -> dict[str, tuple[float, Float64]]:
    """Each method's metric, and how far each row moves it."""
    y, weight = events["label"].to_numpy(), events["weight"].to_numpy()
    return {
        method: metric.event_terms(y, events[_score_columns(run, method)].to_numpy(), weight)
        for method in run.methods
    }


def _pairs(a: Results, b: Results) -> list[tuple[str, str]]:
    pairs = [(name, name if name in b.methods else b["leading"]) for name in a.methods]
    pairs += [(a["leading"], name) for name in b.methods if name not in a.methods]
    return list(dict.fromkeys([*pairs, (a["leading"], b["leading"])]))
