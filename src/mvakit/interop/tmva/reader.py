"""Read a TMVA weight file as a model, including Category and CrossValidation methods."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mvakit import limits
from mvakit.errors import Error, located
from mvakit.expressions import Dialect, parse, quote
from mvakit.interop.files import read_model_bytes
from mvakit.interop.options import ImportOptions
from mvakit.interop.tmva import networks, nonparametric, transformations, trees
from mvakit.interop.tmva.cuts import read_cuts
from mvakit.interop.tmva.document import Element, parse_document
from mvakit.interop.tmva.setup import MethodSetup, Variable, read_setup
from mvakit.interop.tmva.split import translate_split
from mvakit.model.formula import Formula
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.model.summary import provenance
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import Beside, Sum, Switch, chain
from mvakit.predictors.linear import Constant
from mvakit.predictors.tmva import Complete
from mvakit.predictors.transforms import Columns

CATEGORIES = limits.Limit(1_000, "sub-methods in a TMVA Category")
_VERSION_3 = re.compile(rb'"TMVA Release" value="(3\.[\d.]{1,9})|<BinaryTree Type=')
_METHOD_READERS: dict[str, Callable[[MethodSetup], Predictor]] = {
    "BDT": trees.read_bdt,
    "Fisher": networks.read_fisher,
    "LD": networks.read_ld,
    "MLP": networks.read_mlp,
    "DL": networks.read_dl,
    "SVM": nonparametric.read_svm,
    "Likelihood": nonparametric.read_likelihood,
    "KNN": nonparametric.read_knn,
}


def from_tmva(text: bytes, folder: Path, efficiency: float | None = None) -> Model:
    """The model in this XML. For CrossValidation, `folder` holds the files of the folds."""
    try:
        return _read_model(text, folder, efficiency)
    except Error as error:
        if old := _VERSION_3.search(text):
            version = (old[1] or b"3").decode()
            message = f"This file is from TMVA {version}, whose layout is not supported"
            raise Error(f"{message}: {error} Train the model again.") from None
        raise


def _read_model(text: bytes, folder: Path, efficiency: float | None) -> Model:
    setup = read_setup(parse_document(text))
    if setup.method != "Cuts":
        ImportOptions(efficiency).allow_only()
    reader = _WeightFileReader(setup, folder, efficiency, list(setup.variables))
    predictor = reader.predictor()
    labels = {
        "Classification": ["Background", "Signal"],
        "Multiclass": setup.classes,
        "Regression": [target.label for target in setup.targets if setup.n_outputs > 1],
    }
    options = {"efficiency": efficiency} if efficiency is not None else {}
    return Model(
        Inputs(tuple(map(_feature, reader.inputs)), dialect=Dialect.TMVA),
        (predictor,),
        "foreign",
        tuple(labels[setup.task]),
        provenance=provenance(source="TMVA", method=setup.element.text("Method"), **options),
    )


def read_predictor(text: bytes) -> Predictor:
    """The predictor in a weight file that needs no other files and no efficiency."""
    setup = read_setup(parse_document(text))
    return _WeightFileReader(setup, Path(), None, list(setup.variables)).predictor()


def _feature(variable: Variable) -> str:
    """The variable as a feature expression.

    `TMVA::Reader` never evaluates a variable's expression, so it may be a C++ call or any name. One
    that mvakit cannot parse is taken as the name of a column.
    """
    # TMVA strips the spaces from an expression, but keeps them in its default label.
    default_label = variable.label.replace(" ", "") == variable.expression
    expression = variable.label if default_label else variable.expression
    try:
        parse(expression, Dialect.TMVA)
    except Error:
        warnings.warn(
            f"The TMVA variable {expression[:200]!r} is not an expression that mvakit evaluates, "
            "so it is taken as the name of a column.",
            stacklevel=2,
        )
        return quote(expression)
    return expression


@dataclass
class _WeightFileReader:
    """Builds the predictor of one weight file, and collects the inputs that it needs."""

    setup: MethodSetup
    folder: Path
    efficiency: float | None
    inputs: list[Variable]  # the variables, followed by the spectators that formulas use
    fold_bytes: int = field(default=0, init=False)

    @np.errstate(all="ignore")
    def predictor(self) -> Predictor:
        setup = self.setup
        check_nan = setup.task == "Classification"
        if setup.method not in ("Category", "CrossValidation"):
            return self._single_method(setup, check_nan)
        if transformations.input_steps(setup):
            raise Error(f"A transformation in front of a {setup.method} is not supported.")
        predictor = self._category() if setup.method == "Category" else self._cross_validation()
        return Complete(predictor, setup.width) if check_nan else predictor

    def _single_method(self, setup: MethodSetup, check_nan: bool = False) -> Predictor:
        """One method with its transformations.

        `check_nan` adds the Reader's test for NaN, which it does not apply to the methods inside a
        Category or CrossValidation.
        """
        if setup.method == "Cuts" and setup is self.setup:
            if self.efficiency is None:
                raise Error(
                    "TMVA's Cuts hold a box for each signal efficiency. "
                    "Choose one with --efficiency (efficiency= in Python)."
                )
            core = read_cuts(setup, self.efficiency)
        elif setup.method in _METHOD_READERS:
            core = _METHOD_READERS[setup.method](setup)
        else:
            raise Error(f"A {setup.method} inside a {self.setup.method} is not supported.")
        before = (
            _transformed_per_class(setup)
            if setup.method == "Likelihood"
            else transformations.input_steps(setup)
        )
        after = transformations.target_steps(setup) if setup.task == "Regression" else []
        predictor = chain(*before, Complete(core, core.n_inputs) if check_nan else core, *after)
        if (predictor.n_inputs, predictor.n_outputs) != (setup.width, setup.n_outputs):
            raise Error(f"The weights of the {setup.method} do not fit its variables or outputs.")
        return predictor

    def _category(self) -> Predictor:
        methods = self.setup.weights.every("SubMethod")
        CATEGORIES.check(len(methods), "The method")
        if not methods:
            raise Error("The Category has no sub-methods.")
        texts = [self._with_column_names(method.text("Cut"), "{}") for method in methods]
        width = len(self.inputs)
        passes = tuple(Formula(width, f"({text}) != 0") for text in texts)
        chosen = Switch(
            Sum(passes, np.arange(len(passes), dtype=float)), tuple(map(self._sub_method, methods))
        )
        # Switch on the number of cuts passed. More than one stops the Reader, and gives NaN here.
        return Switch(Sum(passes, np.ones(len(passes))), (Constant(width, np.zeros(1)), chosen))

    def _sub_method(self, method: Element) -> Predictor:
        with located(method.text("Method")[:80]):
            setup = read_setup(method)
            names = re.split(r"(?<!:):(?!:)", method.text("Variables"))
            columns = transformations.positions(self.setup.variables, [n.strip() for n in names])
            untransformed = not method.every("Transformations", "Transform")
            if setup.method == "BDT" and untransformed and columns != list(range(len(columns))):
                warnings.warn(
                    f"The category {method.text('Method')!r} is given its own Variables here. A "
                    f"defect in ROOT 6.38 gives it the first {len(columns)} outer variables "
                    "instead, so the Reader's scores differ from these.",
                    stacklevel=2,
                )
            return chain(Columns(len(self.inputs), np.array(columns)), self._single_method(setup))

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
        split = self._with_column_names(translate_split(split, count), "[{}]")
        variables = transformations.first_columns(len(self.inputs), self.setup.width)
        branches = tuple(chain(variables, fold) for fold in folds)
        return Switch(Formula(len(self.inputs), split), branches)

    def _fold(self, name: str) -> Predictor:
        path, gzipped = self.folder / name, self.folder / f"{name}.gz"
        if gzipped.exists() and not path.exists():
            path = gzipped
        with located(path):
            text = read_model_bytes(path)
            self.fold_bytes += len(text)
            limits.MODEL_TEXT_BYTES.check(self.fold_bytes, "The size of the fold files")
            setup = read_setup(parse_document(text))
            if (setup.variables, setup.task) != (self.setup.variables, self.setup.task):
                raise Error("Its variables or task differ from those of the CrossValidation.")
            return self._single_method(setup)

    def _with_column_names(self, formula: str, form: str) -> str:
        """Rewrite a formula with `x0`, `x1`, ... in place of its variables and spectators.

        `form` shows how a name appears in it: `{}` in a Category's cut, `[{}]` in a SplitExpr.
        """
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
            expressions = [variable.expression for variable in self.inputs]
            if item.expression not in expressions:
                self.inputs.append(item)
            return f"x{[*expressions, item.expression].index(item.expression)}"

        unknown_name = r"(?!true\b|false\b)[A-Za-z_]\w*+(?![(:])"
        pattern = rf"(?<![\w.:])(?:(?P<known>{names or '(?!)'})(?![\w(])|{unknown_name})"
        return re.sub(pattern, replacement, formula)


def _transformed_per_class(setup: MethodSetup) -> list[Predictor]:
    """The variables transformed as signal, beside the same transformed as background."""
    identity = transformations.first_columns(setup.width, setup.width)
    classes = setup.class_index("Signal", 0), setup.class_index("Background", 1)
    return [Beside(tuple(chain(identity, *transformations.input_steps(setup, k)) for k in classes))]
