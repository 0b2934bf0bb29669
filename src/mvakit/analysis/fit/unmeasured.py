"""Systematics with `exploit: false`, by whose measurement a result must not gain.

A fit without such a systematic would move by δ if it were at 1σ, and δ² would be added to its
variance. The fit keeps the systematic, so that it can describe the data. What it gains by measuring
it is taken back by a second one, which changes the histograms just as μ does. No data can measure
that, and it is an ordinary modifier in a workspace or a datacard. The rule is ours.
"""

from collections.abc import Collection

import numpy as np

from mvakit.analysis.fit import variations
from mvakit.analysis.fit.channels import present_samples, summed
from mvakit.analysis.fit.precision import expected_fit
from mvakit.records.fit import Channel
from mvakit.records.precision import UNMEASURED


def without(channels: dict[str, Channel], systematics: Collection[str]) -> dict[str, Channel]:
    """Copies that lack these."""
    copies = {name: channel.copy() for name, channel in channels.items()}
    for channel in copies.values():
        channel["samples"] = {name: sample.copy() for name, sample in channel["samples"].items()}
        for sample in channel["samples"].values():
            rates, shapes = sample["rates"].items(), sample["variations"].items()
            sample["rates"] = {name: up for name, up in rates if name not in systematics}
            sample["variations"] = {n: sides for n, sides in shapes if n not in systematics}
    return copies


def add_unmeasured(channels: dict[str, Channel], systematics: Collection[str]) -> None:
    full, plain = expected_fit(channels), expected_fit(without(channels, systematics))
    if not (full and plain):
        return
    # Of the background and of the signal.
    shifts = {
        name: full.slopes_by_class[full.model.names.index(name)] @ plain.coefficients
        for name in systematics
        if name in full.model.names
    }
    added = sum(shift.sum() ** 2 for shift in shifts.values())
    gained = plain.error**2 + added - full.error**2
    if not gained > 1e-4 * full.error**2:
        return
    for name, shift in shifts.items():
        for channel in channels.values():
            _mimic_signal(channel, name + UNMEASURED, *shift * (gained / added) ** 0.5)


def _mimic_signal(channel: Channel, name: str, of_background: float, of_signal: float) -> None:
    ratio = summed(channel, True)["yields"] / summed(channel, False)["yields"]
    for sample in present_samples(channel).values():
        if sample["signal"] and of_signal:
            sample["rates"][name] = float(np.exp(of_signal))
        elif not sample["signal"] and of_background:
            nominal, variances = sample["yields"], sample["variances"]
            more = variations.usable(nominal, nominal * (1 + abs(of_background) * ratio))
            up, down = (more, variations.mirrored(nominal, more))[:: 1 if of_background > 0 else -1]
            sample["variations"][name] = {
                "up": {"yields": up, "variances": variances},
                "down": {"yields": down, "variances": variances},
            }
