"""All checks of a run, in the order in which the verdict states them."""

from mvakit.analysis.outcome import Findings, Outcome
from mvakit.analysis.verdict.comparison import compare_methods
from mvakit.analysis.verdict.cut import choose_cuts
from mvakit.analysis.verdict.few_events import check_class_sizes
from mvakit.analysis.verdict.histograms import write_histograms
from mvakit.analysis.verdict.leakage import check_leakage
from mvakit.analysis.verdict.mismodelling import check_modelling
from mvakit.analysis.verdict.reliability import check_reliability
from mvakit.analysis.verdict.sculpting import check_sculpting

_STEPS = (
    compare_methods,
    check_leakage,
    check_class_sizes,
    choose_cuts,
    check_sculpting,
    check_modelling,
    check_reliability,
    write_histograms,
)


def judge(outcome: Outcome) -> Findings:
    findings = Findings()
    for step in _STEPS:
        findings.add(step(outcome))
    return findings
