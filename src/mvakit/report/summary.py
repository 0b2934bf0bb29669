"""The table that compares the methods, in the report and at the end of a run."""

from html import escape
from math import floor, log10
from typing import Literal

from mvakit.errors import counted
from mvakit.records.cut import CutRecord
from mvakit.records.fit import FitRecord, Interval, PointRecord
from mvakit.records.method import MethodRecord
from mvakit.records.mismodelling import MismodellingRecord
from mvakit.records.precision import MOST_LUMINOSITY, Gain
from mvakit.records.run import RunRecord
from mvakit.report.wording import measured, number, percent

STEP_NAMES = {"pretrain": "Pretraining", "self_training": "Self-training"}


def bias(record: MethodRecord) -> str:
    return (percent if record["relative"] else measured)(record["bias"], record["bias_error"])


def resolution(record: MethodRecord) -> str:
    written = percent if record["relative"] else measured
    return written(record["resolution"], record["resolution_error"])


def angle(record: MethodRecord, share: Literal["median", "68"]) -> str:
    if share == "median":
        written = measured(record["angle_median"], record["angle_median_error"])
    else:
        written = measured(record["angle_68"], record["angle_68_error"])
    unit = record["angle_unit"]
    return written + (unit if unit in ("°", "") else f" {unit}")


def regularisation(record: MethodRecord) -> str:
    if "strength" in record:
        return f"strength {number(record['strength'], 3)}"
    return counted(record["iterations"], "iteration")


def method_table(results: RunRecord) -> tuple[list[str], list[list[str]]]:
    best = results["best"] if len(results["methods"]) > 1 else None
    rows = [
        {"Method": f"{name} (best)" if name == best else name, **_cells(record)}
        for name, record in results["methods"].items()
    ]
    header = list(dict.fromkeys(key for row in rows for key in row))
    return header, [[row.get(key, "–") for key in header] for row in rows]


def _cells(record: MethodRecord) -> dict[str, str]:
    cells = {}
    if precision := record.get("precision"):
        cells["Error of μ"] = f"{precision:#.3g}"
    if "auc" in record:
        cells["AUC"] = measured(record["auc"], record["auc_error"])
    if "working_points" in record:
        point = record["working_points"][0]
        heading = f"Signal at {percent(point['background_efficiency'])} bkg"
        cells[heading] = percent(point["signal_efficiency"], point["signal_efficiency_error"])
    if "by_class" in record:
        cells["Accuracy"] = percent(record["accuracy"], record["accuracy_error"])
    for target, own in record.get("targets", {}).items():
        cells[f"RMSE of {target}"] = measured(own["rmse"], own["rmse_error"])
    if "bias" in record:
        cells["RMSE"] = measured(record["rmse"], record["rmse_error"])
        cells |= {"Bias": bias(record), "Resolution": resolution(record)}
    if "skill" in record:
        cells["RMSE"] = measured(record["rmse"], record["rmse_error"])
        cells["Better than persistence"] = percent(record["skill"], record["skill_error"])
    if "angle_68" in record:
        cells |= {"Median error": angle(record, "median"), "68% radius": angle(record, "68")}
    if "coverage" in record:
        cells["Coverage"] = percent(record["coverage"], record["coverage_error"])
    if "copied" in record:
        cells["Closure AUC"] = measured(record["closure_auc"], record["closure_auc_error"])
        cells["Copies"] = percent(record["copied"], record["copied_error"])
    elif "closure_auc" in record:
        cells["Log loss"] = measured(record["log_loss"], record["log_loss_error"])
        cells["Closure AUC"] = measured(record["closure_auc"], record["closure_auc_error"])
        cells["Effective size"] = number(record["effective_size"])
    if "spectrum" in record:
        cells["Regularisation"] = regularisation(record)
        cells["Refolded χ²/dof"] = f"{record['chi2']:.1f}/{record['degrees_of_freedom']:.1f}"
        cells["Closure"] = f"{record['closure']['largest_pull']:.2f} σ"
    if "clusters" in record:
        cells["Clusters"] = str(len(record["clusters"]))
        cells["Silhouette"] = measured(record["silhouette"], record["silhouette_error"])
        cells["Stable"] = percent(record["stability"], record["stability_error"])
    if "thresholds" in record:
        cells["Top 1% above"] = number(record["thresholds"][1]["score"])
    if "overtraining" in record:
        cells["Overtraining"] = record["overtraining"]["level"]
    is_frozen = record["method"] == "frozen"
    cells["Training"] = "frozen" if is_frozen else f"{record['training_seconds']:.1f} s"
    return cells


