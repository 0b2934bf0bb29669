"""What the analysis file asks of the fit. It is checked before the training."""

from collections import Counter
from collections.abc import Collection

from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.labels import label_key
from mvakit.analysis.data.processes import Processes, find_processes
from mvakit.analysis.fit import names
from mvakit.analysis.fit.free import free_factors
from mvakit.analysis.fit.settings import FitSettings
from mvakit.analysis.fit.sidebands import check_background_under_signal
from mvakit.analysis.task import PlannedAnalysis, Task
from mvakit.errors import Error, check_choice, listing, suggest
from mvakit.records.precision import UNMEASURED


def named_signal(fit: FitSettings | None, classes: tuple[str, ...]) -> int | None:
    """Among several classes, that which `fit.signal` names, or which is called signal."""
    keys, key = [label_key(name) for name in classes], label_key((fit and fit.signal) or "signal")
    return keys.index(key) if key in keys else None


def check_fit(fit: FitSettings | None, cut: CutSettings, planned: PlannedAnalysis) -> None:
    if not (fit or planned.systematics or planned.parameters):
        return
    events, task, named = planned.events, planned.task, fit and fit.signal
    classes = task.learned_classes(events)
    if task.has_signal(events):
        if named and label_key(named) != label_key(events.classes[1]):
            raise Error(
                f"fit.signal is {named!r}, but the signal of the training is "
                f"{events.classes[1]!r}. With two classes, name it with the top-level key signal."
            )
    elif len(classes) <= 2:
        raise Error(
            f"{'fit' if fit else 'systematics'} needs a labelled signal and a background to fit, "
            f"which this analysis (task: {task.name}) does not have."
        )
    elif named_signal(fit, classes) is None:
        if not named:
            raise Error(f"Which of {listing(classes)} is the signal? Say so with fit.signal.")
        raise Error(f"fit.signal: no event has the label {named!r}. {suggest(named, classes)}")
    parts = [events, planned.apart] if planned.apart else [events]
    processes = find_processes(list(planned.sample_keys.values()), *parts)
    _check_names(fit.free if fit else {}, planned, cut, processes)
    if fit:
        signal = task.signal_class(events)
        assert signal is not None
        _check_keys(fit, planned.methods, events, task)
        free_factors(fit, processes, planned.sample_keys, signal)
        check_background_under_signal(fit, events, signal)


def _check_keys(fit: FitSettings, methods: Collection[str], events: Dataset, task: Task) -> None:
    if fit.method:
        check_choice("fit.method", fit.method, methods)
    if fit.categories == "argmax":
        if task.has_signal(events):
            raise Error(
                "fit.categories: argmax needs a model of three or more classes. Give each process "
                "its own label, and name the signal with fit.signal, not the top-level signal."
            )
        for name in fit.edges if isinstance(fit.edges, dict) else ():
            check_choice("The category of fit.edges", name, events.classes)
    columns = [column for method in methods for column in task.score_columns(method, events)]
    for text in [*fit.variables, *fit.regions]:
        for name in fit.scores_in(text):
            check_choice(f"The score in the fit's {text!r}", name, columns)


def _check_names(
    free: Collection[str], planned: PlannedAnalysis, cut: CutSettings, processes: Processes
) -> None:
    systematics = planned.systematics
    # Combine calls the signal strength r.
    reserved = [names.SIGNAL_STRENGTH, "r", names.SIMULATION_SIZE, names.MINUS_ONE]
    if cut.background_uncertainty:
        reserved.append(names.BACKGROUND_UNCERTAINTY)
    reserved += [name + UNMEASURED for name, one in systematics.items() if not one.exploit]
    for key, given in ("systematics", systematics), ("fit.free", free):
        for name in given:
            if name in reserved or name.startswith(("staterror_", "signal_staterror_")):
                raise Error(f"{key}: the fit uses the name {name!r} itself. Choose another.")
    if both := [name for name in free if name in systematics]:
        raise Error(f"{both[0]!r} is both a systematic and a free factor. Rename one.")
    shapes = [name for name, systematic in systematics.items() if systematic.sides]
    suffixes = ["", *(f"_{name}{side}" for name in shapes for side in ("Up", "Down"))]
    stems = names.process_names(processes.names)
    histograms = Counter(stem + suffix for stem in stems for suffix in suffixes)
    if twice := [name for name, count in histograms.items() if count > 1]:
        raise Error(
            f"Two histograms would be called {twice[0]!r}. Rename the sample or the systematic."
        )
