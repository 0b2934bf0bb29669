"""What makes the folds valid is settled before training: give-aways, copies, ids and order."""

import glob
from typing import NamedTuple

import numpy as np

from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.data.copies import are_noticeable, copy_groups, own_rows
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.data.folds import FoldPlan
from mvakit.analysis.data.give_aways import find_give_aways
from mvakit.analysis.data.ids import id_column
from mvakit.analysis.data.learning import Learning
from mvakit.analysis.data.loading import ReadingPlan
from mvakit.analysis.data.near_copies import near_copy_share
from mvakit.analysis.data.ordered_rows import FILE_ORDER, TellingOrder, find_telling_order
from mvakit.analysis.findings import Findings
from mvakit.arrays import Array
from mvakit.errors import Error, listing
from mvakit.expressions import parse, quote
from mvakit.report.wording import percent
from mvakit.runtime.steps import Steps

_MOST_REASONS = 5


class Correction(NamedTuple):
    """The events must be read again, with these keys."""

    settings: EventSettings
    sentence: str  # for the verdict


def settle_leaks(
    events: AnalysisEvents,
    plan: FoldPlan,
    reading: ReadingPlan,
    settings: EventSettings,
    task: Learning,
    steps: Steps,
    findings: Findings,
) -> Correction | None:
    """Refuse what cannot be corrected, and warn of a give-away that the user has listed."""
    simulated = events.simulated
    weights = [sample.weight for sample in settings.trained_on if sample.weight]
    has_answer = task.supervised or task.has_signal(simulated)
    found = steps.result(find_give_aways, simulated, weights, bool(settings.event_id), has_answer)
    others = task.give_aways(events)
    reasons = {name: " and ".join(own) for name, own in found.reasons.items()}
    if correction := _without_give_aways(others | reasons, reading, settings):
        return correction
    repeated = _repeated_share(simulated) if plan.has_copies else 0.0
    near = 0.0
    if not settings.trust_event_id:
        if has_answer and not repeated:
            near = steps.result(near_copy_share, simulated)
        order = None
        if has_answer and not (settings.time or repeated):
            order = find_telling_order(reading.samples, simulated, steps)
        is_series = bool(order and not order.has_jumps)
        if correction := _with_event_id(simulated, reading, settings, repeated, near, is_series):
            return correction
        if order:
            return _with_time(order, settings)
    for name in (name for name in reasons if name not in others):  # the task has its own say
        findings.warn(
            "leakage",
            f"The feature {name!r} {reasons[name]}. Unless recorded events have it too, with "
            "the same meaning, take it out of the features.",
        )
    findings.results["leakage"] = {
        "single_feature": found.power,
        "repeated_share": repeated,
        "near_copy_share": near,
        "id_column": None,
    }
    return None


def _without_give_aways(
    reasons: dict[str, str], reading: ReadingPlan, settings: EventSettings
) -> Correction | None:
    """Only default features are left out, and never all: then no others can have been meant."""
    defaults = reading.default_features if settings.features is None else ()
    names = [name for name in defaults if name in reasons and name not in settings.categorical]
    if not names or (len(names) == len(defaults) and not settings.collections):
        return None
    patterns = [glob.escape(parse(name).columns[0]) for name in names]
    said = [f"{name!r} {reasons[name]}" for name in names[:_MOST_REASONS]]
    if rest := names[_MOST_REASONS:]:
        said.append(f"for such reasons also {listing(rest, 300)}")
    return Correction(
        settings.model_copy(update={"exclude": [*settings.exclude, *patterns]}),
        f"Left out of the features: {'; '.join(said)}. To train on "
        "such a column all the same, list it in features.",
    )


def _repeated_share(events: Dataset) -> float:
    """The share of events with a copy in another fold, if it is noticeable."""
    rows = own_rows(events)
    group, place = np.unique(copy_groups(events)[rows], return_inverse=True)[1], events.fold[rows]
    some_place = np.empty(group.max() + 1, place.dtype)
    some_place[group] = place
    spread = np.bincount(group, place != some_place[group]) > 0
    return (
        float(spread[group].mean())
        if are_noticeable(spread[group], events.y[rows], events)
        else 0.0
    )


def _with_event_id(
    events: Dataset,
    reading: ReadingPlan,
    settings: EventSettings,
    repeated: float,
    near: float,
    is_series: bool,
) -> Correction | None:
    """The neighbours in a series look like near-copies. Blocks of time will keep them together."""
    leaks = repeated > 0 or near > 0
    if settings.event_id and not leaks:
        return None
    column, values = id_column(reading.samples, events, any_name=leaks) or (None, np.empty(0))
    if not (leaks or column):
        return None
    fact = f"Rows that belong together share a value of {column!r}"
    if leaks:
        twin = "a near-copy" if near else "an identical twin"
        fact = f"{percent(near or repeated)} of the events have {twin} in another fold"
    lacking = [
        sample.name
        for sample in reading.all_samples
        if any(source.n_entries != 0 and column not in source.schema for source in sample.sources)
    ]
    if column and not settings.event_id and not lacking:
        return _adopted(column, values, settings)
    if is_series:
        return None
    advice = "Remove the copies, or give the rows of one event one event_id."
    if column and quote(column) not in settings.id_expressions:
        advice = f"Give event_id: {quote(column)}"
        own = f"define: {{{quote(column)}: Entry$}}"
        advice += f", and {own} in {listing(lacking)}, where it is absent." if lacking else "."
    raise Error(
        f"{fact}, so methods would be tested on events that they have learned. {advice} If they "
        "are different events after all, set trust_event_id: true."
    )


def _with_time(order: TellingOrder, settings: EventSettings) -> Correction:
    where = "in the file" if order.time == FILE_ORDER else f"in {order.time!r}"
    return Correction(
        settings.model_copy(update={"time": order.time}),
        f"Rows give away the answer of their neighbours {where}: folds that mix them would make "
        f"the loss of quick trees seem {percent(order.gain)} smaller. So the folds are blocks of "
        f"time: {order.time}. Give another `time` if you have one, or trust_event_id: true if new "
        "events will lie among these.",
    )


def _adopted(column: str, values: Array, settings: EventSettings) -> Correction:
    n_folds = settings.folds or 1
    per_fold = np.bincount((np.unique(values) % n_folds).astype(np.int64), minlength=n_folds)
    # An id of two parts is hashed, so even numbers or multiples of 100 fill all the folds too.
    event_id = quote(column) if per_fold.min() > per_fold.mean() / 2 else [quote(column), "0"]
    return Correction(
        settings.model_copy(update={"event_id": event_id}),
        f"Rows with the same {column!r} belong together, so they share a fold and count as one "
        "event. The model needs that column too.",
    )
