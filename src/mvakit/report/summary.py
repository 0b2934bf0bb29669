"""The sentences and the table that open the report and close a run."""

from typing import Any

from mvakit.report.parts import Results
from mvakit.report.wording import measured, number, percent


def headline(name: str, methods: dict[str, Any], task: str) -> str:
    figures = methods[name]
    ranked = len(methods) > 1 and ("auc" in figures or task != "anomaly")
    best = "best deployable" if not all(m["deployable"] for m in methods.values()) else "best"
    subject = f"The {best} method, {name}," if ranked and figures["deployable"] else name
    unseen = "on events that it never trained on"
    if "working_points" in figures:
        point = figures["working_points"][0]
        return (
            f"{subject} reaches an AUC of {_figure(figures, 'auc')} {unseen}. It keeps "
            f"{_share(point, 'signal_efficiency')} of the signal where 1% of the background passes."
        )
    if "auc" in figures:
        return (
            f"{subject} reaches a mean AUC of {_figure(figures, 'auc')} {unseen}, and picks the "
            f"right class for {_share(figures, 'accuracy')} of them, at equal class totals."
        )
    if "rmse" in figures:
        return (
            f"{subject} reaches an RMSE of {_figure(figures, 'rmse')} {unseen}, with a bias of "
            f"{spread(figures, 'bias')} and a resolution of {spread(figures, 'resolution')}."
        )
    if "clusters" in figures:
        clear = "well separated" if figures["silhouette"] > 0.5 else "overlapping"
        return (
            f"{subject} finds {len(figures['clusters'])} {clear} clusters, with a silhouette of "
            f"{_figure(figures, 'silhouette')}. All fold models put {_share(figures, 'stability')} "
            "of the events in the same one."
        )
    return (
        f"{subject} scores 1% of the events above {number(figures['thresholds'][1]['score'])}; "
        "higher is more unusual. Without a labelled signal, no method can be called better."
    )


def overtraining_sentence(name: str, figures: dict[str, Any]) -> str:
    if figures["overtraining"]["level"] == "none":
        return (
            f"{name} is not overtrained: it treats training and new events alike {_gap(figures)}."
        )
    return (
        f"{name} is mildly overtrained {_gap(figures)}. That is usual, and biases nothing here, "
        "as no event is scored by a model that trained on it."
    )


def overtraining_warning(methods: dict[str, Any]) -> str:
    named = ", ".join(f"{name} {_gap(figures)}" for name, figures in methods.items())
    return (
        f"Strongly overtrained: {named}. The quoted figures are out of fold and stay valid; a "
        "simpler model or more events may do better."
    )


def _gap(figures: dict[str, Any]) -> str:
    check, metric = figures["overtraining"], "AUC" if "auc" in figures else "RMSE"
    chance = f"p = {check['pvalue']:.2g}" if check["pvalue"] >= 0.001 else "p < 0.001"
    return f"(gap in {metric} {measured(check['gap'], check['gap_error'])}, KS {chance})"


def spread(figures: dict[str, Any], key: str) -> str:
    """A regression's bias or resolution."""
    return _share(figures, key) if figures["relative"] else _figure(figures, key)


def method_table(results: Results) -> tuple[list[str], list[list[str]]]:
    rows = [_cells(name, figures, results) for name, figures in results["methods"].items()]
    header = list(dict.fromkeys(key for row in rows for key in row))
    return header, [[row.get(key, "–") for key in header] for row in rows]


def _cells(name: str, figures: dict[str, Any], results: Results) -> dict[str, str]:
    best = name == results["best"] and len(results["methods"]) > 1
    cells = {"Method": f"{name} (best)" if best else name}
    if "auc" in figures:
        cells["AUC"] = _figure(figures, "auc")
    if "working_points" in figures:
        cells["Signal at 1% bkg"] = _share(figures["working_points"][0], "signal_efficiency")
    if "by_class" in figures:
        cells["Accuracy"] = _share(figures, "accuracy")
    if "rmse" in figures:
        cells["RMSE"] = _figure(figures, "rmse")
        cells |= {key.title(): spread(figures, key) for key in ("bias", "resolution")}
    if "clusters" in figures:
        cells["Clusters"] = str(len(figures["clusters"]))
        cells["Silhouette"] = _figure(figures, "silhouette")
        cells["Stable"] = _share(figures, "stability")
    if "thresholds" in figures:
        cells["Top 1% above"] = number(figures["thresholds"][1]["score"])
    if "overtraining" in figures:
        cells["Overtraining"] = figures["overtraining"]["level"]
    cells["Training"] = f"{figures['training_seconds']:.1f} s"
    return cells


def _figure(figures: dict[str, Any], key: str) -> str:
    return measured(figures[key], figures[f"{key}_error"])


def _share(figures: dict[str, Any], key: str) -> str:
    return percent(figures[key], figures[f"{key}_error"])
