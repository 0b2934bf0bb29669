"""Bias, resolution and migration of a regression."""

from collections.abc import Iterator

from mvakit.report import drawing
from mvakit.report.parts import Plot, Results, Section

ORDER = 30
_FAR_BEHIND = 5  # such a method would set the scale, and flatten the others
_MEANING = {"bias": "the median of", "resolution": "half the central 68% of"}


def sections(results: Results) -> Iterator[Section]:
    if results["task"] == "regression":
        plots = [_profile(results, "bias"), _profile(results, "resolution"), _migration(results)]
        yield Section("Bias and resolution", plots)


def _profile(results: Results, key: str) -> Plot:
    figure, axes = drawing.canvas()
    leading = results["methods"][results["leading"]]
    relative, far = leading["relative"], _FAR_BEHIND * leading["rmse"]
    behind = [name for name, figures in results["methods"].items() if figures["rmse"] > far]
    for k, (name, figures) in enumerate(results["methods"].items()):
        if name in behind:
            continue
        columns = ("true", key, f"{key}_error")
        x, y, error = (drawing.values([point[c] for point in figures["profile"]]) for c in columns)
        axes.errorbar(
            x, y, error, fmt="o-", c=drawing.colour(k), linewidth=1, label=drawing.short(name)
        )
    axes.axhline(0, color=drawing.GREY, linewidth=0.7, linestyle=":")
    axes.set(xscale="log" if relative else "linear", xlabel=_true(results))
    axes.set_ylabel(f"Relative {key}" if relative else key.title())
    axes.legend()
    residual = "estimate/true − 1" if relative else "estimate − true"
    caption = f"The {key} is {_MEANING[key]} {residual}."
    if behind:
        caption += f" Left out, with over {_FAR_BEHIND} times the best RMSE: {', '.join(behind)}."
    return Plot(key, figure, caption)


def _migration(results: Results) -> Plot:
    figures = results["methods"][results["leading"]]
    edges, shares = figures["migration"]["edges"], drawing.values(figures["migration"]["shares"])
    figure, axes = drawing.canvas(height=4.2)
    cells = axes.pcolormesh(edges, edges, shares.T, cmap="Blues", vmin=0, vmax=1)
    axes.plot(edges, edges, color=drawing.GREY, linewidth=0.7, linestyle=":")
    scale = "log" if figures["relative"] else "linear"
    axes.set(xscale=scale, yscale=scale, xlabel=_true(results), ylabel="Estimate")
    figure.colorbar(cells, label="Share of the true bin")
    caption = f"Migration matrix of {results['leading']}. The end bins hold all values beyond them."
    return Plot("migration", figure, caption)


def _true(results: Results) -> str:
    return f"True {drawing.short(results['target'], 50)}"
