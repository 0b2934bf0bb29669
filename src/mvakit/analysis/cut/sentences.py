"""The sentences on the cut."""

from math import hypot, isfinite

from mvakit.errors import listing
from mvakit.records.cut import CutRecord, SampleYield
from mvakit.report.summary import has_expected_yields
from mvakit.report.wording import apart, measured, number, percent

_NOTICEABLE = 0.02  # of the background past the cut


def cut_sentence(cut: CutRecord) -> str:
    theta2 = f" and θ² < {cut['theta2_cut']:g}" if cut["theta2_cut"] else ""
    where = f"Cut at {cut['method']} ≥ {cut['threshold']}{theta2}{_aim(cut)}."
    signal, background = percent(cut["signal_efficiency"]), percent(cut["background_efficiency"])
    if not has_expected_yields(cut):
        return (
            "No sample has a weight, total or cross_section, so the expected yields are unknown "
            f"and no significance is quoted. {where} That keeps {signal} of the signal and "
            f"{background} of the background."
            + ("" if cut["efficiency"] else " With other yields, the best cut would move.")
        )
    if cut["merit"] == "on_off":
        kept = (
            f"That keeps {number(cut['signal'])} recorded events in the on region and "
            f"{number(cut['background'])} in the off region, an excess of "
            f"{measured(cut['excess'], cut['excess_error'])}"
        )
        return f"{where} {kept}{_significance(cut)}"
    kept = (
        f"That keeps {measured(cut['signal'], cut['signal_error'])} signal events ({signal}) over "
        f"{measured(cut['background'], cut['background_error'])} background events ({background})"
    )
    words = f"{where} {kept}{_significance(cut)}"
    if cut["unscaled"]:
        return (
            f"Each event of {listing(cut['unscaled'])} counts as one expected event, for lack of a "
            f"weight, total or cross_section. {words}"
        )
    return words


def samples_sentence(cut: CutRecord) -> str:
    """Which samples have run out at the cut, and what would allow a tighter one. May be empty."""
    words = []
    backgrounds = [sample for sample in cut["samples"] if not sample["signal"]]
    hiding = max(backgrounds, key=lambda sample: sample["may_hide"], default=None)
    if hiding and hiding["may_hide"] > _NOTICEABLE * cut["background"]:
        words.append(
            f"The sample {hiding['name']!r} has only {hiding['events']:,} event(s) past the cut, "
            f"where one weighs {number(hiding['event_weight'], 3)}, so the cut allows for "
            f"{number(hiding['may_hide'], 2)} more background."
        )
    else:
        hiding = None
    if empty := [s["name"] for s in cut["samples"] if not s["events"] and s is not hiding]:
        words.append(f"No event of {listing(empty)} passes the cut.")
    if cut["limited"]:
        words.append("A tighter cut may do better, but too few background events are left to tell.")
    if needed := sorted(cut["more_events"].items(), key=lambda item: -item[1]):
        wishes = [f"{apart(factor, 1)} times the events of {name!r}" for name, factor in needed]
        others = f", and more of {len(wishes) - 3} other sample(s)," if len(wishes) > 3 else ""
        words.append(f"About {' and '.join(wishes[:3])}{others} would lift that limit.")
    return " ".join(words)


def negative_yield_warning(sample: SampleYield) -> str:
    treatment = "" if sample["signal"] else " The significance counts it as zero."
    return (
        f"The sample {sample['name']!r} has a negative yield past the cut, "
        f"{number(sample['passing'], 3)} from {sample['events']:,} event(s).{treatment} Supply "
        "more of its events, or cut more loosely."
    )


def purity_warning(cut: CutRecord) -> str:
    return (
        f"No cut reaches a purity of {100 * (cut['target_purity'] or 1):.10g}% while it keeps "
        f"{cut['min_background']:g} effective background events. The purest one reaches "
        f"{_purity(cut)}. Simulate more background, or lower min_background."
    )


def binned_cut_sentence(cut: CutRecord) -> str:
    binned = cut["binned"]
    found = sum(entry["cut"] is not None for entry in binned["bins"])
    if not isfinite(cut["significance"]):
        return ""
    if not isfinite(binned["significance"]):
        return f"No bin of {cut['spectator']} has enough events for a significance of its own."
    words = f"Separate cuts in {found} bin(s) of {cut['spectator']}"
    corrected = f"{measured(binned['significance'], binned['error'])}σ"
    if not has_expected_yields(cut):
        words += " are listed in the report."
    elif cut["merit"] == "on_off":
        words += f" keep counts that add up to {number(binned['plain_significance'])}σ"
        words += f", or {corrected} when corrected for the choice of the cuts."
    else:
        words += f" together reach {corrected}."
    if lacking := len(binned["bins"]) - found:
        words += f" {lacking} further bin(s) have too few events for a cut"
        words += ", and are counted at the overall one." if cut["merit"] == "on_off" else "."
    if binned["signal_outside"] > 0:
        subject = "on region" if cut["merit"] == "on_off" else "signal"
        words += f" {percent(binned['signal_outside'])} of the {subject} lies in no bin."
    return words


def _significance(cut: CutRecord) -> str:
    """The end of the sentence on the yields, and one that names the corrected value."""
    if not isfinite(cut["significance"]):
        return ". No significance is quoted: see the warnings."
    quoted = f"{measured(cut['significance'], cut['error'])}σ"
    without = f"against {number(cut['without_cut'], 3)}σ without a cut"
    without += " on the score" if cut["theta2"] else ""
    plain = f"{number(cut['plain_significance'], 4 if cut['merit'] == 'on_off' else 3)}σ"
    if cut["efficiency"] and not cut["unseen_background"]:
        return f", for {_name_of_merit(cut)} of {quoted}, {without}."
    reason = "samples that have run out" if cut["efficiency"] else "the choice of the cut"
    return (
        f". Corrected for {reason}, that gives {_name_of_merit(cut)} of {quoted}. The plain "
        f"formula gives {plain} for these numbers, {without}."
    )


def _aim(cut: CutRecord) -> str:
    if cut["efficiency"]:
        kept = (
            cut["signal_efficiency"] if "signal" in cut["merit"] else cut["background_efficiency"]
        )
        aim = percent(cut["efficiency"])
        # Events of equal score pass together.
        least = "" if percent(kept) == aim else "at least "
        return f" for a {cut['merit'].replace('_', ' ')} of {least}{aim}"
    if cut["merit"] == "purity":
        return f" for a purity of {_purity(cut)}"
    return ", where Punzi's figure of merit is highest" if cut["merit"] == "punzi" else ""


def _purity(cut: CutRecord) -> str:
    return percent(cut["purity"], unlike=cut["target_purity"] or 1)


def _name_of_merit(cut: CutRecord) -> str:
    if cut["merit"] == "simple":
        return "an s/√(s+b)"
    if cut["alpha"]:
        return "a Li and Ma significance"
    if uncertainty := hypot(cut["background_uncertainty"], cut["systematic_uncertainty"]):
        source = " by the systematics" if cut["systematic_uncertainty"] else ""
        return f"a significance, with the background known to {percent(uncertainty)}{source},"
    return "a significance"
