"""Which samples a list of names in an analysis file stands for."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

from mvakit.analysis.config.events import EstimatePart, SampleSettings
from mvakit.errors import Error, listing, suggest


def named_samples(given: Iterable[str], samples: Mapping[str, SampleSettings]) -> list[str]:
    """A name is that of a sample or a process; if none has it, a label; and else a pattern."""
    own = {name: {listed_name(name, keys), keys.process or name} for name, keys in samples.items()}
    chosen: set[str] = set()
    for text in given:
        found = (
            [name for name in samples if text in own[name]]
            or [name for name, keys in samples.items() if keys.label == text]
            or [name for name in samples if any(fnmatchcase(one, text) for one in own[name])]
        )
        if not found:
            known = [one for names in own.values() for one in sorted(names)]
            known = list(
                dict.fromkeys([*known, *filter(None, (k.label for k in samples.values()))])
            )
            advice = suggest(text, known) if "*" not in text else f"There are {listing(known)}."
            raise Error(f"samples: no sample, process or label is called {text!r}. {advice}")
        chosen.update(found)
    return [name for name in samples if name in chosen]


def listed_name(name: str, keys: SampleSettings) -> str:
    """The parts of a background from data go by its name."""
    return keys.estimate if isinstance(keys, EstimatePart) else name


def is_touched(name: str, keys: SampleSettings, by: Collection[str] | None) -> bool:
    """Whether a systematic of these samples, or of all simulated ones, changes this one.

    What it does to a simulated sample, it also does where that is subtracted from data.
    """
    if not isinstance(keys, EstimatePart):
        return by is None or name in by
    return keys.subtracts is not None if by is None else keys.estimate in by or keys.subtracts in by
