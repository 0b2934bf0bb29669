"""Find out which categories the codes in a model of XGBoost or LightGBM stand for.

Both libraries replace a pandas Categorical by its codes 0, 1, 2, ... before they train, and neither
always saves enough to repeat that. Where the file cannot tell, the user must.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array
from mvakit.errors import Error, listing, suggest
from mvakit.interop.options import Category, GivenCategories

Categories = dict[int, list[Category]]  # by column, in the order of their codes


class ColumnEvidence(NamedTuple):
    """What a LightGBM file shows of a column."""

    declared: bool  # whether it was trained as a categorical feature
    top_code: float  # its highest value; -1 if it was constant, infinity if its values are no codes


def label(value: Category) -> str:
    """A category as `Expression.labels` writes it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if not isinstance(value, float | np.floating):
        return str(value)
    if float(value).is_integer():
        return str(int(value))
    # The libraries save a float32 category 0.1 as 0.10000000149011612.
    return str(np.float32(value) if float(np.float32(value)) == value else value)


def by_column(
    given: GivenCategories | None, names: Sequence[str]
) -> dict[int, list[Category] | None]:
    """Check the user's `categories`, and replace the features' names by their columns."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise Error("categories must be a dict from a feature's name to a list of its categories.")
    columns = {name: column for column, name in enumerate(names)}
    for name in given:
        if name not in columns:
            raise Error(f"The model has no feature {name!r}. {suggest(str(name), names)}")
    return {columns[name]: _checked_list(name, values) for name, values in given.items()}


def _checked_list(name: str, values: Sequence[Category] | None) -> list[Category] | None:
    if values is None:
        return None
    ordered = isinstance(values, Iterable) and not isinstance(values, str | set | frozenset)
    items = list(values) if ordered else []
    if not items or len(set(map(label, items))) < len(items):
        raise Error(f"The categories of {name!r} must be a list that holds each of them once.")
    return items


def ask_for_categories(reason: str, example: str) -> Error:
    return Error(
        f"{reason} Say so in Python, with the DataFrame that it was trained on: mvakit.load(path, "
        f"categories={{{example!r}: frame[{example!r}].cat.categories}}), with None in place of "
        "the categories for a column that was no pandas Categorical. Then model.save writes a .mva "
        "file that remembers them."
    )


def place_lists(
    lists: list[list[Category]], columns: list[ColumnEvidence], names: Sequence[str]
) -> Categories:
    """Find the column of each of LightGBM's lists of categories.

    The file has a list for each pandas Categorical, in the order of the columns, but does not name
    the columns. Usually they are those declared categorical. But an ordered Categorical is not
    declared, and a plain integer may be.
    """
    if not lists:
        return {}
    top_codes = np.array([column.top_code for column in columns])
    highest = [len(values) - 1 for values in lists]
    first, last = _placements(top_codes, [-1] * len(lists), highest)
    if not first:
        raise ValueError("its pandas categories do not fit its features")
    if first == last:
        return dict(zip(first, lists, strict=True))
    declared = [j for j, column in enumerate(columns) if column.declared]
    usual = len(declared) == len(lists) and (top_codes[declared] <= highest).all()
    open_lists = [k for k in range(len(lists)) if first[k] != last[k]]
    # Neither of these can go wrong unnoticed: words in a column taken for numbers give an error.
    harmless = all(_equal_to_codes(lists[k]) for k in open_lists) or all(map(_has_words, lists))
    if usual and harmless:
        return dict(zip(declared, lists, strict=True))
    if all(_equal_to_codes(lists[k]) for k in open_lists):
        return {first[k]: lists[k] for k in range(len(lists)) if first[k] == last[k]}
    k = next(k for k in open_lists if not _equal_to_codes(lists[k]))
    reason = (
        f"The LightGBM model does not say whether the pandas categories "
        f"{listing(map(label, lists[k]))} belong to {names[first[k]]!r} or {names[last[k]]!r}."
    )
    raise ask_for_categories(reason, names[declared[k] if usual else first[k]])


def _placements(
    top_codes: Array, lowest: Iterable[float], highest: Iterable[float]
) -> tuple[list[int], list[int]]:
    """The first and the last column that each list can have, given bounds on its top code."""
    bounds, columns = list(zip(lowest, highest, strict=True)), range(len(top_codes))

    def earliest(order: Iterable[int], wanted: Iterable[tuple[float, float]]) -> list[int]:
        remaining = iter(order)
        found = [
            next((j for j in remaining if low <= top_codes[j] <= high), -1) for low, high in wanted
        ]
        return [] if -1 in found else found

    return earliest(columns, bounds), earliest(reversed(columns), reversed(bounds))[::-1]


def _equal_to_codes(values: list[Category]) -> bool:
    return values == list(range(len(values)))


def _has_words(values: list[Category]) -> bool:
    """Whether no category can be mistaken for a number."""
    return all(isinstance(value, str) and not _is_number(value) for value in values)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
