"""From labels, as they are spelled in the files, to classes. Of two, the signal is second."""

import unicodedata
from collections import Counter

from mvakit import limits
from mvakit.analysis.data.learning import Learning
from mvakit.analysis.findings import Findings
from mvakit.errors import Error, listing, suggest

_MEANS_SIGNAL = ("signal", "1", "true")
_SYNONYMS = {"true": "1", "false": "0"}
_STRAY = 3  # a label on no more events than this is probably a typing mistake


def classes_of(
    labels: Counter[str], named_signal: str | None, task: Learning, findings: Findings
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The classes, and the class of each label. Without classes every label is class 0."""
    spellings: dict[str, list[str]] = {}
    for label, _ in labels.most_common():
        spellings.setdefault(label_key(label), []).append(label)
    for variants in spellings.values():
        if len(variants) > 1:
            findings.warn("labels", f"The labels {listing(variants)} were taken as one class.")
    limits.CLASSES.check(len(spellings), "The number of different labels")
    names = {key: spellings[key][0].strip() for key in sorted(spellings, key=_numbers_first)}
    if len(names) < 2:
        if task.needs_classes or named_signal:
            raise Error(
                f"All selected events have the label {listing(names.values())}, but two classes "
                "are needed. Check the labels and the selections: `label` names the class of a "
                "whole sample, and `label_from` a column."
            )
        return (), dict.fromkeys(labels, 0)
    signal = _signal(names, named_signal, task)
    if signal is None:
        order = list(names)
        return tuple(names.values()), {label: order.index(label_key(label)) for label in labels}
    others = [name for key, name in names.items() if key != signal]
    if len(others) > 1:
        findings.note(f"The signal is {names[signal]!r}; {listing(others)} are the background.")
        sizes = {
            key: sum(labels[label] for label in variants) for key, variants in spellings.items()
        }
        if stray := [names[key] for key in names if key != signal and sizes[key] <= _STRAY]:
            findings.warn(
                "labels",
                f"No more than {_STRAY} events have the label {listing(stray)}, and they count as "
                "background. If that is a mistake, correct it or leave them out with a selection.",
            )
    background = others[0] if len(others) == 1 else f"not {names[signal]}"
    return (background, names[signal]), {label: int(label_key(label) == signal) for label in labels}


def _signal(names: dict[str, str], named_signal: str | None, task: Learning) -> str | None:
    if named_signal is not None:
        if label_key(named_signal) not in names:
            advice = suggest(named_signal, names.values())
            raise Error(f"signal: no selected event has the label {named_signal!r}. {advice}")
        return label_key(named_signal)
    if not task.needs_signal(len(names)):
        return None
    obvious = [key for key in names if key in _MEANS_SIGNAL]
    if len(obvious) != 1:
        raise Error(
            f"Which of the labels {listing(names.values())} is the signal? Say so with "
            "signal: LABEL (--signal)."
        )
    return obvious[0]


def signal_labels(named_signal: str | None, task: Learning) -> tuple[str, ...]:
    """The `label_key`s that can mean the signal, before any label is read."""
    named = named_signal or task.signal_among_several
    return (label_key(named),) if named else _MEANS_SIGNAL


def label_key(label: str) -> str:
    """What the spellings of one label have in common."""
    key = "".join(unicodedata.normalize("NFKC", label).split()).casefold()
    return _SYNONYMS.get(key, key.removesuffix(".0") if key.removesuffix(".0").isdigit() else key)


def _numbers_first(key: str) -> tuple[float, str]:
    """Numbers in their own order, then text."""
    return (int(key) if key.removeprefix("-").isdecimal() and len(key) < 20 else float("inf"), key)
