"""`mvakit apply` with a forecast, whose output has rows for the future and not for the input's."""

from collections.abc import Iterator
from dataclasses import replace

from mvakit.apply.request import ApplyRequest, ColumnOptions, InputFile
from mvakit.apply.sample_definitions import options_with
from mvakit.errors import Error, counted, listing, located
from mvakit.events import open_writer
from mvakit.expressions import Table, parse, vary
from mvakit.model.forecasting import Forecaster
from mvakit.model.model import Model


def apply_forecast(request: ApplyRequest, models: dict[str, Model], on_cluster: bool) -> list[str]:
    """The inputs that share an output are parts of the same series."""
    options = options_with(request.sample_definitions, request.columns)
    others = replace(request.columns, definitions={}, selection="") != ColumnOptions()
    if others or len(models) > 1 or on_cluster or request.skip_damaged:
        raise Error(
            "A forecast gives new rows from whole series. It cannot be combined with --model, "
            "--compute, --keep, --copy, --skip-damaged, --scheduler or a choice of folds."
        )
    ((name, model),) = models.items()
    forecaster, forecasts = Forecaster(model), {}
    for path, inputs in request.inputs_by_output().items():
        if path.exists() and not request.force:
            raise Error(f"{path} exists. A forecast is not resumed: pass --force to replace it.")
        with located(listing([item.path for item in inputs])):
            forecasts[path] = forecaster.forecast(_tables(inputs, forecaster, options), name)
    for path, columns in forecasts.items():
        with open_writer(path, force=request.force) as writer:
            writer.write(columns)
    history = forecaster.history
    return [
        f"Forecast {history.target} up to {counted(history.horizon, 'step')} past the end: "
        f"{listing(columns)} in {request.output}."
    ]


def _tables(
    inputs: list[InputFile], forecaster: Forecaster, options: ColumnOptions
) -> Iterator[Table]:
    selection = parse(options.selection or "1")
    names = [*forecaster.columns, *selection.columns]
    defined = {name: parse(text) for name, text in options.definitions.items() if name in names}
    read = [c for name in names for c in (defined[name].columns if name in defined else [name])]
    for item in inputs:
        source = item.open()
        source.check(read)
        for table in source.chunks(list(dict.fromkeys(read))):
            table = vary(table, defined)
            yield table.take(selection.passes(table))
