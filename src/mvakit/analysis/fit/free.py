"""Which processes each free factor scales."""

import numpy as np

from mvakit.analysis.config.events import SampleSettings
from mvakit.analysis.config.sample_names import named_samples
from mvakit.analysis.data.processes import Processes
from mvakit.analysis.fit.settings import FitSettings
from mvakit.arrays import Bool
from mvakit.errors import Error, listing, located


def free_factors(
    fit: FitSettings, processes: Processes, samples: dict[str, SampleSettings], signal: int
) -> dict[str, Bool]:
    """μ alone scales the signal, also that of a sample which holds background too."""
    found = {}
    for name, given in fit.free.items():
        with located(f"fit.free.{name}"):
            chosen = np.isin(processes.samples, named_samples(given, samples))
            found[name] = scaled = (processes.members @ chosen > 0) & (processes.labels != signal)
            if not scaled.any():
                raise Error(f"{listing(given)} has no background events. μ scales the signal.")
            if (left_out := scaled[processes.process] & ~chosen).any():
                process = processes.names[processes.process[left_out.argmax()]]
                raise Error(
                    f"It scales only some samples of the process {process!r}, which is one "
                    "histogram. Name the process, or give those samples another."
                )
    return found
