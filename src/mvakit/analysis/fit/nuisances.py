"""The fit's nuisance parameters, as the method `optimal` learns from them."""

import numpy as np

from mvakit.analysis.config.systematics import Systematic
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.dataset import AnalysisEvents, Dataset
from mvakit.analysis.data.points import Points
from mvakit.analysis.data.processes import Processes, find_processes
from mvakit.analysis.fit.free import free_factors
from mvakit.analysis.fit.settings import FitSettings
from mvakit.analysis.task import PlannedAnalysis
from mvakit.analysis.training.optimal import Nuisances
from mvakit.arrays import Float64

_FREE = 100.0  # stands in for the width of a factor that has no constraint


def find_nuisances(
    fit: FitSettings,
    cut: CutSettings,
    planned: PlannedAnalysis,
    events: AnalysisEvents,
    points: Points | None,
) -> Nuisances:
    parts = [events.simulated, events.apart.test] if events.apart else [events.simulated]
    processes = find_processes(list(planned.sample_keys.values()), *parts)
    used = {name: one for name, one in planned.systematics.items() if one.exploit}
    shapes = [[name + side for side in one.sides] for name, one in used.items() if one.sides]
    rates = [
        _rate(one) * processes.of_samples(one.samples) for one in used.values() if not one.sides
    ]
    if cut.background_uncertainty:
        is_background = processes.labels[processes.process] == 0
        rates.append(np.log1p(cut.background_uncertainty) * is_background)
    free = free_factors(fit, processes, planned.sample_keys, 1)
    rates += [_FREE * scaled[processes.process] for scaled in free.values()]
    by_source = np.reshape(rates, (len(rates), len(processes.process)))
    information = np.eye(len(shapes) + len(rates))
    if events.apart:
        information += _of_control_regions(fit, events.apart, processes, shapes, by_source)
    varied = [[events.training_variations[side] for side in sides] for sides in shapes]
    covariance = np.linalg.inv(information).astype(float)
    return Nuisances(events.simulated, processes, varied, by_source, covariance, points)


def _rate(systematic: Systematic) -> float:
    down, up = systematic.factors
    return float(np.log(up / down) / 2)


def _of_control_regions(
    fit: FitSettings,
    apart: AnalysisEvents,
    processes: Processes,
    shapes: list[list[str]],
    rates: Float64,
) -> Float64:
    """What their numbers of events tell of the nuisances, as Fisher's information."""
    selections = [keys.selection for keys in fit.named.values() if keys.control]

    def sums(events: Dataset, power: int = 1) -> Float64:
        """Sources by regions."""
        passes = [np.nan_to_num(events.spectators[text]) != 0 for text in selections]
        region, source = np.select(passes, range(len(passes)), -1), processes.source_of(events)
        rows = (region >= 0) & (source >= 0) & ~events.blinded & (events.y == 0)
        found = np.zeros((len(processes.process), len(selections)))
        np.add.at(found, (source[rows], region[rows]), events.weight[rows] ** power)
        return found

    nominal, slopes = sums(apart.test), []
    for sides in shapes:
        up, *down = (sums(apart.variations[side]).sum(axis=0) for side in sides)
        slopes.append((up - down[0]) / 2 if down else up - nominal.sum(axis=0))
    by_region = np.vstack([*slopes, rates @ nominal])
    variances = np.abs(nominal.sum(axis=0)) + sums(apart.test, 2).sum(axis=0)
    return (by_region / np.where(variances > 0, variances, np.inf)) @ by_region.T
