"""The sentences on the fit."""

from mvakit.extras import install_command
from mvakit.records.fit import MEDIAN, FitRecord, PointRecord
from mvakit.report.summary import fitted, point_title
from mvakit.report.wording import number

_LISTED_POINTS = 6
_LISTED_IMPACTS = 3
_UNSCALED = (
    "No sample has a weight, total or cross_section, so the fit takes the samples' own counts for "
    "expected events. "
)


def fit_sentence(fit: FitRecord) -> str:
    limits = [number(limit, 3) for limit in fit["expected_limit"]]
    words = (
        f"{_caveat(fit)}A fit of {fitted(fit)} expects a limit of μ < {limits[MEDIAN]} at 95% CL "
        f"({limits[1]} to {limits[3]} at ±1σ), and a significance of "
        f"{number(fit['expected_significance'], 3)}σ for μ = 1."
    )
    if fit["impacts"]:
        without = number(fit["expected_limit_without_systematics"], 3)
        words += f" Without systematics the limit would be {without}. The {_impacts(fit)}."
    if "observed_limit" in fit:
        words += (
            f" The observed limit is μ < {number(fit['observed_limit'], 3)}, and the observed "
            f"significance {fit['observed_significance']:.2f}σ."
        )
    return words


def points_sentence(points: list[PointRecord]) -> str:
    """Each of the points must have a limit."""
    ranked = sorted(points, key=lambda point: point["fit"]["expected_limit"][MEDIAN])
    listed = points if len(points) <= _LISTED_POINTS else [ranked[0], ranked[-1]]
    limits = [
        f"{number(p['fit']['expected_limit'][MEDIAN], 3)} at {point_title(p)}" for p in listed
    ]
    extent = f"are {'; '.join(limits)}" if listed is points else f"run from {' to '.join(limits)}"
    best, fit = ranked[0], ranked[0]["fit"]
    words = (
        f"{_caveat(fit)}With {fit['method']}, the expected limits on μ at 95% CL {extent}. At "
        f"{point_title(best)} the expected significance is "
        f"{number(fit['expected_significance'], 3)}σ for μ = 1"
    )
    words += f", and the {_impacts(fit)}." if fit["impacts"] else "."
    if seen := [point for point in points if "observed_limit" in point["fit"]]:
        highest = max(seen, key=lambda point: point["fit"]["observed_significance"])
        words += (
            f" The highest observed local significance is "
            f"{highest['fit']['observed_significance']:.2f}σ, at {point_title(highest)}, where "
            f"the observed limit is μ < {number(highest['fit']['observed_limit'], 3)}."
        )
    return words


def without_pyhf_sentence(fit: FitRecord) -> str:
    return (
        f"The inputs of the fit are in {fit['workspace']} and {fit['datacard']}. The limit needs "
        f"pyhf: in mvakit's source folder, run {install_command('pyhf')}, then train again with "
        "--resume."
    )


def _caveat(fit: FitRecord) -> str:
    return "" if fit["scaled"] else _UNSCALED


def _impacts(fit: FitRecord) -> str:
    largest = list(fit["impacts"].items())[:_LISTED_IMPACTS]
    shifts = ", ".join(f"{name} ({down:+.2g}, {up:+.2g})" for name, (down, up) in largest)
    if len(largest) == 1:
        return f"impact on μ, at −1σ and +1σ, is from {shifts}"
    return f"largest impacts on μ, at −1σ and +1σ, are from {shifts}"
