"""Read and write event files in chunks. A format's library is imported when it is first used."""

from mvakit.events.friends import FriendKeys, parse_friend
from mvakit.events.layout import parse_layout
from mvakit.events.opening import ReadOptions, open_as_stored, open_events, trees
from mvakit.events.source import Column, Source
from mvakit.events.storage import Damaged, expand
from mvakit.events.summary import describe
from mvakit.events.writer import FORMATS, format_by_ending, format_of, open_writer

__all__ = [
    "FORMATS",
    "Column",
    "Damaged",
    "FriendKeys",
    "ReadOptions",
    "Source",
    "describe",
    "expand",
    "format_by_ending",
    "format_of",
    "open_as_stored",
    "open_events",
    "open_writer",
    "parse_friend",
    "parse_layout",
    "trees",
]
