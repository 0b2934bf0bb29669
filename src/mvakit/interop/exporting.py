"""Export a model for use outside mvakit, after checking that the export gives its scores."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mvakit.errors import Error, check_choice, located
from mvakit.extras import require
from mvakit.interop.draft import ExportDraft, check_export
from mvakit.model.model import Model
from mvakit.runtime.outputs import atomic_write, check_can_write, writing

if TYPE_CHECKING:
    from mvakit.interop.firmware.project import CheckedFiles

DEFAULT_NAMESPACE = "mvakit_model"
_HEADERS = (".hpp", ".h", ".hh", ".hxx")
_FIRMWARE = ("verilog", "vhdl", "hls")


def export(
    model: Model,
    path: str | os.PathLike[str],
    *,
    namespace: str = DEFAULT_NAMESPACE,
    layout: str | None = None,
    format: str | None = None,
    fold: int | None = None,
    plain: bool = False,
    force: bool = False,
) -> list[str]:
    """Write a model as a C++ header, an ONNX file, TMVA weight XML or firmware.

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
        For firmware it is a folder.
    namespace : str, default="mvakit_model"
        The C++ namespace, such as `"cms::tagger"`. Each model in a program needs its own. For
        firmware it names the top module.
    layout : {"array", "branches"} or None, default=None
        How trees are written, for C++ only. `"array"` is the faster to run and to compile, and is
        what None means. `"branches"` writes readable `if` statements.
    format : {"verilog", "vhdl", "hls", "integer"} or None, default=None
        For a model that was trained with `fixed_point`: a project for an FPGA (extra `fpga`), or
        with `"integer"` a C++ header without floating point.
    fold : int or None, default=None
        Export only the model of this fold, counted from 0. With `format` or `plain`, which hold
        one fold, None means 0.
    plain : bool, default=False
        Write ONNX in float32 and with standard layers only, as hls4ml needs it.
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
    if model.inputs.history:
        raise Error("A forecast cannot be exported. Use `mvakit apply`, or the model's `forecast`.")
    path = Path(path)
    if format in (None, "integer"):
        check_can_write(path, force)
    elif path.exists() and not path.is_dir():
        raise Error(f"{path} is a file, but firmware is written to a folder.")
    else:
        check_can_write(path / "interface.json", force)
    method = model.provenance.get("method")
    name = f"{method!r:.60}" if method else "the model"
    with located(f"Cannot export {name} to {path}"):
        _check_options(path, namespace, layout, format, plain)
        model, about_fold = _one_fold(model.with_room(), fold, needs_one=plain or bool(format))
        if format:
            files, notes, checks = _fixed_point_export(model, path, format, namespace)
        else:
            draft = _draft_for(model, path, namespace, layout, plain)
            files, notes = draft.files, draft.notes
        for target in files:
            check_can_write(target, force)
        if not format:
            checks = [check_export(model, draft)]
    _write(files, force, path if format in _FIRMWARE else None)
    written = f"{len(files)} files to {path}" if format in _FIRMWARE else ", ".join(map(str, files))
    return [f"Wrote {written}.", *notes, *about_fold, *_left_out(model), *checks]


def _check_options(
    path: Path, namespace: str, layout: str | None, format: str | None, plain: bool
) -> None:
    ending = path.suffix.lower()
    if format is not None:
        check_choice("format", format, [*_FIRMWARE, "integer"])
    if plain and (format or ending != ".onnx"):
        raise Error(
            "--plain applies only to ONNX. Give a name that ends in .onnx, and no --format."
        )
    if format and layout is not None:
        raise Error("A layout does not apply with --format. Leave it out.")
    if format == "integer" and ending not in _HEADERS:
        raise Error("The name of a header must end in .hpp.")
    if not format and ending not in _HEADERS:
        if ending not in (".onnx", ".xml"):
            raise Error(
                "The name must end in .hpp for C++, .onnx for ONNX or .xml for TMVA. For a folder "
                "of firmware, add --format verilog, vhdl or hls."
            )
        if namespace != DEFAULT_NAMESPACE or layout is not None:
            raise Error("A namespace or a layout applies only to a C++ header. Leave it out.")


def _one_fold(model: Model, fold: int | None, needs_one: bool) -> tuple[Model, list[str]]:
    """The model to export, and a sentence if that is one of several folds."""
    n_folds = len(model.predictors)
    if fold is None and not needs_one:
        return model, []
    if (fold := fold or 0) not in range(n_folds):
        known = f"Give one from 0 to {n_folds - 1}" if n_folds > 1 else "It has only the fold 0"
        raise Error(f"There is no fold {fold!r}. {known}.")
    sentence = (
        f"This is fold {fold} of {n_folds} (--fold). It suits any new event, but of the analysis's "
        f"events only those of fold {fold}, as it has learned from the others."
    )
    return replace(model, predictors=(model.predictors[int(fold)],)), [sentence] * (n_folds > 1)


def _fixed_point_export(model: Model, path: Path, format: str, namespace: str) -> "CheckedFiles":
    from mvakit.interop.firmware.project import firmware_export, integer_export

    if format == "integer":
        return integer_export(model, path, namespace)
    return firmware_export(model, path, format, namespace)


def _write(files: dict[Path, bytes], force: bool, project: Path | None) -> None:
    """With `force`, what an earlier export to the folder `project` wrote besides is removed."""
    stale: set[Path] = set()
    if project and force:
        from mvakit.interop.firmware.project import earlier_files

        stale = set(earlier_files(project)) - set(files)
    with ExitStack() as stack:
        for target, content in files.items():
            stack.enter_context(atomic_write(target, force)).write_bytes(content)
    for file in stale:
        with writing(file):
            file.unlink()


def _left_out(model: Model) -> Iterator[str]:
    if model.grouping:
        yield "It scores single rows. The mean over an event's rows (`group`) is not exported."
    if model.cuts:
        yield "The cuts that are stored with the model are not exported."


def _draft_for(
    model: Model, path: Path, namespace: str, layout: str | None, plain: bool
) -> ExportDraft:
    ending = path.suffix.lower()
    if ending in _HEADERS:
        from mvakit.interop.cpp.header import draft_header

        return draft_header(model, path, namespace, layout)
    if ending == ".xml":
        from mvakit.interop.tmva.writing import draft_xml

        return draft_xml(model, path)
    require("onnx", "Writing ONNX")
    from mvakit.interop.onnx.plain import draft_plain
    from mvakit.interop.onnx.writing import draft_onnx

    return draft_plain(model, path) if plain else draft_onnx(model, path)
