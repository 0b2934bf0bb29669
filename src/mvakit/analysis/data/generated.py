"""The sum of generator weights, by which a sample's cross section is divided."""

import re
from dataclasses import replace

import numpy as np

from mvakit.analysis.config.events import SampleSettings
from mvakit.analysis.data.columns import SampleExpressions
from mvakit.analysis.data.sources import OpenFile
from mvakit.errors import Error, listing, located
from mvakit.events import open_events, trees
from mvakit.expressions import parse, quote
from mvakit.expressions.nodes import Name
from mvakit.model.definitions import trace

# The branches in which frameworks store the sum, each with the event's weight that it sums.
_STORED_SUMS = {
    "Runs/genEventSumw": "genWeight",
    "Runs/genEventSumw_": "genWeight",
    "sumWeights/totalEventsWeighted": "weight_mc",
}
_STORED_COUNTS = ("Runs/genEventCount", "Runs/genEventCount_", "sumWeights/totalEvents")
# Flat tables repeat the sum in every event. These names are in lower case, and without _.
_REPEATED_SUMS = {"sumweights", "sumofweights", "sumw", "geneventsumw", "totaleventsweighted"}


def with_generated_weight(
    keys: SampleSettings, read: SampleExpressions, files: list[OpenFile]
) -> tuple[SampleSettings, SampleExpressions]:
    """Fill in the sum that the files store. Without one, the weights of the events are summed."""
    if not keys.cross_section or keys.generated_weight is not None:
        return keys, read
    stored = [_stored_branches(file) for file in files]
    if not (sums := [name for name in _STORED_SUMS if any(name in own for own in stored)]):
        _check_weight_can_be_summed(read, files)
        return keys, read
    branch = sums[0]
    if not _follows(_STORED_SUMS[branch], read, files):
        counts = [name for name in _STORED_COUNTS if name in stored[0]]
        if read.weight or not counts:
            raise Error(
                f"Its files store {branch}, but its weight is not seen to be proportional to "
                f"{_STORED_SUMS[branch]}. If it has that factor, give generated_weight: {branch}. "
                "If not, give the sum that belongs to it, such as the number of generated events."
            )
        branch = counts[0]
    if lacking := [file.name for file, own in zip(files, stored, strict=True) if branch not in own]:
        raise Error(
            f"Some of its files store {branch}, but not {listing(lacking)}. Give the sum of all "
            "as generated_weight: NUMBER."
        )
    return keys.model_copy(update={"generated_weight": branch}), replace(read, generated=None)


def _stored_branches(file: OpenFile) -> set[str]:
    if not isinstance(file.location, str) or not file.source.tables:
        return set()
    known = {name.partition("/")[0] for name in _STORED_SUMS}
    return {
        f"{tree}/{column}"
        for tree in known.intersection(trees(file.location))
        for column in open_events(file.location, tree).schema
    }


def _follows(column: str, read: SampleExpressions, files: list[OpenFile]) -> bool:
    """Whether the weight is the generator's, times any factors. A few events tell."""
    inputs, weight = read.inputs, read.weight or "1"
    sources = [file.source for file in files if column in file.source.schema]
    columns = [column, *inputs.columns_for([weight])]
    table = next((table for source in sources for table in source.chunks(columns, 0, 256)), None)
    if table is None:
        return True
    generator = parse(quote(column)).numbers(table)
    given, doubled = (
        inputs.parse(weight).numbers(inputs.define(version, [weight]))
        for version in (table, table.with_columns({column: 2 * generator}))
    )
    if np.allclose(doubled, 2 * given, equal_nan=True):
        return True
    # The weight may be a copy under another name, or the generator's may all be 1.
    factors = given / np.where(generator == 0, np.nan, generator)
    return bool((generator == 1).all() or (read.weight and np.allclose(factors, 1, 1e-4)))


def _check_weight_can_be_summed(read: SampleExpressions, files: list[OpenFile]) -> None:
    """In a sum of whole weights, any scale factor would cancel out of the yield."""
    weight = read.weight or "1"
    for name in files[0].source.schema:
        if name.lower().replace("_", "") in _REPEATED_SUMS:
            raise Error(
                f"Its files have the column {name!r}, so they may hold only some of the generated "
                f"events. If that is the sum of all their weights, give generated_weight: "
                f"{quote(name)}. To sum the events in the files, give their generator weight."
            )
    definitions, columns = trace(read.inputs.definitions, [weight])
    texts = [weight, *(text for _, text in definitions)]
    if weight != "1" and not all(_is_one_name(text) for text in texts):
        likely = (quote(name) for name in columns if re.search("gen|mc", name.lower()))
        example = f"generated_weight: {next(likely, 'genWeight')}"
        raise Error(
            f"Which part of the weight {weight!r} is the generator's? Only that may be summed, or "
            f"scale factors would cancel out of the yield. Name it, as in {example}."
        )


def _is_one_name(text: str) -> bool:
    return isinstance(parse(text).tree, Name)


def sum_of_branch(path: str, files: list[OpenFile]) -> float:
    tree, column = path.rsplit("/", 1)
    total = 0.0
    for file in files:
        with located(f"generated_weight names the branch {column!r} of the tree {tree!r}"):
            runs = open_events(file.location, tree)
            runs.check([column])
        total += sum(
            float(np.sum(table.column(column), dtype=float)) for table in runs.chunks([column])
        )
    return total
