"""The cut that precedes a fit."""

import numpy as np
import pytest
from scipy.special import ndtr

from mvakit.stats import asimov_significance
from mvakit.stats.cut import PARTS, CutEvents, Merit, choose_cut
from mvakit.stats.inputs import Scored


def chosen(background, weight, signal, steady):
    score = np.r_[background, signal]
    weight = np.r_[weight, np.full(len(signal), 50 / len(signal))]
    row = np.arange(len(score))
    events = CutEvents(Scored(row >= len(background), score, weight), row % PARTS, 0 * row)
    return choose_cut(events, Merit(), 10, steady=steady).cut


@pytest.mark.slow
def test_the_background_past_a_steady_cut_has_not_fallen_low():
    found = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        events = rng.normal(size=1500), rng.lognormal(-0.5, 1, 1500), rng.normal(2.5, 1, 300)
        cuts = [chosen(*events, steady) for steady in (False, True)]
        found.append([cut.background / (1500 * ndtr(-cut.threshold)) for cut in cuts])
    highest, steady = np.mean(found, axis=0)
    assert highest < 0.92
    assert steady == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("shift", [0.3, 1, 2])
@pytest.mark.parametrize("rounded", [False, True])
def test_a_steady_cut_of_many_events_is_nearly_the_best(shift, rounded):
    rng = np.random.default_rng(0)
    background, signal = rng.normal(size=100_000), rng.normal(shift, 1, 20_000)
    if rounded:
        background, signal = background.round(), signal.round()

    def true_merit(steady):
        threshold = chosen(background, np.full(100_000, 0.05), signal, steady).threshold
        threshold -= 0.5 * rounded
        return asimov_significance(50 * ndtr(shift - threshold), 5000 * ndtr(-threshold))

    assert true_merit(steady=True) > 0.98 * true_merit(steady=False)
