"""The channels of a fit as a datacard for CMS's Combine, whose shapes are in `histograms.root`."""

from collections.abc import Iterator

from mvakit.analysis.fit.names import OBSERVED
from mvakit.analysis.fit.root_file import FILE_NAME
from mvakit.analysis.fit.templates import fitted_data, observed, present_samples
from mvakit.records.fit import Channel
from mvakit.records.histograms import SampleHistogram

ASIMOV_FOLDER = "asimov"
_RULE = "-" * 80


def asimov_path(folder: str) -> str:
    """Combine needs an observation. While blind it gets the background, under another name."""
    return f"{ASIMOV_FOLDER}/{folder}/background"


def datacard(channels: dict[str, Channel], folders: dict[str, str]) -> str:
    """`folders` gives each channel's folder in the ROOT file. All names must be plain ones."""
    columns = [
        (name, process, sample)
        for name, channel in channels.items()
        for process, sample in present_samples(channel).items()
    ]
    is_signal = {process: sample["signal"] for _, process, sample in columns}
    signals = [process for process, signal in is_signal.items() if signal]
    backgrounds = [process for process, signal in is_signal.items() if not signal]
    numbers = {p: -k for k, p in enumerate(signals)} | {p: k for k, p in enumerate(backgrounds, 1)}
    systematics = list(_systematic_rows([sample for _, _, sample in columns]))
    totals = [_exact(fitted_data(channel)["yields"].sum()) for channel in channels.values()]
    table = _aligned(
        [
            ["bin", "", *(name for name, _, _ in columns)],
            ["process", "", *(process for _, process, _ in columns)],
            ["process", "", *(str(numbers[process]) for _, process, _ in columns)],
            ["rate", "", *(_exact(sample["yields"].sum()) for _, _, sample in columns)],
            *systematics,
        ]
    )
    blocks = [
        [
            f"imax {len(channels)} number of bins",
            f"jmax {len(numbers) - 1} number of processes minus 1",
            f"kmax {len(systematics)} number of nuisance parameters",
        ],
        [line for name, channel in channels.items() for line in _shapes(name, channel, folders)],
        _aligned([["bin", *channels], ["observation", *totals]]),
        table[:4],
        [*table[4:], "* autoMCStats 0"],
    ]
    return f"\n{_RULE}\n".join("\n".join(block) for block in blocks) + "\n"


def _shapes(name: str, channel: Channel, folders: dict[str, str]) -> Iterator[str]:
    folder = folders[name]
    yield f"shapes * {name} {FILE_NAME} {folder}/$PROCESS {folder}/$PROCESS_$SYSTEMATIC"
    if not observed(channel):
        yield f"shapes {OBSERVED} {name} {FILE_NAME} {asimov_path(folder)}"


def _systematic_rows(samples: list[SampleHistogram]) -> Iterator[list[str]]:
    for name in dict.fromkeys(name for sample in samples for name in sample["variations"]):
        yield [name, "shape", *("1" if name in s["variations"] else "-" for s in samples)]
    for name in dict.fromkeys(name for sample in samples for name in sample["rates"]):
        factors = (sample["rates"].get(name) for sample in samples)
        yield [name, "lnN", *("-" if factor is None else _exact(factor) for factor in factors)]


def _exact(number: float) -> str:
    return f"{number:.12g}"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
