"""A search of a method's options, judged on validation events inside the training fold."""

from collections.abc import Callable
from typing import Any

from sklearn.base import clone

from mvakit.analysis.settings import Method, Tune
from mvakit.errors import Error, check_choice, located
from mvakit.extras import require


def search_space(estimator: Any, given: Method) -> dict[str, Any]:
    """The user's space, or else the method's own less the options that the user has fixed."""
    require("optuna", "tune")
    own = {key: span for key, span in estimator._search_space.items() if key not in given.options}
    space = given.tune.space if given.tune and given.tune.space else own
    with located("tune"):
        if not space:
            raise Error("There is nothing to search. Give space: {OPTION: [choices]}.")
        for key, span in space.items():
            check_choice("An option in space", key, estimator.get_params())
            for value in _extremes(key, span):
                clone(estimator).set_params(**{key: value})._check_options()
    return {key: span if isinstance(span, dict) else list(span) for key, span in space.items()}


def _extremes(key: str, span: Any) -> list[Any]:
    if isinstance(span, list | tuple) and span:
        return list(span)
    if isinstance(span, dict) and {"low", "high"} <= span.keys() <= {"low", "high", "log"}:
        low, high = span["low"], span["high"]
        numbers = isinstance(low, int | float) and isinstance(high, int | float)
        if numbers and low <= high and (low > 0 or not span.get("log")):
            return [low, high]
    raise Error(
        f"{key} cannot be {span!r}. Give a list of choices, or {{low: A, high: B}}, with "
        "log: true if A is positive."
    )


def search(loss: Callable[[dict[str, Any]], float], tune: Tune, seed: int) -> dict[str, Any]:
    """The options with the least loss, and every trial. The first trial changes nothing."""
    optuna = require("optuna", "tune")
    trials = [{"options": {}, "loss": loss({})}]

    def objective(trial: Any) -> float:
        options = {key: _suggested(trial, key, span) for key, span in (tune.space or {}).items()}
        trials.append({"options": options, "loss": (value := loss(options))})
        return value

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        startup = min(10, max(tune.trials // 3, 2))
        sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=startup)
        optuna.create_study(sampler=sampler).optimize(objective, tune.trials - 1, tune.seconds)
    finally:
        optuna.logging.set_verbosity(verbosity)
    best: Any = min(trials, key=lambda trial: trial["loss"])  # type: ignore[arg-type, return-value]
    return {"chosen": best["options"], "trials": trials}


def _suggested(trial: Any, key: str, span: Any) -> Any:
    if isinstance(span, list):
        return span[trial.suggest_categorical(key, range(len(span)))]
    whole = isinstance(span["low"], int) and isinstance(span["high"], int)
    suggest = trial.suggest_int if whole else trial.suggest_float
    return suggest(key, span["low"], span["high"], log=bool(span.get("log")))
