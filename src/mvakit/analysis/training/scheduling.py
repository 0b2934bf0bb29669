"""Whether fits run one after another with all threads, or side by side with one each."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.training.recipes import Recipe
from mvakit.methods.nets.base import Network
from mvakit.methods.optimal.network import ProcessNetwork
from mvakit.methods.table import is_built_in
from mvakit.runtime.executor import Executor
from mvakit.runtime.memory import available_bytes

R = TypeVar("R")

_MOST_VALUES = 10_000_000  # events times features; with more, the kernels keep all threads busy
_FEWEST_EVENTS = 2000  # with fewer, a fit takes less time than starting a process


def training_bytes(events: Dataset, recipe: Recipe, n_events: int) -> int:
    """Roughly the memory that one fit on so many of the events needs."""
    width = events.inputs.with_features(recipe.features).width
    copies = 1 + bool(recipe.transform) + bool(recipe.tune or recipe.selector)
    return n_events * (4 * width * copies + 64) + recipe.estimator._memory(n_events, width)


def run_fits(
    function: Callable[..., R],
    jobs: Sequence[tuple[Any, ...]],
    recipes: Sequence[Recipe],
    events: Dataset,
    executor: Executor,
    meanwhile: Callable[[], object] | None = None,
) -> Iterator[tuple[int, R]]:
    """Yield the index and the result of each job as it finishes. Job k trains `recipes[k]`.

    Which fits get one thread does not depend on the machine, so neither do their results.
    """
    small = [k for k, recipe in enumerate(recipes) if _is_small(events, recipe)]
    large = sorted(set(range(len(jobs))) - set(small))
    small.sort(key=lambda k: not isinstance(recipes[k].estimator, Network))  # the longest first
    if small:
        needed = max(training_bytes(events, recipes[k], len(events)) for k in small)
        at_once = int(min(available_bytes() / (2 * needed), len(small)))
        at_once = at_once if len(events) >= _FEWEST_EVENTS else 1
        chosen = [jobs[k] for k in small]
        for place, result in executor.run_small(function, chosen, at_once, meanwhile):
            yield small[place], result
    for place, result in executor.run(function, [jobs[k] for k in large]):
        yield large[place], result


def _is_small(events: Dataset, recipe: Recipe) -> bool:
    return (
        events.x.size <= _MOST_VALUES
        and events.fold.max() > 0  # with `split`, there is no other fold to train beside it
        and (is_built_in(type(recipe.estimator)) or type(recipe.estimator) is ProcessNetwork)
        and recipe.estimator._suits_one_thread()
        and (recipe.selector is None or recipe.selector._suits_one_thread())
        and not recipe.given.pretrain
    )
