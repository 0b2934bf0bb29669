"""From an unfolded spectrum to a flux, with upper limits."""

import numpy as np
from scipy.special import ndtri

from mvakit.analysis.unfolding.binning import TrueBins
from mvakit.analysis.unfolding.exposure import Observation
from mvakit.analysis.unfolding.samples import Samples
from mvakit.arrays import Float64
from mvakit.records.method import MethodRecord

_DETECTED = 2.0  # errors: a flux below that gets an upper limit
_CONFIDENCE = 0.95


def reference_area(observation: Observation, samples: Samples, bins: TrueBins) -> float:
    """The thrown area, or the largest effective one. The spectrum counts what crosses it."""
    if observation.productions:
        return max(one.extent for one in observation.productions)
    assert samples.prior
    observed = np.histogram(samples.simulated.true, bins.edges, weights=samples.simulated.weight)
    return float(np.max(observed[0] / samples.prior.between(bins.edges)))


def flux_record(
    record: MethodRecord, observation: Observation, area: float, observed: Float64
) -> MethodRecord:
    """`observed` is the effective number of recorded events from each bin."""
    per_event = 1 / (area * observation.livetime * np.diff(record["edges"]))
    flux, covariance = (
        record["spectrum"] * per_event,
        record["covariance"] * np.outer(per_event, per_event),
    )
    errors = np.sqrt(covariance.diagonal())
    limits = upper_limit(flux, errors, flux / np.maximum(observed, 1e-300))
    return {
        "flux": flux,
        "flux_covariance": covariance,
        "flux_upper_limits": np.where(flux < _DETECTED * errors, limits, np.nan),
        "flux_unit": observation.flux_unit,
        "energy_unit": observation.unit,
        "livetime": observation.livetime,
        "area": area,
        "effective_area": area * record["acceptance"],
    }


def upper_limit(value: Float64, error: Float64, one_event: Float64) -> Float64:
    """The mean μ that lies z errors above `value`, where the variance grows by `one_event` × μ.

    A larger flux would bring more events, and so a larger error. No events give a limit of 3.5.
    """
    z = ndtri(_CONFIDENCE)
    half = z**2 * one_event / 2
    return value + half + np.sqrt(half**2 + (z * error) ** 2)
