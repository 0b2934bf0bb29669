"""Cuts on the score and on θ² in bins of energy, and the sensitivity that they give."""

import numpy as np

from mvakit.analysis.cut.instrument_response import SimulatedEvents, instrument_response
from mvakit.analysis.cut.nuisances import parts_of
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.cut.telescope import CRAB, flux_at
from mvakit.analysis.data.thrown import solid_angle
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Float64
from mvakit.model.contents import StoredCuts
from mvakit.records.sensitivity import SensitivityRecord
from mvakit.report.wording import number, percent
from mvakit.stats.sensitivity import BackgroundEvents, BestCuts, SourceEvents, best_cuts
from mvakit.stats.weighted import bin_index

_NO_CUTS = BestCuts(*[np.nan] * len(BestCuts._fields))


def choose_for_sensitivity(settings: CutSettings, run: TrainedAnalysis) -> Findings:
    findings, events, telescope = Findings(), run.events, settings.telescope
    edges = np.array(settings.edges) if settings.edges else telescope.edges(events)
    energy, theta2 = (events.spectators[str(text)] for text in (settings.energy, settings.theta2))
    share = run.plan.split.test if run.plan.split else 1.0  # of the thrown events
    expected, part = telescope.expected(events) / share, parts_of(events, run.seed)
    counted, is_signal = telescope.counted(events), events.y == 1
    index = np.where((edges[0] <= energy) & (energy <= edges[-1]), bin_index(energy, edges), -1)
    per_theta2 = np.pi * np.radians(1) ** 2 / solid_angle(*telescope.ring)
    signal_flux = telescope.signal_flux(events)
    for name, method in run.methods.items():
        score, found = method.scores, []
        for k in range(len(edges) - 1):
            on, off = (counted & (index == k) & rows for rows in (is_signal, ~is_signal))
            source = SourceEvents(
                score[on], expected[on], part[on], np.nan_to_num(theta2[on], nan=np.inf)
            )
            background = BackgroundEvents(score[off], expected[off] * per_theta2, part[off])
            cuts = best_cuts(source, background, settings.exposure_ratio, settings.min_background)
            found.append(cuts or _NO_CUTS)
        record = _record(found, edges * telescope.tev, signal_flux, settings)
        findings.methods[name] = {"cut": None, "sensitivity": record}
        if not np.isfinite(record["relative"]).any():
            continue
        thresholds = (None if cuts is _NO_CUTS else float(cuts.threshold) for cuts in found)
        findings.cuts[name] = StoredCuts(
            str(settings.energy), tuple(edges.tolist()), tuple(thresholds)
        )
        if name == run.leading:
            true = events.spectators[str(settings.true_energy)] * telescope.tev
            passes = counted & (index >= 0) & (score >= record["threshold"][index])
            simulated = SimulatedEvents(true, energy * telescope.tev, theta2, expected)
            on_source = theta2 < record["theta2_cut"][index]
            response, findings.files["irf.fits"] = instrument_response(
                simulated.take(passes & is_signal & on_source),
                simulated.take(passes & is_signal),
                simulated.take(passes & ~is_signal),
                record,
                telescope,
                telescope.signal_productions(events),
                share,
            )
            findings.methods[name]["instrument_response"] = response
    record = findings.methods[run.leading]["sensitivity"]
    if np.isfinite(record["relative"]).any():
        findings.sentences.append(_sentence(run.leading, record, signal_flux == CRAB))
    else:
        findings.warn(
            "few_events",
            f"No bin of {settings.energy} has {settings.min_background:g} effective background "
            "events and 10 of the signal, so no sensitivity is quoted. Widen the cut's edges or "
            "its offsets, lower its min_background, or simulate more.",
        )
    return findings


def _record(
    found: list[BestCuts], edges: Float64, flux: str, settings: CutSettings
) -> SensitivityRecord:
    threshold, theta2_cut, signal, background, plain, factor, error = np.array(found, float).T
    centres = np.sqrt(edges[1:] * edges[:-1])
    reference = centres**2 * flux_at(flux, centres)
    return {
        "edges": edges,
        "livetime": settings.telescope.livetime,
        "alpha": settings.exposure_ratio,
        "threshold": threshold,
        "theta2_cut": theta2_cut,
        "signal": signal,
        "background": background,
        "relative": factor,
        "relative_error": error,
        "plain_relative": plain,
        "reference": reference,
        "flux": factor * reference,
    }


def _sentence(name: str, record: SensitivityRecord, is_crab: bool) -> str:
    edges, relative = record["edges"], record["relative"]
    best, n_cuts = np.nanargmin(relative), int(np.isfinite(relative).sum())
    share = percent(relative[best], record["relative_error"][best])
    hours, source = record["livetime"] / 3600, "Crab" if is_crab else "signal"
    words = (
        f"With cuts on {name} and θ² in {n_cuts} bin(s) of energy, {number(hours, 3)} hours detect "
        f"{share} of the {source}'s flux at best, from {number(edges[best], 3)} to "
        f"{number(edges[best + 1], 3)} TeV. The response is in irf.fits."
    )
    if lacking := len(relative) - n_cuts:
        words += (
            f" {lacking} further bin(s) have too few simulated events, and nothing passes there."
        )
    return words
