"""Old weight files, and the formula that picks a CrossValidation's fold."""

import re
import shutil
from xml.sax.saxutils import escape

import numpy as np
import pytest
from interop.weight_files import STUMP, load_text, max_difference, reference, text_of

from mvakit import Error
from mvakit.apply.loading import load

IDS = [0, 1, 2, 47, 50, 99, 100, 101, 149, 1279, 1502, 4999, 16777215]
# The value of TFormula in ROOT 6.38 for each of these ids, with three folds.
FOLDS = {
    "int([event])%100%int([NumFolds])": "0122200111200",
    "int([event])%100/50": "0000110001010",
    "int([event])/10%int([numFolds])": "0001201121011",
    "int([event])%2*2": "0202020222022",
    "int([event])/2*2%3": "0021221110202",
    "int([event])%3/2*2": "0022200220200",
    "int([event]/[NumFolds]*2)%3": "0011000100220",
    "int(int([event])/[NumFolds]*2)%3": "0011000100220",
    "int(fabs([event]))%int([NumFolds])": "0122201221210",
    "TMath::Abs(int([event])-1500)/7%3": "1110022111011",
    "UInt_t([event])%3": "0122201221210",
    "int([event])>>1&1": "0011110001111",
    "int([event])&2==2": "0101010111011",
    "int([event]+2^3^2)%3": "2011120110102",
    "int([event]*(1/2)+1)%3": "1111111111111",
    "fmod([event],[NumFolds])": "0122201221210",
    "TMath::Nint([event])/4%3": "0002001111010",
    "[event]>1500?2:int([event])%2": "0101010111222",
}


def with_split(shared, folder, formula):
    shutil.copytree(shared / "tmva/made_crossvalidation", folder, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    text = text_of(shared, "made_crossvalidation")
    return load_text(folder, text.replace("int([event])%int([NumFolds])", escape(formula)))


@pytest.mark.parametrize("formula", FOLDS)
@pytest.mark.slow
def test_a_split_expression_picks_the_fold_that_tformula_does(shared, tmp_path, formula):
    model = with_split(shared, folder := tmp_path / "weights", formula)
    x = reference(shared, "made_crossvalidation")[1][: len(IDS), :6]
    by_fold = [load(path).score(x) for path in sorted(folder.glob("job_M_fold*"))]
    expected = np.choose(list(map(int, FOLDS[formula])), by_fold)
    np.testing.assert_array_equal(model.score(np.c_[x, IDS]), expected)


@pytest.mark.parametrize(("formula", "named"), [("int([event])%", "SplitExpr"), ("[run]", "'run'")])
def test_a_split_expression_that_cannot_be_read_is_refused(shared, tmp_path, formula, named):
    with pytest.raises(Error, match=named):
        with_split(shared, tmp_path / "weights", formula)


def as_in_tmva_4_1_0(text):
    """Normalize had no selection, and an empty list of targets in a classification."""
    text = re.sub("(?s)<Selection>.*?</Selection>", "", text)
    text = text.replace("<Ranges>", "<Variables>").replace("</Ranges>", "</Variables><Targets/>")
    text = text.replace("<Range Index", "<Variable VarIndex")
    return text.replace('UseOffsetOrNot="UseOffset"', 'NVariables="6" NTargets="0"')


def test_normalize_of_tmva_4_1_0_gives_the_readers_scores(shared, tmp_path):
    _, x, expected, _ = reference(shared, "made_mlp_tanh")
    text = as_in_tmva_4_1_0(text_of(shared, "made_mlp_tanh"))
    assert "<Targets/>" in text
    assert max_difference(load_text(tmp_path, text).score(x), expected) < 1e-6


def test_a_method_with_other_nodes_is_refused_by_its_name(tmp_path):
    text = STUMP.replace("BDT::", "PDERS::").replace("IVar=", "selector=")
    with pytest.raises(Error, match="'PDERS' is not supported"):
        load_text(tmp_path, text)


def test_a_bdt_of_tmva_3_is_refused_by_its_version(tmp_path):
    info = '<GeneralInfo><Info name="TMVA Release" value="3.8.14 [198670]"/></GeneralInfo>'
    text = STUMP.replace("<Options>", info + "<Options>").replace("nType=", "type=")
    with pytest.raises(Error, match=r"from TMVA 3\.8\.14"):
        load_text(tmp_path, text)
