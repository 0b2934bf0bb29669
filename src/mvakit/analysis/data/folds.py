"""Which events train, validate and test each fold model."""

from dataclasses import dataclass, replace

import numpy as np

from mvakit.analysis.config.events import EventSettings, SplitSettings
from mvakit.analysis.data.columns import COPY
from mvakit.analysis.data.copies import (
    RARE_BY_CHANCE,
    has_fine_feature,
    identical_rows,
    most_copies,
    numbered_by_file,
    shuffled_features,
)
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.learning import Learning
from mvakit.arrays import Array, Bool, Float64, Int64
from mvakit.errors import Error, listing, located
from mvakit.folds import FoldRule, combined_id, fold_of, uniform
from mvakit.methods.data import check_totals
from mvakit.stats.events import numbered
from mvakit.stats.weighted import count_distinct

TRAINED_ON = -1  # the fold of events that a plain split does not test
_IDENTICAL_ROWS, _IDENTICAL_SHARE = 4, 0.05  # past these, a hash would give unequal folds
_FEW_IDS, _MANY_ROWS = 200, 100
_RARE_CLASS = 200  # with fewer events, validation takes an exact share of each class


@dataclass(frozen=True)
class FoldPlan:
    n_folds: int
    split: SplitSettings | None
    rule: FoldRule
    task: Learning
    rows_share_events: bool = False  # whether rows of one id, or of one entry, are one event
    grouped: bool = False  # whether `group` combines them

    def assign(self, events: Dataset) -> Dataset:
        """Give each event its fold, and each row its cluster."""
        ids = events.entry if self.rule.source == "entry" else events.event_id
        if self.split:
            folds = np.where(uniform(ids, self.rule.seed) < self.split.test, 0, TRAINED_ON)
        else:
            folds = fold_of(ids, self.n_folds)
        cluster = self._clusters(events, ids) if self.rows_share_events else None
        return replace(events, event_id=ids, fold=folds, cluster=cluster)

    def _clusters(self, events: Dataset, ids: Array) -> Int64 | None:
        """Event numbers start anew in each sample, and entry numbers in each file."""
        by_entry = self.rule.source == "entry"
        copy = [events.columns[COPY]] if COPY in events.columns else []
        cluster = numbered(combined_id([events.file if by_entry else events.sample, ids, *copy]))
        if cluster.max() + 1 < len(events) and not by_entry and not self.grouped:
            by_file = numbered_by_file(events, ids)[events.sample]
            if by_file.any():
                cluster = numbered(combined_id([cluster, events.file * by_file]))
        return cluster if cluster.max() + 1 < len(events) else None

    def training_rows(self, events: Dataset, fold: int) -> Int64:
        return events.rows_where((events.fold != fold) & self.task.trains_on(events))

    def held_out_rows(self, events: Dataset, fold: int) -> Int64:
        return events.rows_where((events.fold == fold) & self.task.has_answer(events))

    def validation_share(self, n_training: int) -> float:
        if self.split:
            return self.split.validation / (1 - self.split.test)
        return float(np.clip(10_000 / n_training, 0.05, 0.15))

    def validation_draws(self, events: Dataset, rows: Int64, fold: int) -> Float64:
        """A number in [0, 1) for each training event. The lowest go to validation."""
        draws = uniform(events.event_id[rows], self.rule.seed + 1 + fold)
        if events.classes and np.bincount(y := events.y[rows]).min() < _RARE_CLASS:
            for members in (y == label for label in np.unique(y)):
                ids, rank = np.unique(draws[members], return_inverse=True)
                draws[members] = (rank + 0.5) / len(ids)
        return draws

    def validation(self, events: Dataset, rows: Int64, fold: int) -> Bool:
        return self.validation_draws(events, rows, fold) < self.validation_share(len(rows))


def plan_folds(
    events: Dataset, settings: EventSettings, task: Learning, hashed: tuple[int, ...]
) -> FoldPlan:
    """`events.event_id` is the user's id, or else the hash of the columns `hashed`."""
    ids, n_folds = tuple(settings.id_expressions), settings.folds or 1
    rule = FoldRule("hash", columns=hashed, seed=settings.seed)
    rows_share_events = bool(settings.rows)
    if ids:
        one, several = (ids[0], ()) if len(ids) == 1 else ("", ids)
        rule = replace(rule, source="expression", expression=one, expressions=several)
        rows_share_events = bool(settings.group) or not _only_name_folds(events.event_id, n_folds)
    elif settings.rows or _too_many_identical(events, events.event_id):
        rule = replace(rule, source="entry")
    return FoldPlan(n_folds, settings.split, rule, task, rows_share_events, bool(settings.group))


