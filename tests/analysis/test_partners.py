from types import SimpleNamespace

import numpy as np
import pytest

from mvakit.analysis.fit.noise import partners


class Events(SimpleNamespace):
    def __len__(self):
        return len(self.entry)

    def take(self, rows):
        return Events(**{name: values[rows] for name, values in vars(self).items()})


@pytest.mark.parametrize("from_other_files", [False, True])
def test_a_varied_event_finds_the_nominal_one_of_its_sample_and_id(from_other_files):
    rng, sample = np.random.default_rng(0), np.repeat(np.arange(3, dtype=np.int32), 200)
    ids = np.concatenate([rng.permutation(200) for _ in range(3)])  # which the samples share
    events = Events(sample=sample, file=sample, entry=np.tile(np.arange(200), 3), event_id=ids)
    nominal, varied = (events.take(rng.random(600) < 0.8) for _ in range(2))
    if from_other_files:  # the same entry then holds another event
        varied.event_id = (varied.event_id + 7) % 200
    row_of = {
        key: row for row, key in enumerate(zip(nominal.sample, nominal.event_id, strict=True))
    }
    expected = [row_of.get(key, -1) for key in zip(varied.sample, varied.event_id, strict=True)]
    assert partners(nominal, varied).tolist() == expected
