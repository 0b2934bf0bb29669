"""From a workspace to the results of its fit."""

from functools import cached_property

import numpy as np

from mvakit.analysis.fit.goodness import goodness
from mvakit.analysis.fit.likelihood import Likelihood, Point
from mvakit.analysis.fit.limits import BANDS, Limits
from mvakit.analysis.fit.measurement import covariance_at, interval, measure
from mvakit.analysis.fit.minimising import FitFailed, Profile, inverted
from mvakit.analysis.fit.model import MU, Model
from mvakit.analysis.fit.precision import expected_error
from mvakit.analysis.fit.workspace import Workspace
from mvakit.arrays import Float64
from mvakit.errors import listing
from mvakit.records.fit import FitResults, Interval, is_bad

_UNDETERMINED = 1e7  # times the variance that a parameter would have if all others were known


class Fit:
    """The fits to one workspace, each made when it is first needed.

    The observations of the `blind` channels are not read. Expected results are anchored in the
    `control` channels. NumPy's warnings should be off, as bins may be empty.
    """

    def __init__(
        self,
        spec: Workspace,
        blind: frozenset[str] = frozenset(),
        control: frozenset[str] = frozenset(),
        asymptotic: bool | None = None,
    ) -> None:
        self.model = model = Model(spec)
        self.is_blind, self._asymptotic = bool(blind), asymptotic
        counts, anchors = np.full((2, model.nominal.shape[1]), np.nan)
        for observation in spec["observations"]:
            if (name := observation["name"]) not in blind:
                counts[model.bins[name]] = observation["data"]
                anchors[model.bins[name]] = observation["data"] if name in control else np.nan
        self.has_anchors = bool(np.isfinite(anchors).any())
        self._anchors = Profile(Likelihood.of(model, anchors), model.start)
        self._data = Profile(Likelihood.of(model, counts), model.start)

    def before(self) -> Point:
        """The nominal parameters, without any data."""
        likelihood = Likelihood.of(self.model, np.full(self.model.nominal.shape[1], np.nan))
        return likelihood.at(self.model.start)

    @cached_property
    def _expected(self) -> Profile:
        """The Asimov data of the nominal signal."""
        truth = self._anchors.at(1)
        return Profile(truth.asimov(), truth.parameters)

    @cached_property
    def _truth(self) -> Point:
        truth = self._expected.likelihood.at(self._anchors.at(1).parameters)
        information = truth.information()
        inverse = inverted(information, np.ones(len(information), bool))
        inflation = inverse.diagonal() * information.diagonal()
        loose = ~self.model.is_constrained & ((inflation > _UNDETERMINED) | (inflation == 0))
        if loose.any():
            names = [name for name, bad in zip(self.model.names, loose, strict=True) if bad]
            raise FitFailed(f"its bins cannot tell {listing(names)} apart")
        return truth

    @cached_property
    def best(self) -> Point:
        """The fit to the data, or while blind that to the expected data."""
        if self.is_blind:
            return self._truth
        self._data.at(0)
        return self._data.best(expected_error(self._truth))

    @property
    def _profile(self) -> Profile:
        return self._expected if self.is_blind else self._data

    @cached_property
    def covariance(self) -> Float64:
        return covariance_at(self.best)

    @cached_property
    def signal_strength(self) -> Interval:
        return interval(self._profile, self.best, expected_error(self._truth))

    @cached_property
    def goodness(self) -> float | None:
        """While blind, of the control channels, with the signal that suits them better."""
        n_free = int((~self.model.is_constrained).sum())
        if not self.is_blind:
            return goodness(self.best, n_free)
        if not self.has_anchors:
            return None
        best = min(self._anchors.at(0), self._anchors.at(1), key=lambda point: point.deviance)
        is_fitted = ~self.model.is_constrained & (best.information().diagonal() > 0)
        return goodness(best, int(is_fitted[MU + 1 :].sum()))

    @property
    def is_bad(self) -> bool:
        return is_bad({"goodness": self.goodness})

    @cached_property
    def background(self) -> Point:
        """As in pyhf and Combine, the expected limit takes it from a fit to all visible data."""
        return (self._anchors if self.is_blind or self.is_bad else self._data).at(0)

    @cached_property
    def _limits(self) -> Limits:
        return Limits(self.background)

    @cached_property
    def _physical(self) -> Point:
        return self.best if self.best.parameters[MU] > 0 else self._data.at(0)

    @cached_property
    def is_summed(self) -> bool:
        """Whether there are too few events for the asymptotic formulae."""
        return self._limits.has_few_events if self._asymptotic is None else not self._asymptotic

    def expected_limit(self, band: int = 0) -> float:
        return self._limits.expected(band, self.is_summed)

    def observed_limit(self) -> float | None:
        if self.is_bad:
            return None
        return self._limits.observed(self._data, self._physical, self.is_summed)

    def expected_significance(self) -> float:
        no_signal = self._expected.at(0)
        return self._limits.significance(no_signal, self._truth, self.is_summed, median=True)

    def observed_significance(self) -> float | None:
        if self.is_bad:
            return None
        no_signal = self._data.at(0)
        return self._limits.significance(no_signal, self._physical, self.is_summed, median=False)

    def results(self) -> FitResults:
        results: FitResults = {
            "signal_strength": self.signal_strength,
            "goodness": self.goodness,
            "asymptotic": not self.is_summed,
            "expected_limit": sorted(self.expected_limit(band) for band in BANDS),
            "expected_significance": self.expected_significance(),
        }
        if (systematics := np.flatnonzero(self.model.is_constrained)).size:
            held = {int(k): self.background.parameters[k] for k in systematics}
            without = Limits(self.background, held).expected(0, self.is_summed)
            results["expected_limit_without_systematics"] = without
        if not self.is_blind:
            results["observed_limit"] = self.observed_limit()
            results["observed_significance"] = self.observed_significance()
            results["observed_signal_strength"] = max(self.signal_strength["value"], 0.0)
        return results | measure(self._profile, self.best, self.covariance, self.signal_strength)
