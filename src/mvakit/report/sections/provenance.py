"""Where the run came from."""

from collections.abc import Iterator

from mvakit.report.parts import Code, Results, Section, Table

ORDER = 99
_MOST_FILES = 50


def sections(results: Results) -> Iterator[Section]:
    origin = results["provenance"]
    versions = ", ".join(f"{name} {version}" for name, version in origin["versions"].items())
    files = [
        [file["name"], file["sample"], f"{file['entries']:,}", f"{file['selected']:,}"]
        for file in origin["files"]
    ]
    caption = f"results.json lists all {len(files):,} files." if len(files) > _MOST_FILES else ""
    yield Section(
        "Provenance",
        [
            f"Run at {origin['time']} on {origin['threads']} thread(s), with {versions}.",
            Table(["File", "Sample", "Entries", "Selected"], files[:_MOST_FILES], caption),
            "The analysis with every default written out, as in analysis.yaml:",
            Code(origin["analysis"]),
        ],
    )
