"""The sums of weights after each named cut, in a chunk of a file."""

import numpy as np

from mvakit.analysis.data.columns import SampleExpressions
from mvakit.arrays import Float64
from mvakit.expressions import Table
from mvakit.expressions.marks import unambiguous

# By label, as it is spelled: Σw and Σw², before the named cuts and after each.
CutSums = dict[str, Float64]


def add_cut_sums(sums: CutSums, table: Table, read: SampleExpressions) -> None:
    """A sum is NaN if it includes an event whose weight is missing."""
    inputs, n_own = read.inputs, len(read.selections) - read.n_named_cuts
    texts = [*read.selections, *filter(None, [read.weight, read.label_from])]
    defined, marks = inputs.define(table.uncounted(), texts), unambiguous(inputs.missing)
    passes = [inputs.parse(text).passes(defined) for text in read.selections]
    stages = np.logical_and.accumulate([np.ones(len(table), bool), *passes])[n_own:]
    weight = inputs.parse(read.weight or "1").with_marks(marks).as_feature.numbers(defined)
    labels, index = np.array([read.label or ""]), np.zeros(len(table), np.int64)
    if read.label_from:
        spelled = inputs.parse(read.label_from).with_marks(marks).as_feature.labels(defined)
        labels, index = np.unique(spelled, return_inverse=True)
    powers = np.asarray(weight, np.float64) ** np.array([[1], [2]])
    found = [[np.bincount(index[rows], w[rows], len(labels)) for rows in stages] for w in powers]
    for label, own in zip(labels.tolist(), np.array(found, float).transpose(2, 0, 1), strict=True):
        sums[label] = sums.get(label, 0.0) + own
