"""Refusing an unfolding that cannot work, and warning of one that deserves doubt."""

import numpy as np

from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.unfolding.binning import FEWEST_EVENTS, Counts, is_filled
from mvakit.analysis.unfolding.samples import Estimates
from mvakit.arrays import Bool, Float64
from mvakit.errors import Error
from mvakit.records.method import MethodRecord
from mvakit.report.summary import regularisation, resolution
from mvakit.report.wording import measured, number, percent, scientific
from mvakit.stats.events import per_event, select

_WELL_FILLED = 30  # with fewer events, a bin leans on its neighbours at any resolution
_UNRESOLVED, _POORLY_RESOLVED = 0.4, 0.65  # shares of a change in a bin that the result follows
BAD_FIT = 0.001  # a p-value
_MOST_LISTED = 4


def check_simulation(
    true: Float64, events: Dataset, edges: Float64, generated: list[float] | None
) -> None:
    """`true` is the target of these events, as it was given."""
    if not len(true):
        raise Error("No simulated event has both a target and the features that the data have.")
    inside = (edges[0] <= true) & (true <= edges[-1])
    index = np.searchsorted(edges[1:-1], true[inside], side="right")
    counts = Counts.of(index, events.weight[inside], len(edges) - 1, select(events.cluster, inside))
    if (sparse := ~is_filled(counts.sums, counts.variances)).any():
        raise Error(
            f"edges: the simulation has too few events for a response in {_bins(edges, sparse)}. "
            f"Each bin needs {FEWEST_EVENTS} effective events, and the target runs from "
            f"{number(true.min())} to {number(true.max())}. Merge or drop these bins, or "
            "simulate more."
        )
    if generated and (excess := counts.sums > np.array(generated) * (1 + 1e-6)).any():
        k = excess.argmax()
        raise Error(
            f"generated_counts: in {_bins(edges, excess)} more events are selected than were "
            f"generated, first {number(counts.sums[k])} of {number(generated[k])}. Give the sums "
            "of the weights, scaled as the simulation is, before any selection."
        )


def check_data(recorded: Estimates, background: Estimates) -> None:
    observed, subtracted = (per_event(s.weight, s.cluster) for s in (recorded, background))
    total, variance = observed.sum(), observed @ observed
    if not is_filled(total, variance):
        raise Error(
            f"The data have too few events to unfold: {len(observed):,} are selected, and at "
            f"least {FEWEST_EVENTS} effective ones are needed."
        )
    excess, variance = total - subtracted.sum(), variance + subtracted @ subtracted
    if not is_filled(excess, variance):
        raise Error(
            f"The data ({number(total)}) exceed the background ({number(subtracted.sum())}) by "
            f"{measured(excess, float(np.sqrt(variance)))}, too few events to unfold. "
            "The background's weights must sum to its yield in the data: set its weight or total."
        )


def leaning_bins(resolved: Float64, events: Float64) -> Bool:
    """The bins that have many events, and yet take much from the regularisation."""
    return (events >= _WELL_FILLED) & (resolved < _POORLY_RESOLVED)


def diagnose(name: str, record: MethodRecord, events: Float64) -> Findings:
    """`events` is the effective number of observed events from each bin."""
    findings, edges, resolved = Findings(), record["edges"], record["resolved"]
    filled = events >= _WELL_FILLED
    unresolved = filled & (resolved < _UNRESOLVED)
    if unresolved.sum() > filled.sum() / 2 and not record["regularisation_given"]:
        raise Error(
            f"The edges are too narrow for a resolution of {resolution(record)}: the data cannot "
            f"tell {_bins(edges, unresolved)} from the neighbours. Use wider bins, such as edges: "
            f"{_coarser(edges, float(np.median(resolved[filled])))}, or better features. With "
            "--resume, other edges need no new training."
        )
    if (leaning := leaning_bins(resolved, events)).any():
        remedy = "regularise less" if record["regularisation_given"] else "supply more events"
        findings.warn(
            "resolution",
            f"{name} follows as little as {percent(max(resolved[leaning].min(), 0))} of a change "
            f"in {_bins(edges, leaning)}, and takes the rest from the regularisation, which adds "
            f"to its errors. The resolution is {resolution(record)}: for smaller errors, widen the "
            f"edges or {remedy}.",
        )
    if (sparse := events < FEWEST_EVENTS).any():
        findings.warn(
            "few_events",
            f"{name} finds fewer than {FEWEST_EVENTS} observed events from {_bins(edges, sparse)}, "
            "so the result there is little more than a limit. Wider bins would say more.",
        )
    if record["pvalue"] is not None and record["pvalue"] < BAD_FIT:
        causes = "The simulation or the background may be wrong, or a bin may hide structure."
        findings.warn(
            "refolding",
            f"Folded with the response, the result of {name} does not describe the data (χ² = "
            f"{record['chi2']:.1f} for {record['degrees_of_freedom']:.1f} degrees of freedom), and "
            "its errors are enlarged for that. "
            + (
                causes if np.any(record["mismatch_errors"]) else "The regularisation is too strong."
            ),
        )
    return findings


