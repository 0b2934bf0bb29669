"""The reference weight files with the Reader's scores, and a small file to corrupt."""

import gzip

import numpy as np
import pandas as pd

from mvakit.apply.loading import load

LEAF = '<Node pos="{}" IVar="-1" Cut="0" cType="1" res="{}" nType="-99"/>'
STUMP = f"""<?xml version="1.0"?>
<MethodSetup Method="BDT::stump">
<Options><Option name="BoostType">Grad</Option></Options>
<Variables><Variable Expression="a"/><Variable Expression="b"/></Variables>
<Weights AnalysisType="1"><BinaryTree boostWeight="1">
<Node pos="s" IVar="1" Cut="0.5" cType="1" res="0" nType="0">
{LEAF.format("l", -1)}{LEAF.format("r", 2)}</Node>
</BinaryTree></Weights></MethodSetup>"""


def reference(shared, name):
    """The model, its inputs, the Reader's scores and the whole table of cases."""
    folder = shared / "tmva" / name
    is_cuts = name in ("made_cuts", "reference_cuts")
    model = load(folder / "weights.xml.gz", efficiency=0.7 if is_cuts else None)
    cases = pd.read_csv(folder / "cases.csv")
    x = cases.filter(regex=r"^[vs]\d").to_numpy(np.float32)[:, : len(model.features)]
    return model, x, cases.filter(regex="^tmva").to_numpy().squeeze(), cases


def text_of(shared, name):
    return gzip.decompress((shared / "tmva" / name / "weights.xml.gz").read_bytes()).decode()


def load_text(folder, text, efficiency=None):
    (folder / "weights.xml").write_text(text)
    return load(folder / "weights.xml", efficiency=efficiency)


def max_difference(found, expected):
    """The largest difference, relative above 1. Both must have NaN in the same places."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.shape == expected.shape
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    differs = (found != expected) & ~np.isnan(expected)
    found, expected = found[differs], expected[differs]
    return np.max(abs(found - expected) / np.maximum(abs(expected), 1), initial=0)
