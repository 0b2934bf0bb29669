"""A search of a method's options, judged on validation events inside the training fold."""

from collections.abc import Callable, Mapping
from typing import Any

from sklearn.base import clone

from mvakit.analysis.config.methods import MethodSettings, TuneSettings
from mvakit.analysis.config.values import Options
from mvakit.analysis.training.estimators import Trainable
from mvakit.errors import Error, check_choice, located
from mvakit.extras import require
from mvakit.records.training import TuningRecord, TuningTrial


def search_space(estimator: Trainable, given: MethodSettings) -> Options:
    """The user's space, or else the method's own without the options that the user has fixed."""
    require("optuna", "tune")
    default = {
        key: values for key, values in estimator._search_space.items() if key not in given.options
    }
    space: Mapping[str, Any] = given.tune.space if given.tune and given.tune.space else default
    with located("tune"):
        if not space:
            raise Error("There is nothing to search. Give space: {OPTION: [choices]}.")
        for key, values in space.items():
            check_choice("An option in space", key, estimator.get_params())
            for value in _extremes(key, values):
                clone(estimator).set_params(**{key: value})._check_options()
    return {
        key: values if isinstance(values, dict) else list(values) for key, values in space.items()
    }


def _extremes(key: str, values: Any) -> list[Any]:
    if isinstance(values, list | tuple) and values:
        return list(values)
    if isinstance(values, dict) and {"low", "high"} <= values.keys() <= {"low", "high", "log"}:
        low, high = values["low"], values["high"]
        numbers = isinstance(low, int | float) and isinstance(high, int | float)
        if numbers and low <= high and (low > 0 or not values.get("log")):
            return [low, high]
    raise Error(
        f"{key} cannot be {values!r}. Give a list of choices, or {{low: A, high: B}}, with "
        "log: true if A is positive."
    )


def search(loss: Callable[[Options], float], tune: TuneSettings, seed: int) -> TuningRecord:
    """The options with the least loss, and every trial. The first trial is the options as given."""
    optuna = require("optuna", "tune")
    trials: list[TuningTrial] = [{"options": {}, "loss": loss({})}]

    def objective(trial: Any) -> float:
        options = {
            key: _suggested(trial, key, values) for key, values in (tune.space or {}).items()
        }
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
    best = min(trials, key=lambda trial: trial["loss"])
    return {"chosen": best["options"], "trials": trials}


def _suggested(trial: Any, key: str, values: Any) -> Any:
    if isinstance(values, list):
        return values[trial.suggest_categorical(key, range(len(values)))]
    whole = isinstance(values["low"], int) and isinstance(values["high"], int)
    suggest = trial.suggest_int if whole else trial.suggest_float
    return suggest(key, values["low"], values["high"], log=bool(values.get("log")))
