"""Try an ONNX graph on made-up events, to learn what it gives. What it declares is often wrong."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from mvakit import limits
from mvakit.arrays import Array
from mvakit.errors import Error, listing, suggest
from mvakit.interop.onnx_import.inputs import Signature
from mvakit.predictors.imported_graph import Runner, contents

_TRIAL_EVENTS = 7  # which is seldom the length of another axis
_TOLERANCE = 1e-4  # far above rounding errors
Results = dict[str, Array]  # (n_events, n_values) for each output of the graph


class Score(NamedTuple):
    """One column of an output of the graph."""

    output: str
    column: int
    name: str


def try_graph(model: Any, signature: Signature) -> tuple[Signature, Results]:
    """What it gives for some events, and the signature with which it does so."""
    model = deepcopy(model)
    for node in contents(model, "NodeProto"):
        if node.op_type == "OneHotEncoder":  # which may refuse a made-up category
            kept = [item for item in node.attribute if item.name != "zeros"]
            del node.attribute[:]
            node.attribute.extend([*kept, helper.make_attribute("zeros", 1)])
    runner, names = Runner(model), [value.name for value in model.graph.output]
    rng = np.random.default_rng(0)

    def run(events: list[Array], n_events: int) -> Results:
        results = {}
        for name, result in zip(names, runner.run(events), strict=True):
            if isinstance(result, np.ndarray) and (
                n_events == 1 or result.shape[:1] == (n_events,)
            ):
                results[name] = result.reshape(n_events, result.size // n_events)
        if not results:
            raise Error("No output of the network is an array with a row for each event.")
        return results

    n_events = signature.fixed_batch or _TRIAL_EVENTS
    try:
        first = run(events := _made_up(signature, n_events, rng), n_events)
    except Error as error:
        if signature.fixed_batch or limits.LOOP_SECONDS.of in str(error):
            raise
        # Tracing can write the example's size into a graph that claims to take any number.
        signature, n_events = signature._replace(fixed_batch=1), 1
        first = run(events := _made_up(signature, n_events, rng), n_events)

    others = _made_up(signature, n_events, rng) if n_events > 1 else events
    for other, given in zip(others, events, strict=True) if n_events > 1 else ():
        other[-1] = given[0]
    second = run(others, n_events)
    for name, result in first.items():
        if result.dtype.kind == "f" and not _agree(result[0], second.get(name, result[:, :0])[-1]):
            raise Error(
                f"The output {name!r} for an event depends on chance or on the other events. "
                "Export the network in evaluation mode, with the events on its inputs' first axis."
            )
    return signature, first


def _made_up(signature: Signature, n_events: int, rng: np.random.Generator) -> list[Array]:
    """Values that are valid also as masks, lengths and indices."""
    events = []
    for item in signature.inputs:
        shape = signature.shape_for(item, n_events)
        if item.dtype.kind == "f":
            events.append(np.asarray(rng.random(shape), item.dtype))
        else:
            events.append(np.full(shape, signature.words[0] if item.is_text else 1, item.dtype))
    return events


def _agree(a: Array, b: Array) -> bool:
    rounding = max(_TOLERANCE, 10 * float(np.finfo(a.dtype).eps))
    return a.shape == b.shape and np.allclose(a, b, rounding, rounding, equal_nan=True)


def chosen_scores(
    model: Any, results: Results, classes: list[str], wanted: Any
) -> tuple[list[Score], list[str]]:
    """The columns that become the model's scores, and its classes if it is a classifier."""
    numeric = {name: r for name, r in results.items() if r.dtype.kind != "O" and r.size}
    real = [name for name, result in numeric.items() if result.dtype.kind == "f"]
    every = _named_columns(numeric, classes, real)
    if wanted is None:
        names = real or list(numeric)  # a classifier's label follows from its probabilities
    else:
        names = [str(wanted)] if isinstance(wanted, str | int) else list(wanted)
    scores: list[Score] = []
    for name in map(str, names):
        found = [s for s in every if s.output == name] or [s for s in every if s.name == name]
        if not found:
            known = dict.fromkeys([*numeric, *(score.name for score in every)])
            raise Error(f"The network has no output {name!r}. {suggest(name, known)}")
        scores += [score for score in found if score not in scores]
    if not scores:
        raise Error(f"None of the outputs {listing(results)} gives a number.")
    if len(scores) > limits.CLASSES.most:
        raise Error(
            f"It gives {len(scores):,} values for an event, and a model at most "
            f"{limits.CLASSES.most}. Choose some of {listing(numeric)} with outputs=[...]."
        )

    output = scores[0].output
    if scores != [score for score in every if score.output == output] or len(scores) == 1:
        return scores, classes if len(classes) == 2 and real == [output] and not wanted else []
    if len(classes) != len(scores):
        classes = ["0", "1"] if len(scores) == 2 and _ends_in_softmax(model, output) else []
    if not classes and len(scores) == 2 and _is_unnamed_classifier(results, output):
        classes = ["0", "1"]
    if len(classes) == 2:
        return [scores[_signal_column(results, output, classes)]], classes
    return scores, classes


def _named_columns(results: Results, classes: list[str], real: list[str]) -> list[Score]:
    scores = []
    for output, result in results.items():
        width = result.shape[1]
        limits.FEATURES.check(width, f"The output {output!r}")
        labels = classes if len(classes) == width else map(str, range(width))
        for column, label in enumerate(labels):
            name = output if width == 1 else label if real == [output] else f"{output}_{label}"
            scores.append(Score(output, column, name))
    return scores


def _ends_in_softmax(model: Any, output: str) -> bool:
    for node in reversed(model.graph.node):
        if output in node.output:
            if node.op_type not in ("Identity", "Cast"):
                return node.op_type == "Softmax"
            output = node.input[0]
    return False


def _is_unnamed_classifier(results: Results, output: str) -> bool:
    """Whether it gives a label and probabilities, as scikit-learn's networks without ZipMap do."""
    has_label = any(r.dtype.kind in "iO" and r.shape[1] == 1 for r in results.values())
    return has_label and np.allclose(results[output].sum(axis=1), 1)


def _signal_column(results: Results, output: str, classes: list[str]) -> int:
    """The second, except that an SVC without probabilities gives its two columns in reverse."""
    first, second = results[output].T
    labels = [r.ravel() for r in results.values() if r.dtype.kind in "iO" and r.shape[1] == 1]
    if not (labels and np.array_equal(first, -second) and first.any()):
        return 1
    return 0 if np.array_equal(labels[0].astype(str) == classes[1], first > 0) else 1
