"""An unfolded spectrum, and its checks."""

from typing import TypedDict

from mvakit.records.common import Numbers


class Refolded(TypedDict):
    """The data, and the simulation reweighted to the result, in bins of the estimate."""

    edges: Numbers  # the end bins include what lies beyond them
    observed: Numbers
    observed_variances: Numbers
    signal: Numbers
    signal_variances: Numbers
    background: Numbers
    background_variances: Numbers


class Closure(TypedDict):
    """What the method makes of the expected data of another spectrum, of the same size."""

    true: Numbers
    unfolded: Numbers
    errors: Numbers
    largest_pull: float


class UnfoldingMetrics(TypedDict, total=False):
    edges: Numbers
    spectrum: Numbers  # counts in the bins of `edges`
    covariance: Numbers  # from all the following together
    data_errors: Numbers  # the parts of the errors, which add in quadrature
    simulation_errors: Numbers
    background_errors: Numbers
    regularisation_errors: Numbers  # zero where the result follows the data
    mismatch_errors: Numbers  # zero unless no spectrum describes the data
    systematic_errors: Numbers
    systematics: dict[str, Numbers]  # how far each moves `spectrum` at +1σ
    fakes: float  # the subtracted events that have no true value
    simulated_spectrum: Numbers  # scaled to the total of `spectrum`
    acceptance: Numbers  # only where lost events are corrected for
    resolved: Numbers  # the share of a change in each true bin that the result follows
    regressor: str
    logarithmic: bool  # whether the regressor learned the target's logarithm
    strength: float  # of tikhonov's penalty
    iterations: int  # of ibu and dsea
    regularisation_given: bool  # by the user, and not by the rule
    chi2: float  # of the refolded result against the data
    degrees_of_freedom: float
    pvalue: float | None  # None where the bins leave no freedom
    response: Numbers  # bins of the estimate by true bins, both those of `edges`
    refolded: Refolded
    closure: Closure
    # With `livetime`. The spectrum then counts the particles that have crossed `area` in that time.
    flux: Numbers  # the mean dN/dE in each bin
    flux_covariance: Numbers
    flux_upper_limits: Numbers  # at 95%; None where the flux exceeds two errors
    flux_unit: str
    energy_unit: str | None
    livetime: float  # in s
    area: float  # in cm², and for a diffuse flux times sr
    effective_area: Numbers  # the same, for the spectrum that was found
