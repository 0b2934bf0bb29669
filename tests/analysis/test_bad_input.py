import numpy as np
import pytest
from toys import analyse, gaussians

import mvakit
from mvakit.analysis.config.analysis_file import as_yaml, read_keys
from mvakit.analysis.training import models
from mvakit.runtime import memory

TABLE = gaussians(200).assign(w=1.0, id=np.arange(200), kind=np.resize(["g", "h"], 200))


@pytest.fixture(autouse=True)
def no_training(monkeypatch):
    monkeypatch.setattr(models, "fit_fold", lambda *_: pytest.fail("The long work began."))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fodls": 3}, r"fodls: There is no such key. Did you mean 'folds'"),
        ({"sample": {"wieght": "w"}}, r"samples\[0\].wieght.*'weight'"),
        ({"methods": {"bdt": {"max_dept": 3}}}, r"methods.bdt.*'max_dept'.*'max_depth'"),
        ({"methods": {"bdt": {"max_depth": -3}}}, r"methods.bdt.*max_depth.*-3"),
        ({"methods": {"bdt": {"tune": {"trails": 3}}}}, r"methods.bdt.tune.trails.*'trials'"),
        ({"methods": {"bdt": {"tune": {"space": {"max_depth": 3}}}}}, r"list of choices"),
        ({"methods": {"btd": {}}}, r"'btd'.*'bdt'"),
        ({"methods": {"../x": {"method": "bdt"}}}, r"name is also that of a file"),
        ({"methods": {"linear": {}}}, r"linear does not do classification"),
        ({"methods": {"fisher": {}, "blend": {}}}, r"two or more"),
        ({"methods": {"fisher": {"transform": ["pcaa"]}}}, r"'pcaa'.*'pca'"),
        ({"folds": 1}, r"folds: .* 2, but it is 1"),
        ({"folds": "five"}, r"folds: .*'five'"),
        ({"split": [0.5, 0.2, 0.2]}, r"sum to 1"),
        ({"features": ["A"]}, r"'A'.*'a'"),
        ({"features": ["a +"]}, r"'a \+'"),
        ({"features": ["a", "a"]}, r"twice"),
        ({"features": ["kind"]}, r"'kind'.*number is needed.*'g'"),
        ({"exclude": ["*"]}, r"No numeric column"),
        ({"sample": {"selection": "a > 99"}}, r"'a > 99' passes none of its 200"),
        ({"sample": {"selection": "label == 1"}}, r"two classes"),
        ({"sample": {"weight": "log(c)"}}, r"weight 'log\(c\)' is nan at entry"),
        ({"sample": {"weight": "label ? -w : w"}}, r"class '1' sum to -"),
        ({"sample": {"label_from": "kind"}}, r"Which of the labels 'g', 'h' is the signal"),
        ({"sample": {"label_from": "id < 2"}}, r"'true' has 2 event\(s\), too few for 3"),
        ({"sample": {"label_from": "a"}}, r"too few|classes"),
        ({"sample": {"cross_section": 2}}, r"luminosity"),
        ({"sample": {"weight": "1e200"}}, r"largest weight is 1e\+200"),
        ({"signal": "higgs"}, r"no selected event has the label 'higgs'"),
        ({"event_id": "a"}, r"integer"),
        ({"event_id": "3 * id"}, r"modulo 3 takes too few values"),
        ({"event_id": "2 * id + label", "folds": 2}, r"all of the class '0' in fold 0"),
        ({"task": "regression"}, r"target"),
        ({"weight": "w"}, r"weight: There is no such key here. It belongs in each sample"),
        ({"sample": {"features": ["a"]}}, r"It belongs at the top level"),
        ({"sample": {"total": 0}}, r"samples\[0\].total: .*greater than 0"),
        ({"sample": {"total": {"s": 3}}}, r"total: no selected event has the label 's'"),
        ({"cut": 0.5}, r"cut: It takes keys \('merit'"),
        ({"split": {"train": 0.5, "test": 0.5}}, r"validation \(0.2\).*Give all three"),
        ({"split": [0.99, 0.006, 0.004]}, r"test events|no events to test"),
        ({"methods": {"fisher": {"decorrelate": True}}}, r"'true' is the same in every event"),
        ({"methods": {"fisher": {"decorrelate": "log(c)"}}}, r"needs 20 effective background"),
        (
            {"sample": {"label_from": "id == 7 ? -999 : label"}, "missing": -999},
            r"label.*missing at entry 7",
        ),
        ({"sample": {"weight": "id == 7 ? -999 : w"}, "missing": -999}, r"-999.0 at entry 7"),
        ({"studies": {"boundary": ["a", "z"]}}, r"studies.*'z'"),
    ],
)
@pytest.mark.slow
def test_a_mistake_is_named_before_training_and_leaves_nothing(keys, message, tmp_path):
    with pytest.raises(mvakit.Error, match=message):
        analyse(TABLE, tmp_path / "run", **keys)
    assert not list(tmp_path.iterdir())


def test_a_training_that_cannot_fit_says_so_first(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 1000)
    with pytest.raises(mvakit.Error, match=r"GB of memory.*fewer features"):
        analyse(TABLE)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(28))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds keys"),
        ("a,b\n1,2\n", "--label"),
        ("samples:\n\t- files: a", "Line 2 is not valid YAML"),
        ("selection: !nMuon\n", "quotes"),
        ("files: *.root\n", "quotes"),
        ("features: [a, Jet_pt[0]]\n", "quotes"),
        ("folds: 3\nfolds: 4\n", "'folds' on line 2 is there twice"),
        ("samples: [{files: absent.root, label: s}]", "absent.root"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a [*a]", "contains itself"),
        (BOMB, "with aliases expanded"),
        ("a: " + "[" * 100_000, "nesting"),
        ("a: " + "[" * 40 + "]" * 40, "30 levels of nesting"),
        ("#" * (5 << 20), "bytes in an analysis file"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_analysis_file_is_refused_with_its_cause(text, message, tmp_path):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(mvakit.Error, match=message):
        mvakit.train(tmp_path / "a.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_mean_what_was_typed(encoding, tmp_path):
    text = "rate: 1e-3\r\nlabels: [on, no, 010, 2018-01-01, 1:30, μ, '1e3']\r\nflag: True\r\n"
    (tmp_path / "a.yaml").write_bytes(text.encode(encoding))
    keys = read_keys(tmp_path / "a.yaml")
    assert keys == {
        "rate": 0.001,
        "labels": ["on", "no", "010", "2018-01-01", "1:30", "μ", "1e3"],
        "flag": True,
    }
    (tmp_path / "b.yaml").write_text(as_yaml(keys), encoding="utf-8")
    assert read_keys(tmp_path / "b.yaml") == keys
