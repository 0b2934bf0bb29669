"""The model that users load, score with and save."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from mvakit.arrays import Array, Float32, Float64, Int64
from mvakit.errors import Error, listing
from mvakit.expressions import Table, is_table
from mvakit.folds import combined_id, feature_hash, fold_of
from mvakit.model.contents import ModelContents, ScoreKind
from mvakit.model.inputs import event_id_of
from mvakit.model.objects import Collection
from mvakit.model.writing import write_model
from mvakit.predictors.compose import route
from mvakit.runtime import threads

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Model", "ScoreKind"]


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelContents):
    """A trained model, ready to score events.

    It holds all that scoring needs: the feature expressions, the transformations, one predictor
    for each fold, and the rule that picks an event's fold. It never changes, so threads can share
    it. Get one from `mvakit.load` or an estimator's `to_model`; the constructor is not public.

    Attributes
    ----------
    features : list of str
        The expressions that the model takes, in the order of the columns of an array.
    classes : list of str
        The classes in the order of the scores. With two classes, the second is the signal.
    score_kind : {"probability", "rank", "value", "label", "foreign", "draw"}
        What a score means: a probability, a number that only orders events, an estimate of the
        target, the number of a cluster, or whatever the tool that trained an imported model gives.
        A generator, whose kind is "draw", gives no scores: call `sample`.
    provenance : dict
        How the model was made: the method, its options, its samples and the version of mvakit.

    Examples
    --------
    >>> import mvakit
    >>> import pandas as pd
    >>> events = pd.DataFrame({"pt": [10.0, 20.0, 30.0, 40.0, 50.0, 60.0]})
    >>> model = mvakit.FisherDiscriminant().fit(events, [0, 0, 0, 1, 1, 1]).to_model()
    >>> model.features
    ['pt']
    >>> model.score({"pt": [15.0, 35.0, 55.0]}).round(1).tolist()
    [0.0, 0.5, 1.0]
    """

    @property
    def features(self) -> list[str]:
        """The expressions that it takes: the trained features, then any others that it needs."""
        return list(self.inputs.features)

    @property
    def classes(self) -> list[str]:
        """The classes in the order of the scores. With two classes, the second is the signal."""
        return list(self.labels)

    def score(
        self,
        events: Any,
        *,
        event_id: Any = None,
        n_jobs: int | None = None,
        average_folds: bool = False,
    ) -> Any:
        """Score events, each with the predictor that was trained without the event's fold.

        Parameters
        ----------
        events : DataFrame, dict of arrays, awkward record array, or array
            A table of columns, on which the expressions in `features` are evaluated. Or an array
            of shape (n_events, n_features) that holds their values, in that order.
        event_id : array of int of shape (n_events,) or False, default=None
            The ids that pick the folds, if the model was trained with an event id and `events`
            does not hold it. For an id of several columns, give an array of events by those
            columns. False picks the folds by a hash of the features instead, which is only right
            for events that were not trained on.
        n_jobs : int, default=None
            The number of threads. By default, and with -1, all the job's cores are used.
        average_folds : bool, default=False
            Give the mean of all the folds' predictors, which needs no id. This is only right for
            events that were not trained on.

        Returns
        -------
        scores : ndarray of shape (n_events,) or (n_events, n_classes)
            One float64 score per event or, with more than two classes, one for each of `classes`.
            A regression with several targets or an interval has a column for each. A model of
            one row an object gives an awkward array for a table, with a list for each event.

        Raises
        ------
        mvakit.Error
            If a column or the event id is missing, or an array has the wrong shape.
        """
        if self.score_kind == "draw":
            raise Error("This model generates events, and gives no scores. Call its `sample`.")
        with threads.limit(n_jobs):
            if (x := self.inputs.of_small_frame(events)) is None:
                table = Table.of(events) if is_table(events) else None
                x, model = self._matrix(events, table)
            else:
                named = [name for name in self.id_columns if name in events]
                if self.fold_rule.id_expressions and not self.id_columns:  # as in Entry$ % 5
                    named = self.inputs.columns[:1]
                table, model = Table.of({n: events[n] for n in named}) if named else None, self
            ids = None if average_folds else model.event_ids(x, table, event_id)
            scores = model.mean_of_folds(x) if average_folds else model.score_matrix(x, ids)
            if table is not None:
                self.rescore_long_lists(table, scores, ids)
        return self._as_users_get(scores, table)

    def sample(self, events: Any, seed: int = 0, *, n_jobs: int | None = None) -> "pd.DataFrame":
        """Draw events from a generator.

        An event depends only on the seed, its conditions and its id. The id is the `event_id` of
        the training, if the table has it, and otherwise the row's number.

        Parameters
        ----------
        events : int, DataFrame, dict of arrays or awkward record array
            The number of events, or a table of conditions with a row for each.
        seed : int, default=0
            Another seed gives other events.
        n_jobs : int, default=None
            The number of threads. It does not change the events.

        Returns
        -------
        DataFrame
            The columns of the id and the conditions, the features, and the marks
            `generated_region` and `generated_from`. Keep the marks: by them, an analysis gives
            these events the statistical error of the sample that they were learned from.

        Raises
        ------
        mvakit.Error
            If the model is no generator, or a column of the conditions is missing.

        Examples
        --------
        >>> import mvakit
        >>> import pandas as pd
        >>> model = mvakit.MixtureGenerator().fit(pd.DataFrame({"pt": range(100)})).to_model()
        >>> list(model.sample(5))
        ['pt', 'generated_region', 'generated_from']
        """
        from mvakit.model.sampling import Sampler  # scoring need not import this

        with threads.limit(n_jobs):
            return Sampler.of(self).frame(events, seed)

    def forecast(self, rows: Any) -> "pd.DataFrame":
        """Forecast from the end of a series, with a model of the task `forecast`.

        Parameters
        ----------
        rows : DataFrame, dict of arrays or awkward record array
            The series, in any order, with at least the model's history.

        Returns
        -------
        DataFrame
            A row for each step up to the horizon, in each `series`: its `time`, the time `made_at`
            which it is forecast, the `forecast`, any bounds, and the value of `persistence`.

        Raises
        ------
        mvakit.Error
            If the model is no forecast, or a series is too short or has another step.
        """
        import pandas as pd

        from mvakit.model.forecasting import Forecaster  # scoring need not import this

        return pd.DataFrame(Forecaster(self).forecast([Table.of(rows)], "forecast"))

    def score_bounds(
        self, events: Any, shift: Any, *, event_id: Any = None, n_jobs: int | None = None
    ) -> tuple[Any, Any]:
        """Prove between which values each score stays when the features are shifted.

        The bounds always hold, but need not be reached. They exist for trees, dense networks,
        linear models and whatever is made of them. For deep networks they soon become wide.

        Parameters
        ----------
        events : DataFrame, dict of arrays, awkward record array, or array
            As for `score`.
        shift : float, array or dict
            How far each feature may move either way, in its own unit: one number for all, one for
            each of `features`, a dict by feature, or an array of events by features. A missing
            value stays missing.
        event_id : array of int or False, default=None
            As for `score`. Where a hash of the features picks the fold, a shift may change the
            fold, so the bounds then cover the predictors of all folds.
        n_jobs : int, default=None
            The number of threads.

        Returns
        -------
        low, high : ndarray
            Each has the shape that `score` gives.

        Examples
        --------
        >>> import mvakit
        >>> model = mvakit.LinearRegression().fit([[0.0], [1.0], [2.0]], [0, 3, 6]).to_model()
        >>> low, high = model.score_bounds([[1.0]], 0.5)
        >>> low.round(1).tolist(), high.round(1).tolist()
        ([1.5], [4.5])
        """
        from mvakit.model.bounds import model_bounds, shifts_of  # scoring need not import this

        with threads.limit(n_jobs):
            table = Table.of(events) if is_table(events) else None
            x, model = self._matrix(events, table)
            by_hash = event_id is False or self.fold_rule.source == "hash"
            ids = None if by_hash else self.event_ids(x, table, event_id)
            shifts = shifts_of(shift, model.inputs, len(x))
            low, high = model_bounds(model, x, shifts, ids)
            for rows, grown, long_x in () if table is None else self._long_lists(table):
                shifts = shifts_of(shift, grown.inputs, len(rows))
                low[rows], high[rows] = model_bounds(
                    grown, long_x, shifts, None if ids is None else ids[rows]
                )
        return self._as_users_get(low, table), self._as_users_get(high, table)

    def _matrix(self, events: Any, table: Table | None) -> tuple[Float32, "Model"]:
        """With the model that takes it: an array may be padded as it would be for an export."""
        if self.inputs.history:
            raise Error("This model forecasts a series, and scores no events. Call its `forecast`.")
        if table is not None:
            return self.inputs.evaluate(table), self
        is_padded = self.inputs.collections and prod(np.shape(events)[1:]) != self.inputs.width
        model = self.with_room() if is_padded else self
        return model.inputs.accept(events), model

    def with_room(self) -> "Model":
        """The model as it is exported, where a collection has all the slots that it can have."""
        return self._with_collections(
            {n: c.with_room() for n, c in self.inputs.collections.items()}
        )

    def _with_collections(self, collections: dict[str, Collection]) -> "Model":
        if collections == self.inputs.collections:
            return self
        if (key := tuple(collections.items())) not in self._grown:
            from mvakit.model.slots import with_collections  # most models never need it

            self._grown[key] = with_collections(self, collections)
        return self._grown[key]

    @cached_property
    def _grown(self) -> dict[object, "Model"]:
        return {}

    def _long_lists(self, table: Table) -> Iterator[tuple[Int64, "Model", Float32]]:
        """The events with more objects than slots, a model that has enough, and their matrix.

        Slots grow in fixed steps, so that an event's score depends on no other event.
        """
        growing = {n: c for n, c in self.inputs.collections.items() if c.can_grow}
        if not growing:
            return
        table = table.uncounted()
        defined = self.inputs.define(table, self.inputs.texts_of(growing))
        steps = np.column_stack(
            [c.steps_to_hold(self.inputs.list_lengths(n, defined)) for n, c in growing.items()]
        )
        for taken in np.unique(steps[steps.any(axis=1)], axis=0):
            larger = {n: c.grown(k) for (n, c), k in zip(growing.items(), taken, strict=True)}
            model = self._with_collections(self.inputs.collections | larger)
            rows = np.flatnonzero((steps == taken).all(axis=1))
            yield rows, model, model.inputs.evaluate(table.take(rows))

    def rescore_long_lists(self, table: Table, scores: Float64, ids: Array | None) -> None:
        """Correct the scores of the events for which `inputs.evaluate` had too few slots.

        Without ids, the folds are averaged.
        """
        for rows, model, x in self._long_lists(table):
            scores[rows] = (
                model.mean_of_folds(x) if ids is None else model.score_matrix(x, ids[rows])
            )

    def _as_users_get(self, scores: Float64, table: Table | None) -> Any:
        scores = scores[:, 0] if self.n_outputs == 1 else scores
        if table is None or (counts := self.inputs.row_counts(table)) is None:
            return scores
        import awkward as ak

        return ak.unflatten(scores, counts)

    def mean_of_folds(self, x: Float32) -> Float64:
        """Scores of shape (n_rows, n_outputs), averaged over the predictors of all folds."""
        if self.score_kind == "label":
            raise Error("The numbers of clusters cannot be averaged over the folds.")
        total = sum(np.asarray(predictor.score(x), np.float64) for predictor in self.predictors)
        return np.asarray(total) / len(self.predictors)

    def score_matrix(self, x: Float32, ids: Array | None) -> Float64:
        """Scores of shape (n_events, n_outputs), for evaluated features and their `event_ids`."""
        if ids is None:
            return np.asarray(self.predictors[0].score(x), np.float64)
        return route(self.predictors, fold_of(ids, len(self.predictors)), x)

    @property
    def id_columns(self) -> list[str]:
        """The columns of a file from which the event id is computed."""
        return self.inputs.columns_for(self.fold_rule.id_expressions)

    def row_ids(self, x: Float32, events: Table | None, by_hash: bool = False) -> Array | None:
        """The id that picks the predictor for each row, or None where there is only one.

        `events` has the event of each row or, under `rows`, each event once.
        """
        rule = self.fold_rule
        if len(self.predictors) == 1:
            return None
        if by_hash or rule.source == "hash":
            return feature_hash(x, rule.columns, rule.seed)
        if rule.source == "entry":
            return np.arange(len(x)) if events is None else events.entries
        return self.ids_in(events)

    def event_ids(self, x: Float32, table: Table | None, given: Any = None) -> Array | None:
        """`row_ids` for what `score` was given."""
        if len(self.predictors) == 1 or given is False:
            return self.row_ids(x, table, by_hash=True)
        if self.fold_rule.source == "hash":
            if given is not None:
                raise Error(
                    "event_id cannot be used: this model was trained without one, and picks each "
                    "event's fold by a hash of its features. To score shifted copies of its "
                    "events, train with event_id. For other events, leave it out."
                )
            return self.row_ids(x, table)
        counts = None if table is None else self.inputs.row_counts(table)
        n_events = len(x) if counts is None else len(counts)
        ids = self.row_ids(x, table) if given is None else self._given_ids(given, n_events)
        return ids if ids is None or counts is None else ids.repeat(counts)

    def ids_in(self, table: Table | None) -> Array:
        """The id of each event of a file's table, for a model that was trained with `event_id`."""
        texts = self.fold_rule.id_expressions
        if table is None or not all(name in table for name in self.id_columns):
            raise Error(
                f"The model picks each event's fold by the id {listing(texts)}, which these "
                "events lack. Supply it (event_id= in Python) or, if none of them was trained on, "
                "pass --no-event-id (event_id=False)."
            )
        return event_id_of(map(self.inputs.parse, texts), self.inputs.define(table, texts))

    def _given_ids(self, given: Any, n_events: int) -> Array:
        ids, n_columns = np.asarray(given), len(self.fold_rule.expressions)
        if ids.dtype.kind in "iu" and n_columns and ids.shape == (n_events, n_columns):
            return combined_id(list(ids.T))
        if ids.dtype.kind not in "iu" or ids.shape != (n_events,):
            raise Error(f"event_id must hold one integer for each of the {n_events} events.")
        return ids

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model to a `.mva` file, which `mvakit.load` reads.

        Parameters
        ----------
        path : str or path-like
            The file to write. For C++, ONNX or TMVA XML, use `mvakit.export` instead.
        force : bool, default=False
            Whether to replace a file that exists already.

        Raises
        ------
        mvakit.Error
            If the file exists and `force` is not set, or it cannot be written.
        """
        if os.fspath(path).lower().endswith((".hpp", ".onnx", ".xml")):
            raise Error(f"save writes a .mva file. For {path}, call mvakit.export(model, path).")
        write_model(self, path, force)

    def __repr__(self) -> str:
        sizes = f"{len(self.inputs.features)} features, {len(self.predictors)} fold model(s)"
        return f"<mvakit.Model: {self.score_kind} from {sizes}>"
