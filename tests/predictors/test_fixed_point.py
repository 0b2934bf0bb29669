from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from integer_models import as_model, code_by_hand, network_by_hand, random_integer_model

import mvakit
from mvakit.predictors.fixed_point import IntegerLayer, IntegerNetwork

SEEDS = st.integers(0, 2**32)


def events(rng, n_events=70):
    x = rng.normal(size=(n_events, 5)).astype(np.float32)
    odd = rng.choice([np.nan, np.inf, -np.inf, 1e30, -1e30], x.shape)
    return np.where(rng.random(x.shape) < 0.1, odd, x).astype(np.float32)


@given(SEEDS)
def test_the_kernels_give_the_integers_of_plain_python(seed):
    rng = np.random.default_rng(seed)
    ports, network, _ = random_integer_model(rng, "network").steps
    keys = "offset", "step", "lowest", "highest", "missing"
    rows = zip(ports.offsets, ports.steps, ports.lowest, ports.highest, ports.missing, strict=True)
    records = [dict(zip(keys, row, strict=True)) for row in rows]
    x = events(rng)
    codes = [list(map(code_by_hand, event[ports.columns].tolist(), records)) for event in x]
    assert ports.score(x).tolist() == codes
    assert network.score(ports.score(x)).tolist() == [network_by_hand(network, c) for c in codes]


@given(SEEDS)
def test_shifted_events_score_within_the_bounds(seed):
    rng = np.random.default_rng(seed)
    model, x = as_model(random_integer_model(rng, "network")), events(rng)
    low, high = model.score_bounds(x, 0.1)
    shifted = model.score(x + rng.uniform(-0.099, 0.099, x.shape))
    assert (low <= shifted).all() and (shifted <= high).all()
    tight = model.score_bounds(np.nan_to_num(x, nan=0, posinf=9, neginf=-9), 0)
    np.testing.assert_allclose(*tight, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "needed"),
    [
        ({"taps": [[1, 3]]}, "taps on earlier values"),
        ({"taps": [[-1, 2]]}, "taps on earlier values"),
        ({"weights": [[2**23], [2**23]]}, "fit into 32 bits"),
        ({"shifts": [31]}, "shifts from 0 to 30"),
        ({"biases": [0, 0]}, "for each unit"),
    ],
)
def test_a_network_that_would_be_unsafe_is_refused(change, needed):
    layer = IntegerLayer([[1, 2]], [[3], [-5]], [1], [1], None)
    assert IntegerNetwork.of([8, 8], [layer]).score(np.array([[300, 2]])).item() == 378
    with pytest.raises(mvakit.Error, match=needed):
        IntegerNetwork.of([8, 8], [layer._replace(**change)])


def test_ports_that_read_no_column_are_refused():
    ports = random_integer_model(np.random.default_rng(0), "network").steps[0]
    with pytest.raises(mvakit.Error, match="existing columns"):
        replace(ports, n_features=4)
