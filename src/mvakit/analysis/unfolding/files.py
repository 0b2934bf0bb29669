"""The spectra as `spectrum.csv` and `histograms.root`."""

import csv
import io
from pathlib import Path

import numpy as np

from mvakit.records.method import MethodRecord
from mvakit.runtime.outputs import temporary_folder


def spectrum_files(methods: dict[str, MethodRecord], title: str) -> dict[str, bytes]:
    return {"spectrum.csv": _table(methods), "histograms.root": _histograms(methods, title)}


def _table(methods: dict[str, MethodRecord]) -> bytes:
    edges = next(iter(methods.values()))["edges"]
    columns = [("low", edges[:-1]), ("high", edges[1:])]
    for name, record in methods.items():
        errors = np.sqrt(record["covariance"].diagonal())
        columns += [(name, record["spectrum"]), (f"{name}_error", errors)]
        if "flux" in record:
            columns += [
                (f"{name}_flux", record["flux"]),
                (f"{name}_flux_error", np.sqrt(record["flux_covariance"].diagonal())),
                (f"{name}_flux_upper_limit", record["flux_upper_limits"]),
            ]
    text = io.StringIO()
    rows = zip(*([name, *values.tolist()] for name, values in columns), strict=True)
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _histograms(methods: dict[str, MethodRecord], title: str) -> bytes:
    import hist  # both are slow to import
    import uproot

    histograms = {}
    for name, record in methods.items():
        true, other, estimated = (
            hist.axis.Variable(record["edges"], name=axis, label=label)
            for axis, label in (("x", title), ("y", title), ("y", f"Estimated {title}"))
        )
        results = {("spectrum", "covariance"): (record["spectrum"], record["covariance"])}
        if "flux" in record:
            results["flux", "flux_covariance"] = record["flux"], record["flux_covariance"]
        for (key, other_key), (values, covariance) in results.items():
            histograms[f"{name}/{key}"] = found = hist.Hist(true, storage=hist.storage.Weight())
            found[...] = np.column_stack([values, covariance.diagonal()])
            histograms[f"{name}/{other_key}"] = hist.Hist(true, other, data=covariance)
        histograms[f"{name}/response"] = hist.Hist(true, estimated, data=record["response"].T)
    with temporary_folder() as folder:
        with uproot.recreate(path := Path(folder, "histograms.root")) as file:
            file.update(histograms)
        return path.read_bytes()
