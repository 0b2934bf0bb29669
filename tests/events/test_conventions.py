"""Files read as the libraries that wrote them read them."""

from itertools import permutations

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from event_files import read, write

from mvakit import Error
from mvakit.events import expand, open_events, trees


@pytest.mark.parametrize(
    "options", [{}, {"data_columns": True}, {"nan_rep": "?"}, {"encoding": "latin-1"}]
)
def test_missing_text_in_a_pandas_table_is_missing(tmp_path, options):
    frame = pd.DataFrame({"kind": ["g", None, "µ"]})
    frame.to_hdf(path := tmp_path / "a.h5", key="df", format="table", **options)
    assert read(path) == {"kind": ["g", None, "µ"]}


@pytest.mark.parametrize("form", ["fixed", "table"])
def test_a_series_is_a_table_of_one_column(tmp_path, form):
    path = tmp_path / "a.h5"
    pd.Series([0.5, 2], name="w").to_hdf(path, key="named", format=form)
    pd.Series([3, 4]).to_hdf(path, key="unnamed", format=form)
    assert read(path, tree="named") == {"w": [0.5, 2]}
    assert read(path, tree="unnamed") == {"values": [3, 4]}


def test_an_object_that_is_no_table_says_so_only_when_a_column_is_wanted(tmp_path):
    columns = pd.MultiIndex.from_tuples([("a", "x"), ("a", "y")])
    pd.DataFrame([[1, 2]], columns=columns).to_hdf(path := tmp_path / "a.h5", key="df")
    assert "not a plain DataFrame" in open_events(path).layout
    with pytest.raises(Error, match="not a plain DataFrame"):
        read(path, ["x"])


@pytest.mark.parametrize("ending", ["h5", "parquet", "csv"])
def test_an_empty_dataframe_gives_no_events_whatever_is_asked(tmp_path, ending):
    frame, path = pd.DataFrame({"x": [1.0]})[:0], tmp_path / f"a.{ending}"
    save = {"h5": lambda p: frame.to_hdf(p, key="df"), "parquet": frame.to_parquet}
    save.get(ending, frame.to_csv)(path)
    assert read(path, ["x", "y"]) == {"x": [], "y": []}


@pytest.mark.parametrize("axes", list(permutations([1, 2, 3])))
def test_a_tensor_is_read_as_it_was_given_in_any_memory_order(tmp_path, axes):
    images = np.arange(48.0).reshape(2, 2, 3, 4).transpose(0, *axes)
    permutation = [axis - 1 for axis in axes]
    stored = pa.FixedSizeListArray.from_arrays(pa.array(np.arange(48.0)), 24)
    tensor_type = pa.fixed_shape_tensor(pa.float64(), (2, 3, 4), permutation=permutation)
    column = pa.ExtensionArray.from_storage(tensor_type, stored)
    pq.write_table(pa.table({"image": column}), path := tmp_path / "a.parquet")
    assert open_events(path).schema["image"].shape == images.shape[1:]
    assert read(path) == {"image": images.tolist()}
    if permutation == np.argsort(permutation).tolist():  # pyarrow garbles the two others
        np.testing.assert_array_equal(column.to_numpy_ndarray(), images)


def test_a_folder_of_parts_is_read_with_its_partitions_as_pyarrow_reads_it(tmp_path):
    table = pa.table(
        {"x": np.arange(5.0), "year": [2018, 2016, 2018, 999, 2016], "k": ["a/b", None, *"ccc"]}
    )
    pq.write_to_dataset(table, folder := tmp_path / "set.parquet", partition_cols=["year", "k"])
    (folder / "_SUCCESS").touch()
    assert expand("*.parquet", tmp_path) == expand("set.parquet/", tmp_path) == [str(folder)]
    expected = pytest.importorskip("pyarrow.dataset").dataset(folder, partitioning="hive")
    assert read(folder) == expected.to_table().to_pydict()
    assert read(folder, ["year"], 1, 3) == {"year": [2016, 2018]}
    before = open_events(folder).fingerprint
    (folder / "year=999").rename(folder / "year=998")
    assert open_events(folder).fingerprint != before
    (folder / "other.root").touch()
    with pytest.raises(Error, match="is a folder"):
        open_events(folder)


@pytest.mark.parametrize("prefix", ["CTAFIELD_1", "image"])
def test_ctapipes_fixed_point_columns_are_scaled_back(tmp_path, prefix):
    tables = pytest.importorskip("tables")
    stored = [[25, 1060, -32767], [-32768, 32767, 10]]
    rows = np.array(list(zip([1, 0], stored, strict=True)), [("ok", "?"), ("image", "i2", (3,))])
    keys = {"TRANSFORM_SCALE": 10.0, "TRANSFORM_OFFSET": 10, "TRANSFORM_DTYPE": "float32"}
    keys |= {"NAN_VALUE": -32767, "NEGINF_VALUE": -32768, "POSINF_VALUE": 32767}
    with tables.open_file(path := tmp_path / "a.h5", "w") as file:
        table = file.create_table("/", "images", rows)
        for key, value in keys.items():
            table.attrs[f"{prefix}_{key}"] = value
    events = open_events(path)
    assert [column.type for column in events.schema.values()] == ["bool", "float32[3]"]
    (chunk,) = events.chunks(["image", "ok"])
    np.testing.assert_array_equal(chunk.column("image"), [[1.5, 105, np.nan], [-np.inf, np.inf, 0]])
    assert chunk.column("ok").dtype == bool


