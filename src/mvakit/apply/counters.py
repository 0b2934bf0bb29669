"""Which lists of a ROOT output share a branch for their length, such as `nJet`."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from mvakit.apply.chain import Schedule
from mvakit.apply.steps import Score, scores_objects
from mvakit.events import Column
from mvakit.expressions.table import is_awkward
from mvakit.model.selection import list_lengths


def list_origins(
    schedule: Schedule,
    keep: Iterable[str],
    schema: Mapping[str, Column],
    source_columns: Callable[[Iterable[str]], list[str]],
) -> dict[str, str]:
    """For each column of the output that may be a list, a list of the file that went into it."""

    def lists(names: Iterable[str]) -> list[str]:
        return [n for n in source_columns(names) if n in schema and schema[n].kind == "list"]

    origins: dict[str, str] = {}
    for step, needs in schedule.items():
        found = lists(name for name in step.reads if name not in needs)
        found += [origins[name] for name in needs if name in origins]
        if isinstance(step, Score):
            if not scores_objects(step):
                continue
            # A feature may also read a list of another collection, as in Jet_pt / Muon_pt[0].
            prefixes = tuple(f"{step.model.inputs.rows}{sign}" for sign in "_.")
            found.sort(key=lambda name: not name.startswith(prefixes))
        if found:
            origins |= dict.fromkeys(step.outputs, found[0])
    return origins | {name: origin for name in keep for origin in lists([name])[:1]}


def shared_counters(
    origins: Mapping[str, str], schema: Mapping[str, Column], keep: Iterable[str], names: list[str]
) -> dict[str, str]:
    """The counter that each list of the output should have.

    `origins` gives the list of the input from which each is made. Where the input records no
    counter, the name tells it as in NanoAOD: `Jet_pt` has `nJet`. A list that is named in `keep`
    and has nothing to share with is left out, and gets a counter of its own.
    """
    counters = {
        name: schema[origin].counter or "n" + origin.replace(".", "_").partition("_")[0]
        for name, origin in origins.items()
    }
    uses = Counter([*counters.values(), *names])
    return {n: counter for n, counter in counters.items() if uses[counter] > 1 or n not in keep}


def count_resized(values: Any, origin: Any) -> int:
    """The number of events in which a column is not a list of its origin's length."""
    if values is origin:
        return 0
    if not is_awkward(values) or not is_awkward(origin):
        return len(values)
    return int(np.count_nonzero(list_lengths(values) != list_lengths(origin)))
