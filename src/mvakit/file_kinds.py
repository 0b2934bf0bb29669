"""Tell what kind of file this is, so that one which cannot be used is named as what it is."""

import re
import zipfile
from contextlib import suppress
from typing import IO, NamedTuple

_N_START_BYTES = 1 << 14


class Kind(NamedTuple):
    name: str  # as in "This is ..."
    advice: str = ""  # what to do with it; empty for a kind that mvakit reads
    is_model: bool = False


def _network(name: str, library: str) -> Kind:
    advice = f"Score the events with {library}, and give those scores as a friend of the events."
    return Kind(name, advice, is_model=True)


def _convertible(name: str, *lines: str, where: str = "") -> Kind:
    """FILE stands for the file's name."""
    code = "".join(f"\n    {line}" for line in lines)
    return Kind(name, f"Convert it to ONNX in Python{where}:{code}", is_model=True)


_KERAS_EXPORT = (
    "net([keras.ops.zeros((1, *i.shape[1:]), i.dtype) for i in net.inputs]); "
    "net.export('net.onnx', format='onnx')"
)
_TORCH_EXPORT = "torch.onnx.export(net.eval(), (torch.zeros(2, N),), 'net.onnx', {})"
_N = ", with the number of its features as N"
_CONVERT = "Convert it to Parquet, ROOT, HDF5 or FITS."
_REDUCE = "Write the quantities that you need to a table in ROOT, HDF5 or Parquet."
_SAVE_MODEL = "Save the model with save_model."

ROOT = Kind("a ROOT file")
PARQUET = Kind("a Parquet file")
HDF5 = Kind("an HDF5 file")
FITS = Kind("a FITS file")
SQLITE = Kind("an SQLite database")
NPY = Kind("a NumPy .npy file")
NPZ = Kind("a NumPy .npz archive")
MVA = Kind("a model of mvakit", is_model=True)
TMVA = Kind("a weight file of TMVA", is_model=True)
XGBOOST = Kind("a model of XGBoost", is_model=True)
LIGHTGBM = Kind("a model of LightGBM", is_model=True)
ONNX = Kind("an ONNX model", is_model=True)
KERAS = _convertible(
    "a Keras model",
    f"import keras; net = keras.models.load_model(FILE, compile=False); {_KERAS_EXPORT}",
)
_KERAS_WEIGHTS = _convertible(
    "the weights of a Keras model",
    f"import keras; net.load_weights(FILE); {_KERAS_EXPORT}",
    where=", after building the network as `net`",
)
_KERAS_LAYERS = _convertible(
    "the description of a Keras model",
    "import keras; net = keras.models.model_from_json(open(FILE).read()); "
    f"net.load_weights(WEIGHTS); {_KERAS_EXPORT}",
    where=", with the file of its weights as WEIGHTS",
)
PYTORCH = _convertible(
    "a file of PyTorch",
    "import torch; saved = torch.load(FILE, 'cpu', weights_only=False); "
    "net.load_state_dict(saved) if isinstance(saved, dict) else (net := saved); "
    + _TORCH_EXPORT.format("dynamic_shapes=[{0: 'events'}], external_data=False"),
    where=f"{_N}. If it holds only weights, first build the network as `net`. Loading can run any "
    "code, so do this only with a file that you trust",
)
_TORCHSCRIPT = _convertible(
    "a TorchScript file of PyTorch",
    "import torch; net = torch.jit.load(FILE, 'cpu'); "
    + _TORCH_EXPORT.format("dynamo=False, input_names=['x'], dynamic_axes={'x': {0: 'events'}}"),
    where=_N,
)
_TORCH_PROGRAM = _convertible(
    "an exported program of PyTorch",
    "import torch; torch.onnx.export(torch.export.load(FILE), f='net.onnx', external_data=False)",
)
PICKLE = Kind(
    "a pickle",
    "A pickle can run any code, so open it yourself. Then call to_parquet (a DataFrame), "
    "save_model (XGBoost, LightGBM) or mvakit.load (scikit-learn).",
)
_CATBOOST, _CATBOOST_JSON = (
    _convertible(
        "a model of CatBoost",
        f"import catboost; catboost.CatBoost().load_model(FILE, '{form}')"
        ".save_model('net.onnx', format='onnx')",
    )
    for form in ("cbm", "json")
)
_SPREADSHEET = Kind("a spreadsheet", "Save the sheet as CSV.")
ZIP = Kind("a zip archive", "Unpack it.")

