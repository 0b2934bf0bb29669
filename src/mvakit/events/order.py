"""Whether a friend without `by` has its rows in the order of the main source."""

import hashlib
import re
from collections.abc import Iterator, Sequence

import numpy as np

from mvakit.errors import Error, listing
from mvakit.events.join import JoinedFriend
from mvakit.events.source import Source
from mvakit.events.storage import Damaged
from mvakit.expressions import Table, parse

_ID_NAME = re.compile(
    r"((sub)?event|evt|run|luminosityblock|lumi_?(block|section))_?(id|n|no|nr|num|number)?"
    r"|(obs|tel)_?id|night",
    re.IGNORECASE,
)
_EXACT_TYPE = re.compile(r"u?int\d+|float64|number")


def lined_up(main: Source, friend: Source) -> Source:
    """The friend, matched to the main source by its ROOT index or by the ids that both have."""
    index = friend.index_key()
    if not all(name in main.schema for text in index for name in parse(text).columns):
        index = []  # ROOT too goes by the entry number then
    if index and friend.n_entries != main.n_entries:
        return JoinedFriend(main, friend, index)
    if key := index or _shared_ids(main, friend):
        return CheckedFriend(main, friend, key)
    for source in main, friend:
        if source.reshuffled:
            raise Error(
                f"ROOT has marked the entries of {source.title} as reshuffled, as after a Snapshot "
                f"on several threads, so the friend {friend.title} may be in another order. "
                "Name columns that identify an event in `by` (--friend-by). If the one was made "
                "from the other, row by row, give `by: []` (--friend-by '')."
            )
    return friend


def _shared_ids(main: Source, friend: Source) -> list[str]:
    shared = [
        name
        for name, column in main.schema.items()
        if (other := friend.column(name))
        and all(_EXACT_TYPE.fullmatch(c.type) for c in (column, other))
    ]
    ids = [name for name in shared if _ID_NAME.fullmatch(name)]
    return ids or [name for name in shared if name.lower() == "id"]  # which may be a particle's


class CheckedFriend(JoinedFriend):
    """A friend that is read in order where its keys agree row by row, and is joined otherwise."""

    def __init__(self, main: Source, friend: Source, by: Sequence[str]) -> None:
        super().__init__(main, friend, by)
        self.schema, self.n_entries = friend.schema, friend.n_entries
        self.layout = f"Its rows are matched by {listing(by)}. {friend.layout}".strip()

    def ranges(self) -> list[tuple[int, int | None]]:
        return self._main.ranges()

    def _tables(self, names: list[str], start: int, stop: int | None) -> Iterator[Table]:
        if not names or not self._is_out_of_order(start, stop):
            yield from self._friend.chunks(names, start, stop)
            return
        try:
            yield from super()._tables(names, start, stop)
        except Damaged:
            raise
        except Error as error:
            raise Error(
                f"The ids in {self.title} are not those of {self._main.title}, row by row, and "
                f"cannot join the two. {error} To pair the rows in order, give `by: []`."
            ) from None

    def _is_out_of_order(self, start: int, stop: int | None) -> bool:
        try:
            n_main, main_digests = self._digests(self._main, start, stop)
            n_friend, friend_digests = self._digests(self._friend, start, stop)
        except Damaged:
            raise
        except Error:  # they are no integers, and so no ids
            return False
        return n_main == n_friend and main_digests != friend_digests  # lengths are checked later

    def _digests(self, source: Source, start: int, stop: int | None) -> tuple[int, list[bytes]]:
        """The number of rows and a digest of each key, which do not depend on the chunks."""
        n_rows, digests = 0, [hashlib.sha256() for _ in self._key.texts]
        for table in source.chunks(self._key.columns, start, stop):
            n_rows += len(table)
            for (values, present), digest in zip(self._key.values(table), digests, strict=True):
                whole = np.zeros(len(table), np.uint64)
                whole[present] = values.astype(np.uint64)
                digest.update(whole.data)
        return n_rows, [digest.digest() for digest in digests]
