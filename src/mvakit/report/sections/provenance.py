"""Where the run came from."""

from collections.abc import Iterator

from mvakit.records.run import RunRecord
from mvakit.report.parts import Code, Section, Table

ORDER = 99
WITHOUT_METHODS = True
_MAX_FILES = 50


def sections(results: RunRecord) -> Iterator[Section]:
    provenance = results["provenance"]
    versions = ", ".join(f"{name} {version}" for name, version in provenance["versions"].items())
    files = [
        [file["name"], file["sample"], f"{file['entries']:,}", f"{file['selected']:,}"]
        for file in provenance["files"]
    ]
    caption = f"results.json lists all {len(files):,} files." if len(files) > _MAX_FILES else ""
    yield Section(
        "Provenance",
        [
            f"Run at {provenance['time']} on {provenance['threads']} thread(s), with {versions}.",
            Table(["File", "Sample", "Entries", "Selected"], files[:_MAX_FILES], caption),
            "The analysis with every default written out, as in analysis.yaml:",
            Code(provenance["analysis"]),
        ],
    )
