"""Which samples a list of names in an analysis file stands for."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from mvakit.analysis.config.events import SampleSettings
from mvakit.errors import Error, listing, suggest


def named_samples(given: Iterable[str], samples: Mapping[str, SampleSettings]) -> list[str]:
    """A name is that of a sample or a process; if none has it, a label; and else a pattern."""
    own = {name: {name, keys.process or name} for name, keys in samples.items()}
    chosen: set[str] = set()
    for text in given:
        found = (
            [name for name in samples if text in own[name]]
            or [name for name, keys in samples.items() if keys.label == text]
            or [name for name in samples if any(fnmatchcase(one, text) for one in own[name])]
        )
        if not found:
            known = [*(k.process or n for n, k in samples.items()), *samples]
            known = list(
                dict.fromkeys([*known, *filter(None, (k.label for k in samples.values()))])
            )
            advice = suggest(text, known) if "*" not in text else f"There are {listing(known)}."
            raise Error(f"samples: no sample, process or label is called {text!r}. {advice}")
        chosen.update(found)
    return [name for name in samples if name in chosen]
