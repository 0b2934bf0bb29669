"""A whole weight file as a model: single methods, and those that choose among others."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mvakit import limits
from mvakit.errors import Error, located
from mvakit.expressions import parse, quote
from mvakit.interop.files import read_unpacked
from mvakit.interop.importing import refuse_efficiency
from mvakit.interop.tmva import densities, networks, transformations, trees
from mvakit.interop.tmva.cuts import box_at
from mvakit.interop.tmva.document import Element, parse_document
from mvakit.interop.tmva.setup import Setup, Variable, read_setup
from mvakit.model.formula import Formula
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.model.summary import provenance
from mvakit.predictors.base import Predictor
from mvakit.predictors.beside import Beside
from mvakit.predictors.compose import Sum, Switch, chain
from mvakit.predictors.linear import Constant
from mvakit.predictors.tmva import Complete
from mvakit.predictors.transforms import Columns

CATEGORIES = limits.Limit(1_000, "sub-methods in a TMVA Category")
_METHODS: dict[str, Callable[[Setup], Predictor]] = {
    "BDT": trees.boosted_trees,
    "Fisher": networks.fisher,
    "LD": networks.linear_discriminant,
    "MLP": networks.perceptron,
    "DL": networks.deep_network,
    "SVM": densities.support_vectors,
    "Likelihood": densities.likelihood,
    "KNN": densities.neighbours,
}


def from_tmva(text: bytes, folder: Path, efficiency: float | None = None) -> Model:
    """`folder` holds the fold files, if the method is CrossValidation."""
    setup = read_setup(parse_document(text))
    if setup.method != "Cuts":
        refuse_efficiency(efficiency)
    reading = _Reading(setup, folder, efficiency, list(setup.variables))
    predictor = reading.predictor()
    labels = {
        "Classification": ["Background", "Signal"],
        "Multiclass": setup.classes,
        "Regression": [target.label for target in setup.targets if setup.n_outputs > 1],
    }
    facts = {"efficiency": efficiency} if efficiency is not None else {}
    return Model(
        Inputs(tuple(map(_feature, reading.inputs)), root_guards=True),
        (predictor,),
        "foreign",
        tuple(labels[setup.task]),
        provenance=provenance(source="TMVA", method=setup.element.text("Method"), **facts),
    )


def predictor_in(text: bytes) -> Predictor:
    """Of a file that needs neither other files nor an efficiency."""
    setup = read_setup(parse_document(text))
    return _Reading(setup, Path(), None, list(setup.variables)).predictor()


def _feature(variable: Variable) -> str:
    """The Reader never evaluates expressions, so they may be calls into C++ or mere names."""
    spaced = variable.label.replace(" ", "") == variable.expression
    expression = variable.label if spaced else variable.expression  # as it was first written
    try:
        parse(expression, root_guards=True)
    except Error:
        warnings.warn(
            f"The TMVA variable {expression[:200]!r} is not an expression that mvakit evaluates, "
            "so it is taken as the name of a column.",
            stacklevel=2,
        )
        return quote(expression)
    return expression


@dataclass
class _Reading:
    setup: Setup
    folder: Path
    efficiency: float | None
    inputs: list[Variable]  # the variables, then each spectator as a formula comes to need it
    unpacked: int = field(default=0, init=False)

    @np.errstate(all="ignore")
    def predictor(self) -> Predictor:
        setup = self.setup
        checked = setup.task == "Classification"
        if setup.method not in ("Category", "CrossValidation"):
            return self._single(setup, checked)
        if transformations.forward(setup):
            raise Error(f"A transformation in front of a {setup.method} is not supported.")
        whole = self._category() if setup.method == "Category" else self._cross_validation()
        return Complete(whole, setup.width) if checked else whole

    def _single(self, setup: Setup, checked: bool = False) -> Predictor:
        """`checked` is the Reader's test for NaN, which it does not apply to inner methods."""
        if setup.method == "Cuts" and setup is self.setup:
            if self.efficiency is None:
                raise Error(
                    "TMVA's Cuts hold a box for each signal efficiency. "
                    "Choose one with --efficiency (efficiency= in Python)."
                )
            core = box_at(setup, self.efficiency)
        elif setup.method in _METHODS:
            core = _METHODS[setup.method](setup)
        else:
            raise Error(f"A {setup.method} inside a {self.setup.method} is not supported.")
        before = (
            _by_class(setup) if setup.method == "Likelihood" else transformations.forward(setup)
        )
        after = transformations.backward(setup) if setup.task == "Regression" else []
        whole = chain(*before, Complete(core, core.n_inputs) if checked else core, *after)
        if (whole.n_inputs, whole.n_outputs) != (setup.width, setup.n_outputs):
            raise Error(f"The weights of the {setup.method} do not fit its variables or outputs.")
        return whole

    def _category(self) -> Predictor:
        methods = self.setup.weights.every("SubMethod")
        CATEGORIES.check(len(methods), "The method")
        if not methods:
            raise Error("The Category has no sub-methods.")
        texts = [self._in_inputs(method.text("Cut"), "{}") for method in methods]
        width = len(self.inputs)
        passes = tuple(Formula(width, f"({text}) != 0") for text in texts)
        chosen = Switch(
            Sum(passes, np.arange(len(passes), dtype=float)), tuple(map(self._member, methods))
        )
        # By the number of cuts passed. More than one stops the Reader, and gives NaN here.
        return Switch(Sum(passes, np.ones(len(passes))), (Constant(width, np.zeros(1)), chosen))

    def _member(self, method: Element) -> Predictor:
        with located(method.text("Method")[:80]):
            setup = read_setup(method)
            names = re.split(r"(?<!:):(?!:)", method.text("Variables"))
            columns = transformations.positions(self.setup.variables, [n.strip() for n in names])
            bare = not method.every("Transformations", "Transform")
            if setup.method == "BDT" and bare and columns != list(range(len(columns))):
                warnings.warn(
                    f"The category {method.text('Method')!r} is given its own Variables here. A "
                    f"defect in ROOT 6.38 gives it the first {len(columns)} outer variables "
                    "instead, so the Reader's scores differ from these.",
                    stacklevel=2,
                )
            return chain(Columns(len(self.inputs), np.array(columns)), self._single(setup))

    def _cross_validation(self) -> Predictor:
        header = self.setup.weights
        count = header.integer("NumFolds")
        limits.FOLDS.check(count, "NumFolds")
        stem = f"{header.text('JobName')}_{header.text('EncapsulatedMethodName')}"
        if count < 1 or Path(stem).name != stem:
            raise Error("The CrossValidation needs a fold, and names without folders in them.")
        folds = tuple(self._fold(f"{stem}_fold{k}.weights.xml") for k in range(1, count + 1))
        if header.choice("OutputEnsembling", ("None", "Avg")) == "Avg":
            return Sum(folds, np.full(count, 1 / count))
        if not (split := header.text("SplitExpr").strip()):
            raise Error("A CrossValidation without SplitExpr or averaging is not supported.")
        split = self._in_inputs(re.sub(r"\[[Nn]umFolds\]", str(count), split), "[{}]")
        variables = transformations.leading(len(self.inputs), self.setup.width)
        branches = tuple(chain(variables, fold) for fold in folds)
        return Switch(Formula(len(self.inputs), split), branches)

    def _fold(self, name: str) -> Predictor:
        packed = self.folder / f"{name}.gz"
        path = (
            packed if packed.exists() and not (self.folder / name).exists() else self.folder / name
        )
        with located(path):
            text = read_unpacked(path)
            self.unpacked += len(text)
            limits.MODEL_TEXT_BYTES.check(self.unpacked, "The size of the fold files")
            setup = read_setup(parse_document(text))
            if (setup.variables, setup.task) != (self.setup.variables, self.setup.task):
                raise Error("Its variables or task differ from those of the CrossValidation.")
            return self._single(setup)

    def _in_inputs(self, formula: str, form: str) -> str:
        """The formula with `xj` for each variable or spectator, which it writes as in `form`."""
        limits.EXPRESSION_LENGTH.check(len(formula), "A formula")
        formula = "".join(formula.split())
        known = {
            spelt: item
            for item in (*self.setup.spectators, *self.setup.variables)
            for name in item
            if name.strip() and (spelt := form.format("".join(name.split()))) in formula
        }
        names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))

        def replacement(match: re.Match[str]) -> str:
            if match["known"] is None:
                raise Error(f"{formula!r} uses {match[0]!r}, which is no variable or spectator.")
            item = known[match[0]]
            expressions = [other.expression for other in self.inputs]
            if item.expression not in expressions:
                self.inputs.append(item)
            return f"x{[*expressions, item.expression].index(item.expression)}"

        other = r"(?!true\b|false\b)[A-Za-z_]\w*+(?![(:])"
        pattern = rf"(?<![\w.:])(?:(?P<known>{names or '(?!)'})(?![\w(])|{other})"
        return re.sub(pattern, replacement, formula)


def _by_class(setup: Setup) -> list[Predictor]:
    same = transformations.leading(setup.width, setup.width)
    blocks = setup.class_index("Signal", 0), setup.class_index("Background", 1)
    return [Beside(tuple(chain(same, *transformations.forward(setup, k)) for k in blocks))]
