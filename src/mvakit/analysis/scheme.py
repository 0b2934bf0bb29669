"""Which events train, validate and test each fold model."""

from dataclasses import dataclass, replace

import numpy as np

from mvakit.analysis.copies import (
    RARE_BY_CHANCE,
    has_fine_feature,
    identical_rows,
    most_copies,
    unrelated,
)
from mvakit.analysis.dataset import Dataset
from mvakit.analysis.settings import Analysis, Split
from mvakit.arrays import Bool, Float64, Int64
from mvakit.errors import Error
from mvakit.folds import FoldRule, feature_hash, fold_of, uniform

TRAINED_ON = -1  # the fold of events that a plain split does not test
_IDENTICAL_ROWS, _IDENTICAL_SHARE = 4, 0.05  # past these, a hash would make folds unlike
_RARE_CLASS = 200


@dataclass(frozen=True)
class Scheme:
    n_folds: int
    split: Split | None
    rule: FoldRule
    task: str

    def training_rows(self, events: Dataset, fold: int) -> Int64:
        usable = (events.fold != fold) & (events.weight != 0)
        if self.task == "anomaly":
            usable &= events.y == 0  # it learns the ordinary events, never the signal
        return np.flatnonzero(usable)

    def held_out_rows(self, events: Dataset, fold: int) -> Int64:
        return np.flatnonzero((events.fold == fold) & (events.weight != 0))

    def validation_share(self, n_training: int) -> float:
        if self.split:
            return self.split.validation / (1 - self.split.test)
        return float(np.clip(10_000 / n_training, 0.05, 0.15))

    def lots(self, events: Dataset, rows: Int64, fold: int) -> Float64:
        """A number in [0, 1) for each training event. The lowest go to validation."""
        lots = uniform(events.event_id[rows], self.rule.seed + 1 + fold)
        if events.classes and np.bincount(y := events.y[rows]).min() < _RARE_CLASS:
            for members in (y == label for label in np.unique(y)):
                ids, rank = np.unique(lots[members], return_inverse=True)
                lots[members] = (rank + 0.5) / len(ids)
        return lots

    def validation(self, events: Dataset, rows: Int64, fold: int) -> Bool:
        return self.lots(events, rows, fold) < self.validation_share(len(rows))


def assign_folds(events: Dataset, settings: Analysis) -> tuple[Dataset, Scheme]:
    rule = FoldRule("expression", settings.event_id or "", seed=settings.seed)
    ids = events.event_id
    if not settings.event_id:
        ids = feature_hash(events.x, tuple(range(events.x.shape[1])), settings.seed)
        rule = replace(rule, source="hash")
        if _too_alike(events, ids):
            ids, rule = events.entry, replace(rule, source="entry")
    if settings.split:
        folds = np.where(uniform(ids, settings.seed) < settings.split.test, 0, TRAINED_ON)
    else:
        folds = fold_of(ids, settings.folds or 1)
    events = replace(events, event_id=ids, fold=folds)
    scheme = Scheme(settings.folds or 1, settings.split, rule, settings.task)
    _check_filled(events, scheme)
    return events, scheme


def _too_alike(events: Dataset, hashes: Int64) -> bool:
    """Whether many rows are identical without being copies, which must share a fold."""
    counting = events.weight != 0
    sizes = np.unique(hashes[counting], return_counts=True)[1]
    allowed = _IDENTICAL_SHARE * sizes.sum()
    if (crowded := sizes[sizes > _IDENTICAL_ROWS].sum()) <= allowed:
        return False
    x = events.x[counting]
    if sizes[sizes > most_copies(len(x))].sum() > allowed or not has_fine_feature(x):
        return True
    sizes = identical_rows(unrelated(x))[1]
    return bool(sizes[sizes > _IDENTICAL_ROWS].sum() >= RARE_BY_CHANCE * crowded)


def _check_filled(events: Dataset, scheme: Scheme) -> None:
    counting = events.weight != 0
    if scheme.task == "classification":
        for name, size in zip(events.classes, np.bincount(events.y[counting]), strict=True):
            if size < max(scheme.n_folds, 3):
                raise Error(
                    f"The class {name!r} has {size} event(s), too few for {scheme.n_folds} "
                    "fold(s). Supply more, lower `folds`, or leave the class out with a selection."
                )
    for fold in range(scheme.n_folds):
        if not (events.fold[counting] == fold).any() or not len(scheme.training_rows(events, fold)):
            by_id = scheme.rule.source == "expression" and not scheme.split
            cause = f"{scheme.rule.expression!r} modulo {scheme.n_folds} takes too few values"
            raise Error(
                f"Fold {fold} has no events to test or none to train on: "
                + (f"{cause}. Choose another event_id." if by_id else "there are too few events.")
            )
    if scheme.task == "classification" and scheme.rule.source == "expression" and not scheme.split:
        for k, name in enumerate(events.classes):
            if np.ptp(own := events.fold[counting & (events.y == k)]) == 0:
                raise Error(
                    f"{scheme.rule.expression!r} modulo {scheme.n_folds} puts all of the class "
                    f"{name!r} in fold {own[0]}, whose model could not learn it. Choose another "
                    "event_id."
                )
