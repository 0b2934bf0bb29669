import gzip
import os
import re
import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from interop.weight_files import LEAF, STUMP, load_text, max_difference, reference, text_of

from mvakit import Error, limits
from mvakit.apply.loading import load
from mvakit.interop.tmva.reader import from_tmva
from mvakit.model.reading import read_model


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_every_reference_file_gives_the_readers_scores(shared, tmp_path):
    folders = sorted(path.parent.name for path in shared.glob("tmva/*/cases.csv"))
    assert len(folders) > 40
    differences = {}
    for name in folders:
        model, x, expected, cases = reference(shared, name)
        assert model.score_kind == "foreign"
        found = [model.score(x)]
        if name.startswith("made"):
            found.append(model.score(cases.filter(regex="^x|^event").astype(np.float32)))
            model.save(tmp_path / name)
            found.append(read_model(tmp_path / name).score(x))
        differences[name] = max(max_difference(scores, expected) for scores in found)
    limit = {name: 1e-4 if "likelihood" in name else 1e-6 for name in folders}
    assert {name: size for name, size in differences.items() if size > limit[name]} == {}


def test_a_value_on_a_cut_goes_right_and_nan_gives_nan(tmp_path):
    below = np.nextafter(np.float32(0.5), np.float32(0))
    scores = load_text(tmp_path, STUMP).score([[0, below], [0, 0.5], [np.nan, 0.5], [0, np.inf]])
    np.testing.assert_allclose(scores, np.tanh([-1, 2, np.nan, 2]))


@pytest.mark.parametrize(
    ("name", "values", "is_nan"),
    [
        ("made_bdt_grad_norm_decorr", [np.inf] * 6, True),
        ("made_bdt_grad_gauss", [np.nan] * 6, False),
        ("made_bdt_grad_subset_transform", [np.inf, 0, 0, 0, 0, np.inf], False),
        ("made_bdt_regression_bagging", [np.nan] * 6, False),
        ("made_mlp_regression", [np.nan] * 6, True),
        ("made_category", [np.nan, 0, 0, 0, 0, -0.7], True),
    ],
)
def test_nan_comes_where_the_reader_gives_minus_999_or_nan(shared, name, values, is_nan):
    assert np.isnan(reference(shared, name)[0].score([values])).tolist() == [is_nan]


def test_a_category_gives_0_without_a_match_and_nan_for_two(shared, tmp_path):
    text = text_of(shared, "made_category_simple").replace("x5&gt;0.5", "x5&gt;0")
    model = load_text(tmp_path, text)
    assert model.features == ["x0", "x1", "x2", "x3", "x4", "x5"]
    np.testing.assert_equal(model.score([[1] * 5 + [np.nan], [1] * 5 + [0.3]]), [0, np.nan])


def test_a_category_follows_its_variables_and_warns_of_roots_defect(shared, tmp_path):
    model, x, _, _ = reference(shared, "made_category_simple")
    text = text_of(shared, "made_category_simple").replace("x0:x1:x2:x3:x4", "x1:x0:x2:x3:x4")
    with pytest.warns(UserWarning, match="BDT::Low.*defect in ROOT"):
        swapped = load_text(tmp_path, text)
    low = x[x[:, 5] <= 0.5]
    np.testing.assert_array_equal(swapped.score(low[:, [1, 0, 2, 3, 4, 5]]), model.score(low))


def test_cuts_need_an_efficiency_and_nothing_else_takes_one(shared, tmp_path):
    text, x = text_of(shared, "made_cuts"), reference(shared, "made_cuts")[1]
    for efficiency, message in ((None, "--efficiency"), (1.5, "1.5")):
        with pytest.raises(Error, match=message):
            load_text(tmp_path, text, efficiency)
    assert not load_text(tmp_path, text, 0).score(x).any()
    with pytest.raises(Error, match="only to TMVA's Cuts"):
        load_text(tmp_path, STUMP, 0.5)