def auc_sentence(record: MismodellingRecord) -> str:
    return (
        "Boosted trees tell the visible data from the simulation with an AUC of "
        f"{measured(record['auc'], record['auc_error'])}, where 0.5 means that they cannot."
    )


def has_expected_yields(cut: CutRecord) -> bool:
    """False if the yields are only the numbers of simulated events, as is any significance."""
    return cut["scaled"] or cut["merit"] == "on_off"


def point_title(point: PointRecord) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in point["parameters"].items())


def interval(strength: Interval) -> str:
    """
    >>> interval({"value": 1.234, "low": 0.81, "high": 1.7})
    '1.23 +0.47 −0.42'
    """
    value, up, down = (
        strength["value"],
        strength["high"] - strength["value"],
        strength["value"] - strength["low"],
    )
    decimals = max(1 - floor(log10(max(up, down))), 0)
    return f"{value:z,.{decimals}f} +{up:,.{decimals}f} −{down:,.{decimals}f}".replace("-", "−")


def p_value(value: float | None) -> str:
    return "p < 10⁻⁶" if (value or 0) < 1e-6 else f"p = {value:.2g}"


def fitted(fit: FitRecord) -> str:
    """Such as "mass, past bdt ≥ 0.8, in 12 bins"."""
    controls = [channel for channel in fit["channels"].values() if channel.get("control")]
    channels = [channel for channel in fit["channels"].values() if not channel.get("control")]
    variables = list(dict.fromkeys(channel["variable"] for channel in channels))
    words = " and ".join(variables) if len(variables) <= 3 else f"{len(variables)} variables"
    if fit["threshold"] is not None:
        words += f", past {fit['method']} ≥ {fit['threshold']},"
    bins = sum(len(channel["edges"]) - 1 for channel in channels)
    words += f" in {counted(bins, 'bin')}"
    words += f" of {len(channels)} categories" if len(channels) > 1 else ""
    return f"{words}, with {counted(len(controls), 'control region')}" if controls else words


def gain_sentence(gain: Gain, methods: dict[str, MethodRecord]) -> str:
    ours, theirs, factor = methods[gain["method"]], methods[gain["over"]], gain["luminosity"]
    needed = (
        f"over {factor:.0f}" if factor >= MOST_LUMINOSITY else f"{factor:#.{2 + (factor < 1.2)}g}"
    )
    words = (
        f"{gain['method']} is tuned to the error of μ, not to the AUC. It expects "
        f"±{number(ours['precision'], 3)}, against ±{number(theirs['precision'], 3)} with "
        f"{gain['over']}, which would need {needed.rstrip('.')} times the luminosity and the "
        "simulation to draw level."
    )
    if not gain["rests_on"]:
        return words
    widths = ours["error_parts"]["constraints"]
    names = [f"{n} (to {widths[n]:.2f}σ)" if n in widths else n for n in gain["rests_on"]]
    named = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
    return (
        f"{words} That gain comes from avoiding or measuring {named}, and is only as true as the "
        "variations are."
    )


def summary_html(results: RunRecord) -> str:
    header, rows = method_table(results)
    table = [_row("th", header), *(_row("td", row) for row in rows)]
    parts = [
        f"<p><b>{escape(results['title'])}</b> · {escape(results['subtitle'])}</p>",
        f"<table>{''.join(table)}</table>",
        *(f"<p>{escape(sentence)}</p>" for sentence in results["verdict"]),
        *(
            f"<p><b>{escape(w['code'])}:</b> {escape(w['message'])}</p>"
            for w in results["warnings"]
        ),
    ]
    # The classes keep MathJax from reading `Sum$(a) + Sum$(b)` as TeX.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