def _bins(edges: Float64, chosen: Bool) -> str:
    spans = [f"{edges[k]:.4g} to {edges[k + 1]:.4g}" for k in np.flatnonzero(chosen)]
    if len(spans) > _MOST_LISTED:
        last = edges[np.flatnonzero(chosen)[-1] + 1]
        return f"{len(spans)} bins between {edges[chosen.argmax()]:.4g} and {last:.4g}"
    return f"the bin {spans[0]}" if len(spans) == 1 else f"the bins {', '.join(spans)}"


def _coarser(edges: Float64, resolved: float) -> str:
    """About one bin for each degree of freedom that the data determine."""
    n_bins = max(int((len(edges) - 1) * max(resolved, 0) * 0.8), 1)
    kept = np.linspace(0, len(edges) - 1, n_bins + 1).round().astype(int)
    return f"[{', '.join(f'{edge:.4g}' for edge in edges[kept])}]"


def spectrum_sentences(name: str, record: MethodRecord) -> list[str]:
    edges, kind = record["edges"], "generated" if "acceptance" in record else "selected"
    total = measured(np.sum(record["spectrum"]), np.sqrt(np.sum(record["covariance"])))
    chosen = "as given" if record["regularisation_given"] else "by the rule"
    subtracted, fakes = np.sum(record["refolded"]["background"]), record.get("fakes", 0.0)
    others = [f"{number(subtracted - fakes)} background events"] * (
        not np.isclose(subtracted, fakes)
    )
    others += [f"{number(fakes)} fakes without a true value"] * bool(fakes)
    after = f", after {' and '.join(others)} are subtracted" if others else ""
    pull = record["closure"]["largest_pull"]
    closure = f"on a test spectrum its bias is at most {pull:.2f} statistical errors"
    closure += ", which the covariance includes." if pull > 1 else "."
    fit = (
        f"Refolded, it has χ² = {record['chi2']:.1f} for {record['degrees_of_freedom']:.1f} "
        f"degrees of freedom against the data, and {closure}"
    )
    found, unit = f"{total} {kind} events", record.get("energy_unit")
    if "flux" in record:
        found = f"a flux of {_total_flux(record)}"
    sentences = [
        f"{name} unfolds the data to {found} between {number(edges[0])} and "
        f"{number(edges[-1])}{f' {unit}' if unit else ''}{after} "
        f"({regularisation(record)}, {chosen}).",
        closure.replace("on", "On", 1) if record["pvalue"] is None else fit,
    ]
    if "flux" in record:
        limits = np.isfinite(record["flux_upper_limits"])
        per_sr = " sr" * ("sr" in record["flux_unit"])
        sentences[0] += (
            f" That is for {number(record['livetime'], 6)} s, and an effective area of up to "
            f"{number(record['effective_area'].max() / 1e4, 3)} m²{per_sr}."
        )
        if limits.any():
            sentences[0] += f" In {_bins(edges, limits)} it sets an upper limit."
    if shifts := record["systematics"]:
        shares = {key: np.abs(shift / record["spectrum"]) for key, shift in shifts.items()}
        largest = max(shares, key=lambda key: np.median(shares[key]))
        sentences.append(
            f"The errors include the systematics. The largest, {largest}, moves a typical bin by "
            f"{percent(float(np.median(shares[largest])))}."
        )
    return sentences


def _total_flux(record: MethodRecord) -> str:
    per_event = 1 / (record["area"] * record["livetime"])
    total, error = np.sum(record["spectrum"]), np.sqrt(np.sum(record["covariance"]))
    per_sr = " sr⁻¹" * ("sr" in record["flux_unit"])
    return f"{scientific(total * per_event, error * per_event)} cm⁻² s⁻¹{per_sr}"


def regressor_sentence(record: MethodRecord, logarithmic: bool) -> str:
    learns = "the target's logarithm" if logarithmic else "the target"
    return (
        f"Its regressor, {record['method']}, learns {learns} and reaches a resolution of "
        f"{resolution(record)} out of fold. The model file gives that estimate for each event."
    )
