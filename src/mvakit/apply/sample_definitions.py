"""A sample's own named columns, which training makes before those that a model carries."""

from dataclasses import replace

from mvakit.apply.request import ColumnOptions
from mvakit.expressions import parse, quote
from mvakit.expressions.substitution import substitute
from mvakit.model.definitions import Definitions, trace
from mvakit.model.model import Model


def model_with(definitions: Definitions, model: Model) -> Model:
    """The model evaluates them, so they have its dialect and its marks for missing values."""
    if not definitions:
        return model
    inputs = model.inputs
    converted = {name for _, text in definitions for name in parse(text).columns}
    titles = {name: title for name, title in inputs.titles.items() if name not in converted}
    inputs = replace(inputs, definitions=definitions + inputs.definitions, titles=titles)
    return replace(model, inputs=inputs)


def options_with(definitions: Definitions, options: ColumnOptions) -> ColumnOptions:
    """They are written out in `--compute` and `--selection`, and defined for `--keep`."""

    def written_out(text: str) -> str:
        for name, expression in reversed(definitions):
            text = substitute(text, {name: expression})
        return text

    # One that replaces a column of the file is not kept in its place, or a model would redo it.
    read = set(trace(definitions, map(quote, dict(definitions)))[1])
    kept = [name for name in options.keep if name in dict(definitions) and name not in read]
    return replace(
        options,
        definitions={name: written_out(quote(name)) for name in kept} | options.definitions,
        computed={name: written_out(text) for name, text in options.computed.items()},
        selection=options.selection and written_out(options.selection),
    )
