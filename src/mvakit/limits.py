"""Sizes past which input is refused. Each lies well above real use, and is in the manual."""

from typing import NamedTuple

from mvakit.errors import Error


class Limit(NamedTuple):
    most: int
    of: str

    def check(self, size: int, what: str) -> None:
        if size > self.most:
            raise Error(f"{what} is past the limit of {self.most:,} {self.of}.")


EXPRESSION_LENGTH = Limit(20_000, "characters in an expression")
EXPRESSION_DEPTH = Limit(100, "levels of nesting in an expression")
LIST_COPIES = Limit(256, "lists joined into one by Concatenate")
LIST_DEPTH = Limit(8, "levels of nested lists")
ANALYSIS_BYTES = Limit(4 << 20, "bytes in an analysis file")
ANALYSIS_DEPTH = Limit(30, "levels of nesting in an analysis file")
ANALYSIS_VALUES = Limit(200_000, "values in an analysis file, with aliases expanded")
CLASSES = Limit(200, "classes")
CATEGORIES = Limit(255, "values of a categorical feature")
FEATURES = Limit(100_000, "input values an event")
DEFINITIONS = Limit(2_000, "named columns")
SYSTEMATICS = Limit(1_000, "systematics")
NAMED_CUTS = Limit(200, "named cuts")
COUNTED_EVENTS = Limit(100_000_000, "events that the rows of a file stand for")
POINTS = Limit(500, "points of the parameters")
UNFOLDED_BINS = Limit(100, "bins of an unfolding")
NMF_COMPONENTS = Limit(64, "components in nmf")
FOLDS = Limit(100, "folds")
TEXT_LINE_BYTES = Limit(16 << 20, "bytes in a line of a text table")
STREAM_BATCH_BYTES = Limit(1 << 30, "bytes in a batch of an Arrow stream")
MODEL_BYTES = Limit(2 << 30, "bytes of arrays in a model, unpacked")
MODEL_TEXT_BYTES = Limit(512 << 20, "bytes in another tool's model file, unpacked")
MODEL_HEADER_BYTES = Limit(32 << 20, "bytes in the description of a model")
MODEL_DEPTH = Limit(30, "levels of nested parts in a model")
MODEL_PARTS = Limit(100_000, "parts and arrays in a model")
TREE_DEPTH = Limit(500, "levels in a tree")
GENERATED_FEATURES = Limit(300, "features and conditions of a generator")
DRAWN_VALUES = Limit(2_000_000_000, "values that are drawn in one call")
NETWORK_VALUES = Limit(50_000_000, "values that a network computes for an event")
LOOP_SECONDS = Limit(60, "seconds for the loops of an imported network on one batch")
NETWORK_WEIGHTS = Limit(100_000_000, "weights in a network")
