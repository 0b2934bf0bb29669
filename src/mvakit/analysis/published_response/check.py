"""The flux of each method, with a fine grid over the response as its simulation."""

from dataclasses import dataclass, replace

import numpy as np

from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.published_response.reading import Response
from mvakit.analysis.regression.resolution import bias_and_resolution
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.unfolding.binning import TrueBins
from mvakit.analysis.unfolding.check import keys_of
from mvakit.analysis.unfolding.diagnosis import check_data, diagnose, spectrum_sentences
from mvakit.analysis.unfolding.exposure import Prior
from mvakit.analysis.unfolding.method import Axis, unfold_samples
from mvakit.analysis.unfolding.samples import Estimates, Samples
from mvakit.analysis.unfolding.systematics import varied_samples
from mvakit.errors import Error, located
from mvakit.report.wording import number

ENERGY_SCALE = "energy_scale"
_INDEX = 2.5  # of the first guess of the spectrum
_STEPS = 32  # points of the grid in each bin, at least


@dataclass(frozen=True)
class Folding:
    response: Response
    tev: float  # in one unit of the data's energies
    containment: float
    energy_scale: float  # the relative uncertainty of the true energies
    is_cut: bool  # whether a selection uses the estimated energy


def unfold_with_response(folding: Folding, axis: Axis, run: TrainedAnalysis) -> Findings:
    findings = Findings()
    names = [sample.name for sample in run.samples if sample.keys.data]

    def observed(events: Dataset) -> tuple[Estimates, Estimates]:
        """The on region and the off regions, whose samples are numbered among themselves."""
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.log(events.x[:, 0].astype(float))
        is_data = np.isin(events.samples, names)
        numbers = np.cumsum(~is_data, dtype=np.int32)[events.sample] - 1
        found = Estimates(values, values, values, events.weight, numbers, events.cluster)
        on, known = is_data[events.sample], np.isfinite(values)
        return found.take(known & on), found.take(known & ~on)

    on, off = observed(run.events)
    check_data(on, off)
    low, high = np.array(folding.response.energy_range) / folding.tev
    if not low < (typical := np.exp(np.median(on.value))) < high:
        raise Error(
            f"A typical recorded energy is {number(typical)}, but the response reaches from "
            f"{number(low)} to {number(high)}. Check the unit of the energy and the edges."
        )
    prior = Prior(_INDEX - 1, float(np.median(on.value)), logarithmic=True)
    number_of_signal = run.events.samples.index(names[0])
    grid = _grid(folding, axis, prior, number_of_signal)
    bins = TrueBins.around(axis.learned_edges, grid.true, grid.weight)

    def with_events(on: Estimates, off: Estimates, grid: Estimates = grid) -> Samples:
        values, simulated = np.append(on.value, off.value), grid
        if folding.is_cut:  # the response must lose the same events
            simulated = grid.take((values.min() <= grid.value) & (grid.value <= values.max()))
        _check_reach(simulated, axis)
        # The response blurs the sharp threshold of the estimates, so one cell holds all of it.
        lowest = values.min() + np.log1p(folding.response.ratio_step)
        simulated, on, off = (replace(e, key=e.value.clip(lowest)) for e in (simulated, on, off))
        nothing = simulated.take(np.zeros(len(simulated), bool))
        return Samples(simulated, nothing, nothing, on, off, prior)

    samples = with_events(on, off)
    inside = samples.simulated.take(
        (bins.edges[0] <= samples.simulated.true) & (samples.simulated.true <= bins.edges[-1])
    )
    found = bias_and_resolution(np.expm1(inside.value - inside.true), inside.weight, None)
    varied = list(varied_samples(run, samples, lambda events: with_events(*observed(events))))
    if folding.energy_scale:
        scales = 1 + folding.energy_scale, 1 / (1 + folding.energy_scale)
        grids = (_grid(folding, axis, prior, number_of_signal, scale) for scale in scales)
        varied.append((ENERGY_SCALE, [with_events(on, off, one) for one in grids], 1.0))
    for name, method in run.methods.items():
        with located(f"methods.{name}"):
            record, result = unfold_samples(keys_of(method), samples, varied, bins, axis)
            record |= {"relative": True, "resolution": found["resolution"], "resolution_error": 0}
            findings.methods[name] = record
            findings.add(diagnose(name, record, result.events))
    findings.sentences += spectrum_sentences(run.leading, findings.methods[run.leading])
    if radius := folding.response.radius:
        findings.note(f"The response is for events within {radius:.4g}°, or θ² < {radius**2:.4g}.")
    return findings


def _grid(folding: Folding, axis: Axis, prior: Prior, sample: int, scale: float = 1.0) -> Estimates:
    """The true energies are `scale` times those of the response."""
    n_bins, tev = len(axis.edges) - 1, folding.tev / scale
    fine = np.interp(
        np.arange(n_bins * _STEPS + 1) / _STEPS, np.arange(n_bins + 1), axis.learned_edges
    )
    true, value, exposure = folding.response.on_grid(np.exp(fine) * tev)
    true, value = np.log(true / tev), np.log(value / folding.tev)
    weight = prior.weights(true, folding.containment * exposure / tev)
    return Estimates(
        true, value, value, weight, np.full(len(true), sample, np.int32), is_exact=True
    )


def _check_reach(grid: Estimates, axis: Axis) -> None:
    if (empty := np.histogram(grid.true, axis.learned_edges)[0] == 0).any():
        low, high = axis.edges[empty.argmax() :][:2]
        raise Error(
            f"edges: by the response, no event of {number(low)} to {number(high)} would be among "
            "the data. Drop that bin."
        )
