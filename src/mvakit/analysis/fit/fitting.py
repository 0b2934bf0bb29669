"""Fitting the channels of one search, and writing them down for other programs."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from mvakit.analysis.findings import Findings
from mvakit.analysis.fit.datacard import datacard
from mvakit.analysis.fit.inference import Fit
from mvakit.analysis.fit.likelihood import Point
from mvakit.analysis.fit.measurement import YieldErrors
from mvakit.analysis.fit.minimising import FitFailed
from mvakit.analysis.fit.root_file import Histogram
from mvakit.analysis.fit.workspace import Workspace, as_json, wider_ranges, workspace
from mvakit.arrays import Float64
from mvakit.records.fit import Channel, FitRecord, Measured, Totals

_POISSON_LIKE = 1.2  # times its count, the variance that a bin of weighted data may have


def fit_channels(
    record: FitRecord, folders: dict[str, str], asymptotic: bool | None, findings: Findings
) -> list[Histogram]:
    """Add the results to the record and the files to the findings. Return the card's histograms."""
    channels = record["channels"]
    spec = workspace(channels)
    try:
        # The matrices are small, and more threads would only wait for each other.
        with np.errstate(all="ignore"), threadpool_limits(1, "blas"):
            _fit(record, spec, asymptotic)
    except (FitFailed, ArithmeticError, ValueError, MemoryError) as error:
        reason = str(error) if isinstance(error, FitFailed) else f"it met a {type(error).__name__}"
        findings.warn(
            "fit",
            f"The fit failed, for {reason}. So no result is quoted, but its files are written. "
            "Look in the report for variations of an absurd size, and for free factors that no "
            "category measures.",
        )
    ranges = wider_ranges(record)
    bounds = spec["measurements"][0]["config"]["parameters"]
    bounds += [{"name": name, "bounds": [list(ends)]} for name, ends in ranges.items()]
    counts = {observation["name"]: observation["data"] for observation in spec["observations"]}
    card, histograms = datacard(channels, folders, counts, ranges)
    findings.files |= {record["workspace"]: as_json(spec), record["datacard"]: card.encode()}
    return histograms


def _fit(record: FitRecord, spec: Workspace, asymptotic: bool | None) -> None:
    channels = record["channels"]
    for data in filter(None, (channel["recorded"] for channel in channels.values())):
        if (data["variances"] > _POISSON_LIKE * data["yields"]).any():
            raise FitFailed("the weights of the recorded events make them no Poisson counts")
    blind = frozenset(name for name, channel in channels.items() if not channel["recorded"])
    control = frozenset(name for name, channel in channels.items() if channel["control"])
    fit = Fit(spec, blind, control, asymptotic)
    results = fit.results()
    before = fit.before()
    errors = YieldErrors(before, np.diag(fit.model.is_constrained).astype(float))
    for name, channel in channels.items():
        channel["before_fit"] = _totals(before, errors, name, channel)
    if len(blind) < len(channels):
        _add_fitted_yields(fit, channels)
    for observation in (one for one in spec["observations"] if one["name"] in blind):
        if fit.has_anchors:
            observation["data"] = fit.background.bins.rates[fit.model.bins[observation["name"]]]
    record.update(results)


def _add_fitted_yields(fit: Fit, channels: dict[str, Channel]) -> None:
    model, errors = fit.model, YieldErrors(fit.best, fit.covariance)
    yields = dict(zip(model.processes, fit.best.yields, strict=True))
    of_bins = errors.of_bins(np.ones(len(model.processes)))
    for name, channel in channels.items():
        channel["after_fit"] = _totals(fit.best, errors, name, channel)
        channel["fitted_errors"] = of_bins[bins := model.bins[name]]
        for process, sample in channel["samples"].items():
            sample["fitted_yields"] = (
                yields[process][bins] if process in yields else sample["yields"]
            )


def _totals(point: Point, errors: YieldErrors, name: str, channel: Channel) -> Totals:
    model, yields = point.likelihood.model, point.yields
    bins = model.bins[name]

    def total(chosen: Float64) -> Measured:
        return {"value": (chosen @ yields[:, bins]).sum(), "error": errors.of_total(chosen, bins)}

    def processes() -> Iterator[tuple[str, Measured]]:
        for process in channel["samples"]:
            yield process, total(np.array([float(other == process) for other in model.processes]))

    return {
        "processes": dict(processes()),
        "background": total(model.sums[0]),
        "total": total(model.sums.sum(axis=0)),
    }
