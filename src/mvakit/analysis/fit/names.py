"""The names that histograms, workspaces and datacards give to what the user named."""

from collections.abc import Iterable

from mvakit.analysis.config.values import plain_names

SIGNAL_STRENGTH = "mu"
BACKGROUND_UNCERTAINTY = "background_uncertainty"  # the systematic that the key of `cut` becomes
SIMULATION_SIZE = "simulation_size"  # among the impacts
MINUS_ONE = "minus_one"  # the factor by which a datacard subtracts a process
OBSERVED = "data_obs"
NO_METHOD = "events"  # stands where a method's name would, if there is none


def channel_names(folders: Iterable[str]) -> list[str]:
    """Combine refuses a channel whose name starts with a digit."""
    return plain_names(f"channel_{name}" if name[0].isdigit() else name for name in folders)


def process_names(names: Iterable[str]) -> list[str]:
    return plain_names(names, taken=[OBSERVED])
