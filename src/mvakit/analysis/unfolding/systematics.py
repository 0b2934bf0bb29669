"""The samples of an unfolding under each systematic."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.unfolding.samples import Samples

_STEP = 0.05  # of a rate: its shift is scaled up from this part, so that 10% gives 10%


def varied_samples(
    run: TrainedAnalysis, samples: Samples, under: Callable[[Dataset], Samples]
) -> Iterator[tuple[str, list[Samples], float]]:
    """As `method.Varied`. `under` gives the samples for a variation of the run's events."""
    simulated, subtracted = run.events.samples, run.unlabelled.samples if run.unlabelled else ()
    for name, systematic in run.systematics.items():
        if systematic.rate is None:
            yield name, [under(run.variations[name + side]) for side in systematic.sides], 1.0
            continue
        named = systematic.samples or [sample for sample in simulated if sample not in subtracted]
        down, up = systematic.factors
        factor = 1 + _STEP * max(up - 1, 1 - down, key=abs)
        of_signal = [k for k, own in enumerate(simulated) if own in named and own not in subtracted]
        of_background = [k for k, own in enumerate(subtracted) if own in named]
        scaled = replace(
            samples,
            simulated=samples.simulated.scaled(of_signal, factor),
            fakes=samples.fakes.scaled(of_signal, factor),
            misses=samples.misses.scaled(of_signal, factor),
            background=samples.background.scaled(of_background, factor),
        )
        yield name, [scaled], 1 / _STEP
