"""Maps of a trained method's score, fitted on events that it has not learned from."""

from mvakit.analysis.verdict.decorrelation import decorrelated
from mvakit.analysis.verdict.recalibration import calibrated

__all__ = ["calibrated", "decorrelated"]