_TEXT = rb"(\xef\xbb\xbf)?\s*"
_JSON = _TEXT + rb'\{\s*(?=")'
# The first pattern that matches the start of a file decides.
_STARTS: dict[bytes, Kind] = {
    rb"root\0": ROOT,
    rb"PAR1": PARQUET,
    rb"\x89HDF(?=.*model_config\0)(?=.*model_weights\0)": KERAS,
    rb"\x89HDF((?=.*keras_version\0)(?=.*layer_names\0)|(?=.*layers\0)(?=.*vars\0))": (
        _KERAS_WEIGHTS
    ),
    rb"(|.{512}|.{1024}|.{2048}|.{4096})\x89HDF": HDF5,  # a user block may come first
    rb"SIMPLE  = ": FITS,
    rb"SQLite format 3\0": SQLITE,
    rb"\x93NUMPY": NPY,
    rb"ARROW1\0|FEA1|\xff{4}.{4}\x10\0{3}": Kind(
        "an Arrow or Feather file", "Convert it: pandas.read_feather(FILE).to_parquet(NEW)."
    ),
    rb"\x80\x02\x8a\x0al\xfc\x9cF": PYTORCH,  # its format before 1.6
    rb"\x80[\x02-\x05]": PICKLE,
    rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]": ONNX,
    rb'.{4}\0{4}\{".*"data_offsets"': _network("a safetensors file of weights", "its network"),
    rb".{3}\0TFL3": _network("a TensorFlow Lite model", "TensorFlow"),
    rb"CBM1.{3}\0": _CATBOOST,
    rb"#GEN -\*-": Kind("a text weight file of TMVA 3", "Train the model again.", True),
    rb"booster\[\d|" + _TEXT + rb'\[\s*\{\s*"nodeid"': Kind(
        "XGBoost's dump_model", _SAVE_MODEL, True
    ),
    _JSON + rb'"name":\s*"tree"': Kind("LightGBM's dump_model", _SAVE_MODEL, True),
    _JSON + rb'.*"(learner|gradient_booster)"\s*:|\{(L.{8}|l.{4}|I..|[iU].)learner': XGBOOST,
    _JSON + rb'.*"(keras_version|class_name)"\s*:': _KERAS_LAYERS,
    _JSON + rb'.*"(features_info|oblivious_trees|ctr_data)"\s*:': _CATBOOST_JSON,
    _TEXT + rb'(\[\s*)?\{\s*"[^"]*"\s*:': Kind(
        "a JSON file", "If it holds events, convert it: pandas.read_json(FILE).to_parquet(NEW)."
    ),
    _TEXT + rb"tree\s+version=v\d": LIGHTGBM,
    _TEXT + rb"(<.*)?<MethodSetup": TMVA,
    _TEXT + rb"(<.*)?<LesHouchesEvents": Kind("a Les Houches event file", _REDUCE),
    _TEXT + rb"(<.*)?<VOTABLE": Kind(
        "a VOTable", 'Convert it: astropy.table.Table.read(FILE).write("NEW.fits").'
    ),
    _TEXT + rb"(?i:<!doctype html|<html)": Kind(
        "a web page", "If you downloaded it, the address or the login was wrong."
    ),
    _TEXT + rb"HepMC::": Kind("a HepMC event record", _REDUCE),
    rb"version https://git-lfs": Kind("a pointer of Git LFS", "Fetch the file: git lfs pull"),
    rb"\[i3\]": Kind("an I3 file of IceCube", "Write its tables with IceTray's I3HDFWriter."),
    rb"\x37\x8a\x1f\xd4": Kind("an EventIO file", "Reduce it with ctapipe-process."),
    rb"(.{4})?RUNH\0": Kind("a particle file of CORSIKA", _REDUCE),
    rb"CDF[\x01\x02\x05]": Kind("a classic netCDF file", _CONVERT),
    rb"MATLAB 5": Kind("a MATLAB file", _CONVERT),
    rb".{8}DUCK.\0": Kind("a DuckDB database", _CONVERT),
    rb"RD[XA][23]\n|X\n\0\0\0[\x02\x03]": Kind("a data file of R", _CONVERT),
    rb"\xd0\xcf\x11\xe0": _SPREADSHEET,
    rb"%PDF-\d": Kind("a PDF document", "Give a table of events or a model."),
    rb"\x89PNG|\xff\xd8\xff": Kind("a picture", "Give a table of events or a model."),
    rb".{257}ustar(\0|  \0)": Kind("a tar archive", "Unpack it."),
    rb"\x28\xb5\x2f\xfd": Kind("packed with Zstandard", "Unpack it."),
    rb"\x04\x22\x4d\x18": Kind("packed with LZ4", "Unpack it."),
    rb"7z\xbc\xaf|Rar!\x1a": Kind("a 7z or RAR archive", "Unpack it."),
}
# The same for a zip archive, and the names of its members.
_MEMBERS: dict[str, Kind] = {
    r"model\.json": MVA,
    r"model\.weights\.(h5|npz)": KERAS,
    r".*/(archive_format|serialized_exported_program\.json)": _TORCH_PROGRAM,
    r".*/constants\.pkl": _TORCHSCRIPT,
    r".*/data\.pkl": PYTORCH,
    r"xl/workbook\..*|content\.xml": _SPREADSHEET,
    r".*\.npy": NPZ,
}


def kind_of(file: IO[bytes]) -> Kind | None:
    """The kind of an open file. None for a text table, and for anything else that is unknown."""
    start = file.read(_N_START_BYTES)
    if not start.startswith(b"PK\3\4"):
        found = (kind for pattern, kind in _STARTS.items() if re.match(pattern, start, re.DOTALL))
        return next(found, None)
    with suppress(zipfile.BadZipFile):
        names = zipfile.ZipFile(file).namelist()
        for pattern, kind in _MEMBERS.items():
            if any(re.fullmatch(pattern, name) for name in names):
                return kind
        return ZIP
    return None
