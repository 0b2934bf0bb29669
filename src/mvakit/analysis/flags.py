"""The analysis that the flags of `mvakit train FILE` stand for."""

from typing import Any


def from_flags(
    file: Any,
    *,
    label: str | None = None,
    weight: str | None = None,
    selection: str | None = None,
    **top_level: Any,
) -> dict[str, Any]:
    """
    >>> from_flags("a.csv", label="kind", folds=None, exclude=["id*"])
    {'samples': [{'files': 'a.csv', 'label_from': 'kind'}], 'exclude': ['id*']}
    """
    sample = {"files": file, "label_from": label, "weight": weight, "selection": selection}
    return {"samples": [_given(sample)], **_given(top_level)}


def _given(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value not in (None, [], ())}
