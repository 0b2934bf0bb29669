from mvakit.report.parts import Section

ORDER = 10


def sections(results):
    if ranking := results.get("ranking"):
        yield Section("Follow-up", [f"The best {ranking['events']} cost {ranking['cost']:g}."])
