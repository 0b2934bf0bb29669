"""The sentences on the fit. They open the verdict, with the result first."""

from collections.abc import Iterator

import numpy as np

from mvakit.analysis.fit.names import SIMULATION_SIZE
from mvakit.errors import listing
from mvakit.records.fit import MEDIAN, FitRecord, PointRecord, is_bad
from mvakit.report.summary import fitted, interval, p_value, point_title
from mvakit.report.wording import measured, number

_LISTED_POINTS = 6
_LISTED = 3  # impacts, pulls and constraints
_PULLED, _CONSTRAINED = 2.0, 0.5  # σ
_UNSCALED = (
    " No sample has a weight, total or cross_section, so the fit takes the samples' own counts for "
    "expected events."
)


def fit_sentences(fit: FitRecord) -> list[str]:
    result = _observed(fit) if "observed_limit" in fit else _expected(fit)
    return [result + _caveat(fit), " ".join(_details(fit))]


def _expected(fit: FitRecord) -> str:
    strength, limits = fit["signal_strength"], [number(one, 3) for one in fit["expected_limit"]]
    words = (
        f"The fit expects a limit of μ < {limits[MEDIAN]} at 95% CL ({limits[1]} to {limits[3]} at "
        f"±1σ). A signal of μ = 1 would give {number(fit['expected_significance'], 3)}σ, and be "
        f"measured as {interval(strength)}."
    )
    if is_bad(fit):
        words += f" But it does not describe the control regions ({p_value(fit['goodness'])})."
    return words


def _observed(fit: FitRecord) -> str:
    limit = number(fit["expected_limit"][MEDIAN], 3)
    significance = number(fit["expected_significance"], 3)
    if is_bad(fit):
        return (
            f"The fit does not describe the data ({p_value(fit['goodness'])}), so it quotes no "
            f"observed limit or significance. It expected a limit of μ < {limit} at 95% CL, and "
            f"{significance}σ for μ = 1."
        )
    return (
        f"The fit finds μ = {interval(fit['signal_strength'])}. The observed significance is "
        f"{fit['observed_significance']:.2f}σ, where {significance}σ is expected for μ = 1. The "
        f"observed limit is μ < {number(fit['observed_limit'], 3)} at 95% CL, where μ < {limit} is "
        "expected without a signal."
    )


def _details(fit: FitRecord) -> Iterator[str]:
    words = f"It is a fit of {fitted(fit)}"
    if fit["goodness"] is not None and not is_bad(fit):
        what = "data" if "observed_limit" in fit else "control regions"
        words += f", and describes the {what} ({p_value(fit['goodness'])})"
    yield f"{words}."
    if not fit["asymptotic"]:
        yield "As there are few events, it sums their probabilities exactly."
    if fit["goodness"] is not None and fit["normalisations"]:
        factors = fit["normalisations"].items()
        yield f"It finds {', '.join(f'{n} = {measured(**value)}' for n, value in factors)}."
    if fit["pulls"] or fit["normalisations"]:
        yield f"The {_impacts(fit)}."
    if fit["pulls"]:
        without = number(fit["expected_limit_without_systematics"], 3)
        yield f"Without systematics the expected limit would be {without}."
    pulls = sorted(fit["pulls"].items(), key=lambda item: -abs(item[1]["value"]))
    if pulled := [f"{n} to {p['value']:+.1f}σ" for n, p in pulls if abs(p["value"]) > _PULLED]:
        yield f"The data pull {_some(pulled)}."
    errors = sorted(fit["constraints"].items(), key=lambda item: item[1])
    if narrowed := [f"{name} to {error:.2f}σ" for name, error in errors if error < _CONSTRAINED]:
        yield f"The fit constrains {_some(narrowed)}."


def _some(items: list[str]) -> str:
    others = len(items) - _LISTED
    return ", ".join(items[:_LISTED]) + (f" and {others} more" if others > 0 else "")


def bad_fit_warning(fit: FitRecord) -> str:
    """Names the channel whose counts lie furthest from the fitted ones."""
    found = []
    for channel in fit["channels"].values():
        if data := channel["recorded"]:
            rates = np.sum([one["fitted_yields"] for one in channel["samples"].values()], axis=0)
            distance = np.mean((np.sqrt(data["yields"]) - np.sqrt(rates.clip(0))) ** 2)
            found.append((distance, channel, data["yields"].sum()))
    _, channel, count = max(found, key=lambda item: item[0])
    place = f"In {channel['category']!r}, where it is worst," if channel["category"] else "In all,"
    return (
        f"No signal strength makes the prediction describe the data ({p_value(fit['goodness'])}). "
        f"{place} {number(count)} events are seen, and "
        f"{measured(**channel['before_fit']['background'])} expected from the background. Look for "
        "a missing background or a wrong normalisation. If a yield is not known, name it under "
        "fit.free."
    )


def smoothing_notes(fit: FitRecord) -> Iterator[str]:
    done = fit["smoothing"]
    for dropped, words in (False, "is smoothed"), (True, "is all noise, and only the rate is kept"):
        if names := {
            f"{s['systematic']} on {s['process']}": 0 for s in done if s["dropped"] == dropped
        }:
            yield f"In at least one category, the shape of {listing(names)} {words}."


def points_sentences(points: list[PointRecord]) -> Iterator[str]:
    """Each of the points must have a limit."""
    seen = [point for point in points if point["fit"].get("observed_limit") is not None]
    if seen:
        highest = max(seen, key=lambda point: point["fit"]["observed_significance"] or 0)
        yield (
            f"The highest observed local significance is "
            f"{highest['fit']['observed_significance']:.2f}σ, at {point_title(highest)}, where "
            f"the observed limit is μ < {number(highest['fit']['observed_limit'], 3)}."
        )
    if bad := [point_title(point) for point in points if is_bad(point["fit"])]:
        yield f"The fit does not describe the data at {_some(bad)}, and quotes nothing from them."
    ranked = sorted(points, key=lambda point: point["fit"]["expected_limit"][MEDIAN])
    listed = points if len(points) <= _LISTED_POINTS else [ranked[0], ranked[-1]]
    limits = [
        f"{number(p['fit']['expected_limit'][MEDIAN], 3)} at {point_title(p)}" for p in listed
    ]
    extent = f"are {'; '.join(limits)}" if listed is points else f"run from {' to '.join(limits)}"
    best, fit = ranked[0], ranked[0]["fit"]
    words = (
        f"With {fit['method'] or 'no model'}, the expected limits on μ at 95% CL {extent}. At "
        f"{point_title(best)} the expected significance is "
        f"{number(fit['expected_significance'], 3)}σ for μ = 1"
    )
    yield words + (f", and the {_impacts(fit)}." if fit["pulls"] else ".") + _caveat(fit)


def _caveat(fit: FitRecord) -> str:
    return "" if fit["scaled"] else _UNSCALED


def _impacts(fit: FitRecord) -> str:
    shifts = [
        f"the simulation's size (±{up:.2g})"
        if name == SIMULATION_SIZE
        else f"{name} ({down:+.2g}, {up:+.2g})"
        for name, (down, up) in list(fit["impacts"].items())[:_LISTED]
    ]
    return f"largest impacts on μ, at −1σ and +1σ, are from {', '.join(shifts)}"