def _only_name_folds(ids: Array, n_folds: int) -> bool:
    """Whether the ids, like `run` or `event % 10`, are too few to stand for events."""
    n_ids = count_distinct(ids)
    return n_ids <= 2 * n_folds or (n_ids < _FEW_IDS and len(ids) > _MANY_ROWS * n_ids)


def check_folds(events: Dataset, plan: FoldPlan) -> None:
    _check_filled(events, plan)
    _check_fold_totals(events, plan)


def select_test_events(events: Dataset, nominal: Dataset) -> tuple[Dataset, Bool | slice]:
    """The events on which results are quoted, and their rows.

    With `split`, they are weighted up as the nominal events must be for their full yields.
    """
    rows = (events.fold != TRAINED_ON) & (events.weight != 0)
    if rows.all():
        return events, slice(None)
    test = events.take(rows)
    if not (trained_on := nominal.fold == TRAINED_ON).any():
        return test, rows
    group, test_group = (e.y if e.classes else np.zeros(len(e), int) for e in (nominal, test))
    tested = ~trained_on & (nominal.weight != 0)
    scale = np.bincount(group, nominal.weight) / np.bincount(group[tested], nominal.weight[tested])
    return replace(test, weight=test.weight * scale[test_group]), rows


def describe_folds(plan: FoldPlan) -> str:
    ids = {
        "expression": f"the id {listing(plan.rule.id_expressions)}",
        "hash": "a hash of their features",
        "entry": "their entry number, as too many have identical features for a hash of those",
    }[plan.rule.source]
    if plan.rule.source == "entry" and plan.rows_share_events:
        ids = "their entry number, so that the objects of an event stay together"
    if not (split := plan.split):
        return f"Events are shared among {plan.n_folds} folds by {ids}."
    return (
        f"Events are split by {ids}: {split.train:.0%} train, {split.validation:.0%} validate "
        f"and {split.test:.0%} test. Results are from the test events, scaled up to the full "
        "yields. The model has seen the others, so its scores of them are biased."
    )


def _too_many_identical(events: Dataset, hashes: Int64) -> bool:
    """Whether many different events have identical features. Copies of one event do not count."""
    weighted = events.weight != 0
    sizes = np.unique(hashes[weighted], return_counts=True)[1]
    allowed = _IDENTICAL_SHARE * sizes.sum()
    if (in_large_groups := sizes[sizes > _IDENTICAL_ROWS].sum()) <= allowed:
        return False
    x = events.x[weighted]
    if sizes[sizes > most_copies(len(x))].sum() > allowed or not has_fine_feature(x):
        return True
    sizes = identical_rows(shuffled_features(x))[1]
    return bool(sizes[sizes > _IDENTICAL_ROWS].sum() >= RARE_BY_CHANCE * in_large_groups)


def _check_filled(events: Dataset, plan: FoldPlan) -> None:
    weighted, ids = events.weight != 0, listing(plan.rule.id_expressions)
    if classes := plan.task.learned_classes(events):
        for name, size in zip(classes, np.bincount(events.y[weighted]), strict=True):
            if size < max(plan.n_folds, 3):
                raise Error(
                    f"The class {name!r} has {size} event(s), too few for {plan.n_folds} "
                    "fold(s). Supply more, lower `folds`, or leave the class out with a selection. "
                    "From Python, PrototypeClassifier can learn a class from a single example."
                )
    for fold in range(plan.n_folds):
        if not (events.fold[weighted] == fold).any() or not len(plan.training_rows(events, fold)):
            by_id = plan.rule.source == "expression" and not plan.split
            cause = f"{ids} modulo {plan.n_folds} takes too few values"
            raise Error(
                f"Fold {fold} has no events to test or none to train on: "
                + (f"{cause}. Choose another event_id." if by_id else "there are too few events.")
            )
    if plan.rule.source == "expression" and not plan.split:
        for k, name in enumerate(classes):
            if np.ptp(folds := events.fold[weighted & (events.y == k)]) == 0:
                raise Error(
                    f"{ids} modulo {plan.n_folds} puts all of the class "
                    f"{name!r} in fold {folds[0]}, whose model could not learn it. Choose another "
                    "event_id."
                )


def _check_fold_totals(events: Dataset, plan: FoldPlan) -> None:
    for fold in range(plan.n_folds):
        rows = plan.training_rows(events, fold)
        with located(f"Among the training events of fold {fold}"):
            check_totals(
                events.y[rows], events.training_weight[rows], plan.task.learned_classes(events)
            )
    if plan.split:
        rows = plan.held_out_rows(events, 0)
        with located("Among the test events"):
            check_totals(events.y[rows], events.weight[rows], events.classes)
