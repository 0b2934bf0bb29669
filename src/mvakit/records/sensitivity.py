"""The cuts in bins of energy that give a telescope's best sensitivity."""

from typing import TypedDict

from mvakit.records.common import Numbers


class SensitivityRecord(TypedDict):
    """Each list has an item for each bin of the estimated energy, or None where it has no cuts."""

    edges: Numbers  # in TeV
    livetime: float  # in s
    alpha: float
    threshold: Numbers  # on the score
    theta2_cut: Numbers  # in deg²
    signal: Numbers  # expected events past the cuts, for the signal's own flux
    background: Numbers  # in the on region
    relative: Numbers  # the share of the signal's flux that is just detected
    relative_error: Numbers
    plain_relative: Numbers  # the same from `signal` and `background`, without any correction
    reference: Numbers  # E² dN/dE of the signal at the geometric centre, in TeV/(cm² s)
    flux: Numbers  # `relative` times that


class ResponseRecord(TypedDict):
    """In bins of the true energy. All of it is in `irf.fits`."""

    edges: Numbers  # in TeV
    effective_area: Numbers  # in m², after both cuts
    radius_68: Numbers  # of the point spread in degrees, after the cut on the score
