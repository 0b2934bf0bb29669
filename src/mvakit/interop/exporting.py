"""Export a model for use outside mvakit, after checking that the export gives its scores."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from mvakit.errors import Error, located
from mvakit.interop.draft import ExportDraft, check_export
from mvakit.model.model import Model
from mvakit.runtime.outputs import atomic_write, check_can_write

DEFAULT_NAMESPACE = "mvakit_model"


def export(
    model: Model,
    path: str | os.PathLike[str],
    *,
    namespace: str = DEFAULT_NAMESPACE,
    layout: str | None = None,
    force: bool = False,
) -> list[str]:
    """Write a model as a C++ header, an ONNX file or TMVA weight XML.

    A C++ header also computes the features from the columns of a file. The other formats take
    their values.

    The export is first run on probe events and compared with the model, and nothing is written
    if they differ. If there is no C++ compiler or no ONNX Runtime to run it, the file is written
    unchecked and the last of the returned sentences says so.

    Parameters
    ----------
    model : Model
        From `mvakit.load`, or from an estimator's `to_model()`.
    path : str or path-like
        The file to write. Its ending chooses the format: `.hpp` (also `.h`, `.hh` or `.hxx`) for
        C++17, `.onnx` for ONNX, or `.xml` for `TMVA::Reader`. XML takes one file for each fold,
        so `bdt.xml` becomes `bdt_fold0.xml`, `bdt_fold1.xml` and so on if there are several.
    namespace : str, default="mvakit_model"
        The C++ namespace, such as `"cms::tagger"`. Each model in a program needs its own. For C++
        only.
    layout : {"array", "branches"} or None, default=None
        How trees are written, for C++ only. `"array"` is the faster to run and to compile, and is
        what None means. `"branches"` writes readable `if` statements.
    force : bool, default=False
        Whether to replace files that exist.

    Returns
    -------
    list of str
        The sentences that `mvakit export` prints: which files were written, how to use them, and
        the result of the check.

    Raises
    ------
    mvakit.Error
        If the format cannot hold the model, an option does not apply to the format, the export
        differs from the model, or a file exists and `force` is false.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> import mvakit
    >>> x = np.random.default_rng(0).normal(size=(200, 2))
    >>> bdt = mvakit.GradientBoostingClassifier(n_estimators=3).fit(x, x[:, 0] > x[:, 1])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sentences = mvakit.export(bdt.to_model(), f"{folder}/bdt.xml")
    >>> print(sentences[1])
    The Reader gives 2p − 1, where p is the model's score.
    """
    if not isinstance(model, Model):
        raise Error(
            f"A {type(model).__name__} cannot be exported. Give a model, from mvakit.load or an "
            "estimator's to_model()."
        )
    path = Path(path)
    check_can_write(path, force)
    method = model.provenance.get("method")
    name = f"{method!r:.60}" if method else "the model"
    with located(f"Cannot export {name} to {path}"):
        model = model.with_room()
        draft = _draft_for(model, path, namespace, layout)
        for target in draft.files:
            check_can_write(target, force)
        agreement = check_export(model, draft)
    with ExitStack() as stack:
        for target, content in draft.files.items():
            stack.enter_context(atomic_write(target, force)).write_bytes(content)
    return [
        f"Wrote {', '.join(map(str, draft.files))}.",
        *draft.notes,
        *_left_out(model),
        agreement,
    ]


def _left_out(model: Model) -> Iterator[str]:
    if model.grouping:
        yield "It scores single rows. The mean over an event's rows (`group`) is not exported."
    if model.cuts:
        yield "The cuts that are stored with the model are not exported."


def _draft_for(model: Model, path: Path, namespace: str, layout: str | None) -> ExportDraft:
    ending = path.suffix.lower()
    if ending in (".hpp", ".h", ".hh", ".hxx"):
        from mvakit.interop.cpp.header import draft_header

        return draft_header(model, path, namespace, layout)
    if ending not in (".onnx", ".xml"):
        raise Error("The name must end in .hpp for C++, .onnx for ONNX or .xml for TMVA.")
    if namespace != DEFAULT_NAMESPACE or layout is not None:
        raise Error("A namespace or a layout applies only to a C++ header. Leave it out.")
    if ending == ".xml":
        from mvakit.interop.tmva.writing import draft_xml

        return draft_xml(model, path)
    from mvakit.extras import require

    require("onnx", "Writing ONNX")
    from mvakit.interop.onnx.writing import draft_onnx

    return draft_onnx(model, path)
