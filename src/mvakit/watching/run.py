"""Start a watch, and end it."""

import os
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from mvakit.apply.jobs import digest
from mvakit.apply.loading import load
from mvakit.apply.run import model_digests
from mvakit.errors import Error, listing, located
from mvakit.model.model import Model
from mvakit.runtime import threads as thread_pool
from mvakit.runtime.outputs import temporary_folder
from mvakit.runtime.progress import Progress, showing
from mvakit.watching.folders import Folders
from mvakit.watching.journal import open_journal
from mvakit.watching.scoring import Scoring
from mvakit.watching.settings import PIPE, ModelFile, WatchSettings, read_settings
from mvakit.watching.status import StatusPage
from mvakit.watching.streams import Stream
from mvakit.watching.watcher import Watcher, in_keys

_DECIDE_SCORES = {"selection", "time", "keep", "define", "compute", "no_event_id", "average_folds"}


def watch(
    settings: str | os.PathLike[str] | Mapping[str, Any],
    output: str | os.PathLike[str],
    *,
    until_idle: float | None = None,
    notify: Callable[[dict[str, Any]], object] | None = None,
    threads: int | None = None,
    progress: bool | Progress = False,
) -> dict[str, int]:
    """Score events as they arrive, compare them with a reference, and raise alerts.

    Called again with the same folder, it goes on where it stopped, even after a kill.

    Parameters
    ----------
    settings : str, path-like or dict
        A watch file, or its keys. Here `source` may also be any iterator of tables: DataFrames,
        dicts of arrays, awkward records or Arrow tables. The next one is asked for only when the
        last is safely scored. `models` may hold a `Model` or a fitted estimator.
    output : str or path-like
        The folder for `scores/`, `log.jsonl` and `status.html`.
    until_idle : float, default=None
        Return once nothing has arrived for this many seconds. An iterator that has nothing to give
        must yield None for that. By default it returns only at the end of a pipe or an iterator.
    notify : callable, default=None
        Called with each new line of the log, as a dict, after it is written.
    threads : int, default=None
        The number of threads. By default, all the job's cores are used.
    progress : bool, default=False
        Whether to show the number of events and the lines of the log on standard error.

    Returns
    -------
    dict
        The folder's totals: `inputs`, `events`, `selected`, `without_time`, and the number of lines
        of each kind in the log, `damaged`, `drift` and `alert`.

    Raises
    ------
    Error
        If a key is wrong, the folder cannot be written, or no input at all could be scored.

    Examples
    --------
    >>> import tempfile
    >>> import mvakit
    >>> model = mvakit.LinearRegression().fit([[0.0], [1.0]], [0, 2])
    >>> tables = ({"x0": [0.1 * k, 0.2 * k]} for k in range(3))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     mvakit.watch({"source": tables, "models": {"estimate": model}}, folder)["events"]
    6
    """
    if until_idle is not None and not until_idle >= 0:
        raise Error(f"until_idle (--until-idle) is a number of seconds, not {until_idle}.")
    keys = read_settings(settings)
    try:
        with thread_pool.limit(threads), showing(progress) as shown:
            return _watch(keys, Path(output), until_idle, notify, shown)
    except Error as error:
        raise Error(in_keys(error)) from None


def _watch(
    settings: WatchSettings,
    folder: Path,
    until_idle: float | None,
    notify: Callable[[dict[str, Any]], object] | None,
    progress: Progress,
) -> dict[str, int]:
    models = {name: _load(name, source) for name, source in settings.models.items()}
    scoring, learner = Scoring(settings, models), None
    if settings.learn:
        from mvakit.watching.learning import Learner, choose_learner

        name = choose_learner(settings.learn, models)
        learner = Learner(settings.learn, models[name], folder / "learned.mva")
        scoring.let_learn(name, learner)
    import_module("mvakit.events.parquet")
    with open_journal(folder) as journal:
        watcher = Watcher(scoring, journal, learner, progress, notify)
        watcher.start(_scores_key(settings, models))
        with StatusPage(watcher).refreshing():
            try:
                feed = _follow(watcher, until_idle)
                watcher.finish()
            finally:
                if learner:
                    learner.save()
    if not watcher.totals["events"] and feed.last_error:
        raise Error(f"No input could be scored. {feed.last_error}")
    if watcher.waiting:
        progress.say(f"Still being written, and not scored: {listing(watcher.waiting)}.")
    for message in watcher.counts.messages(models):
        progress.say(in_keys(message))
    return watcher.totals


def _follow(watcher: Watcher, until_idle: float | None) -> Folders | Stream:
    source, page = watcher.settings.source, watcher.journal.folder / "status.html"
    if isinstance(source, list):
        folders = Folders(watcher, source)
        watcher.progress.say(f"Watching {', '.join(source)}. The status page is {page}.")
        folders.follow(until_idle)
        return folders
    stream = Stream(watcher)
    watcher.progress.say(f"Waiting for events. The status page is {page}.")
    if source == PIPE:
        stream.follow_pipe(until_idle)
    else:
        stream.follow_tables(source, until_idle)
    return stream


def _load(name: str, source: Any) -> Model:
    with located(f"models.{name}"):
        if isinstance(source, ModelFile):
            options = source.model_dump(exclude={"file"}, exclude_defaults=True)
            source = load(source.file, **options)
        model = source if isinstance(source, Model) else load(source)
        if model.score_kind == "draw":
            raise Error("A generator gives no scores. Use apply.")
    return model


def _scores_key(settings: WatchSettings, models: dict[str, Model]) -> str:
    digests: dict[str, object] = {}
    for name, source in settings.models.items():
        if isinstance(source, ModelFile):
            digests[name] = model_digests(source.file), source.model_dump(exclude={"file"})
        else:
            with temporary_folder() as folder:
                models[name].save(folder / "model.mva")
                digests[name] = model_digests(folder / "model.mva")
    return digest(digests, settings.model_dump(include=_DECIDE_SCORES), bool(settings.learn))