def test_a_variable_that_is_no_expression_becomes_a_column_name(tmp_path):
    with pytest.warns(UserWarning, match="name of a column"):
        model = load_text(tmp_path, STUMP.replace('"b"', '"jet-&gt;pt()"'))
    assert model.score({"a": [0.0], "jet->pt()": [1.0]}) == pytest.approx(np.tanh(2))


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("made_fisher", "Fisher::", "PDERS::", "PDERS"),
        ("made_bdt_grad", "BDT::", "PDERS::", "PDERS"),
        ("made_fisher", 'name="H"', 'name="Novel"', "Novel"),
        ("made_bdt_grad", ">Grad<", ">Boost2<", "Boost2"),
        ("made_bdt_grad_pca", 'Name="PCA"', 'Name="Warp"', "Warp"),
        ("made_bdt_grad_pca", "Selection>", "Other>", "PCA transformation from before"),
        ("made_svm", ">RBF<", ">MultiGauss<", "MultiGauss"),
        ("made_knn", '"UseLDA" modified="No">False', '"UseLDA">True', "UseLDA"),
        ("made_mlp_tanh", ">sum<", ">sqsum<", "sqsum"),
        ("made_dl_dense", "DenseLayer", "ConvLayer", "ConvLayer"),
        ("made_dl_dense", 'ActivationFunction="3"', 'ActivationFunction="6"', "Function='6'"),
        ("made_likelihood", 'InterpolMethod="2"', 'InterpolMethod="5"', "KDE"),
        ("made_likelihood", 'NSmooth="1"', 'NSmooth="1000000000"', "NSmooth is past the limit"),
        ("made_category", "x5&lt;-1", "y&lt;-1", "'y'"),
        ("made_crossvalidation", 'JobName="job"', 'JobName="../job"', "without folders"),
        ("made_crossvalidation", "", "", "job_M_fold1.weights.xml"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(shared, tmp_path, name, old, new, named):
    with pytest.raises(Error, match=named):
        load_text(tmp_path, text_of(shared, name).replace(old, new))


def test_a_cross_validation_cannot_be_its_own_fold(shared, tmp_path):
    shutil.copy(shared / "tmva/made_crossvalidation/weights.xml.gz", tmp_path / "whole.xml.gz")
    shutil.copy(tmp_path / "whole.xml.gz", tmp_path / "job_M_fold1.weights.xml.gz")
    with pytest.raises(Error, match="inside a CrossValidation"):
        load(tmp_path / "whole.xml.gz")


SPLIT = '<Node pos="l" IVar="0" Cut="0" cType="1" nType="0">'
MALFORMED = {
    "DOCTYPE": STUMP.replace("<Meth", '<!DOCTYPE a [<!ENTITY b "c">]><Meth'),
    "well-formed": STUMP[:-40],
    "IVar": STUMP.replace('IVar="1"', 'IVar="2"'),
    "a left and a right": STUMP.replace('pos="r"', 'pos="l"'),
    "one root": STUMP.replace("</BinaryTree>", LEAF.format("s", 0) + "</BinaryTree>"),
    "finite res": STUMP.replace('res="2"', 'res="inf"'),
    "NCoef": STUMP.replace('pos="s"', 'pos="s" NCoef="1" fC0="1"'),
    "fC0": STUMP.replace('pos="s"', 'pos="s" NCoef="999999999999"'),
    "levels in a tree": STUMP.replace("</Node>", SPLIT * 100_000),
    "levels of nested": STUMP.replace("<Options>", "<a>" * 100_000),
    "tags": STUMP.replace("<Options>", "<a/>" * 4_000_000),
    "bytes in an XML tag": STUMP.replace('"a"', '"' + "a" * (8 << 20) + '"'),
    "densities": STUMP.replace("<Options>", "<PDF/>" * 7000),
    "MethodSetup": "<html></html>",
    "not a model": "a,b\n1,2\n",
}


@pytest.mark.parametrize("message", MALFORMED)
@pytest.mark.slow
def test_a_malformed_file_is_refused(tmp_path, message):
    with pytest.raises(Error, match=f"weights.xml.*{message}"):
        load_text(tmp_path, MALFORMED[message])


@pytest.mark.slow
def test_a_decompression_bomb_is_refused_without_being_held(tmp_path):
    piece = 1 << 24
    members = gzip.compress(b" " * piece) * (limits.MODEL_TEXT_BYTES.most // piece + 1)
    (tmp_path / "bomb.xml.gz").write_bytes(members)
    tracemalloc.start()
    with pytest.raises(Error, match="past the limit"):
        load(tmp_path / "bomb.xml.gz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * piece


def test_a_pipe_whose_size_is_unknown_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.xml")
    with pytest.raises(Error, match="not a plain file"):
        load(tmp_path / "pipe.xml")


def test_a_truncated_gzip_file_is_refused(tmp_path):
    (tmp_path / "short.xml.gz").write_bytes(gzip.compress(STUMP.encode())[:-20])
    with pytest.raises(Error, match="whole gzip"):
        load(tmp_path / "short.xml.gz")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["made_category", "made_dl_dense", "made_likelihood", "made_mlp_regression"]
)
@given(data=st.data())
@pytest.mark.slow
def test_any_corrupted_value_gives_scores_or_a_message(shared, name, data):
    text = text_of(shared, name)
    spots = list(re.finditer(r'(?<==")[^"]*|(?<=>)[^<>]*\d[^<>]*', text))
    spot = data.draw(st.sampled_from(spots))
    value = data.draw(st.sampled_from(["", "-1", "0", "3", "1e30", "nan", "inf", "x"]))
    try:
        model = from_tmva((text[: spot.start()] + value + text[spot.end() :]).encode(), shared)
    except Error:
        return
    assert model.score(np.ones((3, len(model.features)))).shape == (3,)
