"""Write a model for use outside mvakit, and publish it only once it has been seen to agree."""

import os
from contextlib import ExitStack
from pathlib import Path

from mvakit.errors import Error, located
from mvakit.interop.draft import Draft, compare
from mvakit.model.model import Model
from mvakit.outputs import check_free, whole_file

NAMESPACE = "mvakit_model"


def export(
    model: Model,
    path: str | os.PathLike[str],
    *,
    namespace: str = NAMESPACE,
    layout: str | None = None,
    force: bool = False,
) -> list[str]:
    """Write C++ (.hpp), ONNX (.onnx) or TMVA XML (.xml). Returns sentences on what was done."""
    if not isinstance(model, Model):
        raise Error(
            f"A {type(model).__name__} cannot be exported. Give a model, from mvakit.load or an "
            "estimator's to_model()."
        )
    path = Path(path)
    check_free(path, force)
    method = model.provenance.get("method")
    with located(f"Cannot export {f'{method!r:.60}' if method else 'the model'} to {path}"):
        draft = _draft(model, path, namespace, layout)
        for target in draft.files:
            check_free(target, force)
        verdict = compare(model, draft)
    with ExitStack() as published:
        for target, content in draft.files.items():
            published.enter_context(whole_file(target, force)).write_bytes(content)
    return [f"Wrote {', '.join(map(str, draft.files))}.", *draft.notes, verdict]


def _draft(model: Model, path: Path, namespace: str, layout: str | None) -> Draft:
    ending = path.suffix.lower()
    if ending in (".hpp", ".h", ".hh", ".hxx"):
        from mvakit.interop.cpp.header import draft_header

        return draft_header(model, path, namespace, layout)
    if ending not in (".onnx", ".xml"):
        raise Error("The name must end in .hpp for C++, .onnx for ONNX or .xml for TMVA.")
    if namespace != NAMESPACE or layout is not None:
        raise Error("A namespace or a layout applies only to a C++ header. Leave it out.")
    if ending == ".xml":
        from mvakit.interop.tmva.writing import draft_xml

        return draft_xml(model, path)
    from mvakit.extras import require

    require("onnx", "Writing ONNX")
    from mvakit.interop.onnx.writing import draft_onnx

    return draft_onnx(model, path)