def test_images_that_ctapipe_wrote_are_read_in_photoelectrons(shared):
    (chunk,) = open_events(shared / "cases/ctapipe_scaled_images.h5").chunks(["image", "peak_time"])
    assert 1.5 in chunk.column("image") and 10.5 in chunk.column("peak_time")
    assert np.isnan(chunk.column("image")).any()


def test_netcdfs_packed_numbers_are_unpacked_but_a_note_on_the_scale_is_left_alone(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.update(dict.fromkeys(["packed", "gaps", "weight"], np.array([4, -1], "i2")))
        file["packed"].attrs.update(scale_factor=0.5, add_offset=[10], _FillValue=-1)
        file["gaps"].attrs["_FillValue"], file["weight"].attrs["scale_factor"] = -1, 0.5
    assert read(path) == {"packed": [12, None], "gaps": [4, None], "weight": [4, -1]}


def test_icecubes_rows_that_do_not_exist_are_missing_and_make_no_pulse(tmp_path):
    def table(events, exists, **values):
        index = {"Run": 7, "Event": events, "SubEvent": 0, "SubEventStream": 0, "exists": exists}
        return pd.DataFrame(index | values).to_records(index=False)

    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["Fit"] = table([1, 2], [1, 0], zenith=[0.5, 0], status=[0, 0])
        file["Energy"] = table([1, 2], [0, 1], value=[0.0, 3])
        file["Pulses"] = table([1, 2, 2], [0, 1, 1], charge=[0.0, 1, 2])
        file["__I3Index__/Fit"] = table([1, 2], [1, 0], start=[0, 1])
    assert trees(path) == ["Energy", "Fit", "Pulses"]
    pulses = {"tree": "Pulses", "by": ["Run", "Event", "SubEvent"], "as": "list"}
    events = open_events(path, "Fit", friends=[{"tree": "Energy"}, pulses])
    assert read(events, ["Event", "exists", "zenith", "status", "value", "charge"]) == {
        "Event": [1, 2],
        "exists": [1, 0],
        "zenith": [0.5, None],
        "status": [0, None],
        "value": [None, 3],
        "charge": [[], [1, 2]],
    }


def test_a_column_that_astropy_masked_is_missing_there(tmp_path):
    from astropy.table import MaskedColumn, Table

    table = Table({"n": MaskedColumn([1, 2], mask=[False, True])})
    table.write(path := tmp_path / "a.h5", path="events", serialize_meta=True)
    assert read(path, ["n"]) == {"n": [1, None]}


@pytest.mark.parametrize("slots", [3, 40])
@pytest.mark.parametrize("ending", ["h5", "npy", "npz", "parquet", "fits"])
def test_padded_tables_give_the_valid_objects(tmp_path, ending, slots):
    tracks = np.ones((3, slots), [("d0", "f2"), ("hits", "u1"), ("valid", "?")])
    tracks["valid"], path, prefix = False, tmp_path / f"a.{ending}", ""
    tracks[0, :2], tracks[2, 2] = [(0.5, 0, True), (-2, 3, True)], (4, 5, True)
    if ending == "h5":
        with h5py.File(path, "w") as file:
            file["tracks"] = tracks
    elif ending in ("npy", "npz"):
        np.save(path, tracks) if ending == "npy" else np.savez(path, tracks)
    else:
        prefix = "trk_"
        columns = {prefix + name: tracks[name] for name in tracks.dtype.names}
        write(path, columns | {"image": np.ones((3, slots))})
        assert open_events(path).schema["image"].kind == "array"
    found = read(path, [f"{prefix}d0", f"{prefix}hits"])
    assert list(found.values()) == [[[0.5, -2], [], [4]], [[0, 3], [], [5]]]


def test_a_text_header_may_be_in_another_case_where_only_one_column_fits(tmp_path):
    (path := tmp_path / "a.csv").write_text("EVENT,Pt,eta,ETA\n1,2,3,4\n")
    assert read(path, ["pt", "PT", "eta", "ETA"]) == {"pt": [2], "PT": [2], "eta": [3], "ETA": [4]}
    with pytest.raises(Error, match="no column 'Eta'"):
        read(path, ["Eta"])
    events = open_events({"event": [1], "pT": [7]}, friends=[{"file": path, "by": "event"}])
    assert read(events, ["pT", "pt", "friend.pt"]) == {"pT": [7], "pt": [2], "friend.pt": [2]}
