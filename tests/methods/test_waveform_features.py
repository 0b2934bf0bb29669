"""The features that `construct` evolves from waveforms."""

import shutil
from random import Random

import numpy as np
import pytest
from toys import QUICK_BDT

import mvakit
from mvakit.expressions import Table, parse
from mvakit.methods.construction.columns import computing
from mvakit.methods.construction.summaries import (
    SUMMARIES,
    TRANSFORMATIONS,
    Step,
    Summary,
    Waveform,
)
from mvakit.model.formula import Formula
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model

LENGTH = 21


def every_kind_of_summary(x):
    """Each summary after each transformation, and that after a random one."""
    waveform, random = Waveform(range(1, LENGTH + 1), x), Random(0)
    for transformation in TRANSFORMATIONS:
        for summary in SUMMARIES:
            steps = ()
            for kind in (random.choice(TRANSFORMATIONS), transformation, summary):
                steps += (Step(kind, kind.draw(random, waveform.length_after(steps))),)
            if (term := Summary(waveform, steps, 1)).values() is not None:
                yield term


def test_the_search_the_model_and_a_pasted_expression_compute_the_same():
    x = np.random.default_rng(0).normal(size=(200, LENGTH + 1)).astype(np.float32)
    x[np.arange(22), np.arange(22)] = np.nan
    table, used = Table.of({f"x1_{LENGTH}": x[:, 1:]}), set()
    for term in every_kind_of_summary(x):
        saved = computing([term.formula], LENGTH + 1).score(x)[:, 0]
        np.testing.assert_allclose(saved, parse(term.text).numbers(table), 1e-6, err_msg=term.text)
        # The search works in float32, where a near tie may fall the other way.
        assert np.isclose(saved, term.values(), 1e-3, 1e-3)[22:].mean() > 0.9, term.text
        used |= {step.kind for step in term.steps}
    assert used == {*SUMMARIES, *TRANSFORMATIONS}


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["onnx", "hpp"])
def test_every_step_is_exported(ending, tmp_path):
    """An export compares its scores with the model's, also for NaN and infinity."""
    if ending == "hpp" and not shutil.which("g++"):
        pytest.skip("There is no C++ compiler.")
    x = np.random.default_rng(0).random((1, LENGTH + 1), np.float32)
    waveform = Waveform(range(1, LENGTH + 1), x)
    random, formulas = Random(1), []
    for k, summary in enumerate(SUMMARIES * (3 if ending == "onnx" else 1)):
        kinds = TRANSFORMATIONS[k % len(TRANSFORMATIONS)], summary
        steps = tuple(Step(kind, kind.draw(random, 3 if k % 2 else 8)) for kind in kinds)
        if (term := Summary(waveform, steps, 1)).values() is not None:
            formulas.append(term.formula)
    inputs = Inputs(("a", "adc"), shapes={"adc": (LENGTH,)})
    model = Model(inputs, (computing(formulas, LENGTH + 1),), "value")
    mvakit.export(model, tmp_path / f"features.{ending}")
    assert len(formulas) >= len(SUMMARIES) - 1 and (tmp_path / f"features.{ending}").exists()


def test_a_formula_cannot_read_past_its_inputs():
    assert Formula(4, "Sum(x1_3)").score(np.arange(4.0)[None]).tolist() == [[6]]
    with pytest.raises(mvakit.Error, match="an expression of its inputs"):
        Formula(4, "Sum(x1_4)")


def pulses(size, rng):
    """Bumps of any height and place, which are wider in the signal."""
    label = rng.integers(0, 2, size)
    offset = np.arange(40) - rng.uniform(10, 30, (size, 1))
    shape = np.exp(-0.5 * (offset / (2 + 0.4 * label[:, None])) ** 2)
    adc = rng.lognormal(4, 0.7, (size, 1)) * shape + rng.normal(size=shape.shape)
    return {"adc": adc, "label": label}


def analysed(table, method, output=None):
    methods = {"plain": method, "new": method | {"construct": {"generations": 3, "n_features": 2}}}
    keys = {"samples": [{"files": table, "label_from": "label"}], "features": ["adc"], "folds": 2}
    return mvakit.train(keys | {"methods": methods}, output)


@pytest.mark.slow
@pytest.mark.parametrize("method", [QUICK_BDT, {"method": "fisher"}])
def test_the_width_of_a_pulse_is_found_and_reaches_the_model(method, tmp_path):
    table = pulses(1500, np.random.default_rng(0))
    results = analysed(table, method)
    assert results.methods["plain"]["auc"] < 0.8 and results.methods["new"]["auc"] > 0.93
    first = parse(results.methods["new"]["constructed"][0])
    assert first.columns == ("adc",) and np.isfinite(first.numbers(Table.of(table))).all()
    results.models["new"].save(tmp_path / "new.mva")
    model = mvakit.load(tmp_path / "new.mva")
    np.testing.assert_array_equal(model.score(table), results.scores.new)
    mvakit.export(model, tmp_path / "new.onnx")


@pytest.mark.slow
def test_waveforms_of_noise_give_nothing():
    rng = np.random.default_rng(0)
    table = {"adc": rng.normal(size=(1000, 16)), "label": rng.integers(0, 2, 1000)}
    assert analysed(table, QUICK_BDT).methods["new"]["constructed"] == []
