"""Which events to simulate, or to label, next."""

from collections.abc import Iterator

from mvakit.records.run import RunRecord
from mvakit.records.studies import SimulationGain
from mvakit.report.parts import Item, Section, Table
from mvakit.report.sections import studies
from mvakit.report.wording import measured, number, percent

ORDER = studies.ORDER + 1


def sections(results: RunRecord) -> Iterator[Section]:
    if not (advice := results.get("what_to_simulate")):
        return
    items: list[Item] = [
        f"{advice['method']} was trained again with a quarter and a half of each group's events. "
        "The gains continue that trend as a power law, so they are estimates. They are the gains "
        "in training, and leave out that more events also make the yields more precise."
    ]
    for heading, gains in ("Class", advice["classes"]), ("Sample", advice["samples"]):
        if gains:
            items.append(_gains_table(heading, gains, advice["metric"]))
    if certificate := advice.get("certificate"):
        rates = ", ".join(f"{percent(r)} of {n}" for n, r in certificate["error_rates"].items())
        items.append(
            f"The likeliest class is the wrong one for {rates}. If a share Δp of the events moves "
            f"from one class to another, the overall error rate changes by at most "
            f"{number(certificate['bound'], 2)}·Δp, at {percent(certificate['confidence'])} "
            "confidence."
        )
    if listed := advice.get("to_label"):
        rows = [[event["file"], event["entry"], number(event["doubt"], 3)] for event in listed]
        caption = "The unlabelled events whose label would help most. to_label.parquet ranks all."
        items.append(Table(["File", "Entry", "Doubt"], rows, caption))
    yield Section("What to simulate next", items)


def _gains_table(heading: str, gains: list[SimulationGain], metric: str) -> Table:
    rows = [
        [e["name"], f"{e['events']:,}", measured(e["gain"], e["gain_error"]), percent(e["share"])]
        for e in gains
    ]
    header = [heading, "Events", f"Gain in {metric} from twice as many", "Share to ask for"]
    return Table(header, rows, "The shares are for doubling the total number of events.")
