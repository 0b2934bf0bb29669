"""What `mvakit inspect` shows: tables about an event file or a model."""

import gzip
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from mvakit.apply.loading import load
from mvakit.apply.model_facts import feature_facts, model_facts
from mvakit.errors import Error, listing
from mvakit.events import Source, describe, expand, open_events, storage, trees

Block = tuple[str, Sequence[str], Sequence[Sequence[str]]]  # a title, a header and rows

_MODEL_ENDINGS = re.compile(r"\.(mva|xml|json|ubj)(\.(gz|bz2|xz))?$", re.IGNORECASE)
_MODEL_START = re.compile(rb'(\xef\xbb\xbf)?\s*(<\?xml|<MethodSetup|\{\s*"|tree\s+version=)')
_MOST_TREES = 8


def describe_file(file: str, reading: dict[str, Any], efficiency: float | None) -> Iterator[Block]:
    for path in expand(file):
        if not _is_model(path) and efficiency is None:
            yield from _event_blocks(path, reading)
            continue
        if reading:
            raise Error(f"{path} is a model, which has no use for {listing(reading)}.")
        model = load(path, efficiency=efficiency)
        yield f"{path}: a model", ["", ""], model_facts(model)
        yield f"{len(model.features):,} features", ["feature", "in training"], feature_facts(model)


def _is_model(path: str) -> bool:
    if _MODEL_ENDINGS.search(path):
        return True
    if not os.access(path, os.R_OK):
        return False
    unpacking = gzip.open if path.lower().endswith(".gz") else open
    with storage.reading(path), unpacking(path, "rb") as file:
        return bool(_MODEL_START.match(file.read(200)))


def _event_blocks(path: str, reading: dict[str, Any]) -> Iterator[Block]:
    found = [] if "tree" in reading else trees(path)
    if len(found) <= 1 or reading:
        yield _columns(path, open_events(path, **reading))
    elif len(found) <= _MOST_TREES:
        yield from (_columns(f"{path}, tree {name}", open_events(path, name)) for name in found)
    else:
        title = f"{path}: {len(found):,} trees. Choose one with --tree to see its columns."
        yield title, ["tree"], [[name] for name in found]


def _columns(name: str, source: Source) -> Block:
    facts = describe(source)
    entries, scanned = facts["entries"], facts["scanned"]
    count = f"at least {scanned:,}" if entries is None else f"{entries:,}"
    title = f"{name}: {count} events, {len(facts['columns']):,} columns. {facts['layout']}".strip()
    if entries != scanned and scanned:
        title += f" Ranges and missing values are those of the first {scanned:,}."
    return (
        title,
        ["column", "type", "min", "max", "missing", "text"],
        [*map(_row, facts["columns"])],
    )


def _row(column: dict[str, Any]) -> list[str]:
    ends = [_number(column[end]) for end in ("min", "max")]
    missing = f"{column['missing']:,}" if column["missing"] else ""
    texts = ", ".join(text[:40] for text in column["texts"])
    return [column["name"], column["type"], *ends, missing, texts]


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(int(value))
