"""`--copy` keeps all of its input, and the libraries that wrote the input read the copy."""

from importlib import import_module

import h5py
import hdf5plugin
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Table
from commands import mvakit, refused, save_events, save_model
from numpy.testing import assert_allclose, assert_array_equal

from mvakit.apply.copying import hdf5
from mvakit.folds import FoldRule
from mvakit.model.contents import Grouping
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.predictors.linear import Linear

COPY = "apply model.mva in.h5 --copy -o out.h5 --compute 'high=score>100'"


@pytest.fixture(autouse=True)
def events(here):
    save_model()
    return save_events("in.parquet")


def assert_survives(original, copy):
    """Every group, attribute, filter and value of the one HDF5 file is in the other."""
    with h5py.File(original) as before, h5py.File(copy) as after:
        names, copied_names = ["/"], ["/"]
        before.visit(names.append)
        after.visit(copied_names.append)
        for name in names:
            old, new = before[name], after[name]
            for key in old.attrs:
                assert old.attrs.get_id(key).get_type() == new.attrs.get_id(key).get_type()
                assert repr(attribute(old, key)) == repr(attribute(new, key))
            if isinstance(old, h5py.Dataset):
                assert (old.chunks, old.maxshape) == (new.chunks, new.maxshape)
                assert filters(old) == filters(new)
                old, new = contents(old), contents(new)
                for field in old.dtype.names or [...]:
                    assert old[field].dtype == new[field].dtype
                    assert_array_equal(old[field], new[field])
    return sorted(set(copied_names) - set(names))


def has_bits(stored):
    """Whether it holds booleans of PyTables, which h5py may be unable to convert."""
    return stored.get_type().detect_class(h5py.h5t.BITFIELD)


def attribute(item, key):
    if not has_bits(stored := item.attrs.get_id(key)):
        return item.attrs[key]
    stored.read(values := np.empty(stored.shape, stored.dtype), stored.get_type())
    return values


def contents(dataset):
    if not has_bits(stored := dataset.id):
        return dataset[()]
    values = np.empty(stored.shape, stored.dtype)
    stored.read(h5py.h5s.ALL, h5py.h5s.ALL, values, stored.get_type())
    return values


def filters(dataset):
    settings = dataset.id.get_create_plist()
    return [settings.get_filter(k)[0] for k in range(settings.get_nfilters())]


def test_a_group_of_columns_gains_datasets(events):
    with h5py.File("in.h5", "w", userblock_size=512) as file:
        for name in "a", "b", "event":
            file.create_dataset(f"events/{name}", data=events[name], compression="gzip")
        file["runs/ontime"], file.attrs["sample_fraction"] = [1.0, 2.0], 0.5
    mvakit(f"{COPY} --tree events --keep a")
    assert assert_survives("in.h5", "out.h5") == ["events/high", "events/score"]
    with h5py.File("out.h5") as file:
        assert_allclose(file["events/score"], events.score)


@pytest.mark.parametrize("text", ["S4", h5py.string_dtype()])
def test_compound_tables_gain_fields(events, text):
    fields = [("a", ">f4"), ("text", text), ("b", "f8"), ("event", "i8"), ("image", "u1", (2, 2))]
    rows = np.ones(len(events), np.dtype(fields, align=True))
    rows["a"], rows["b"], rows["event"], rows["text"] = events.a, events.b, events.event, b"full"
    with h5py.File("in.h5", "w") as file:
        for number, part in enumerate([rows[:300], rows[:0], rows[300:]]):
            options = {"compression": "gzip", "shuffle": True, "maxshape": (None,)}
            table = file.create_dataset(f"dl1/tel_{number}", data=part, **options)
            table.attrs.update(unit="m", empty=h5py.Empty("f"), edges=[1, 2], names=["x", "y"])
    mvakit(f"{COPY} --tree 'dl1/tel_*'")
    assert assert_survives("in.h5", "out.h5") == []
    with h5py.File("out.h5") as file:
        found = np.concatenate([table[:] for table in file["dl1"].values()])
    assert_allclose(found["score"], events.score)
    assert_array_equal(found["high"], events.score > 100)


@pytest.mark.parametrize("library", ["blosc:zstd", "blosc2:zstd", "blosc2:lz4", "zlib", "bzip2"])
def test_pytables_reads_its_table_with_the_new_columns(events, library):
    tables = pytest.importorskip("tables")
    rows = events.drop(columns="score").assign(flag=True, text=b"full")
    rows = rows.to_records(index=False, column_dtypes={"text": "S4"})
    packed = tables.Filters(5, library, fletcher32=library == "blosc:zstd")
    with tables.open_file("in.h5", "w") as file:
        table = file.create_table("/", "images", rows, "Title", packed)
        table.attrs.a_UNIT, table.attrs.nothing, table.attrs.pickled = "µm", "", {"n": 1}
    mvakit(COPY)
    assert_survives("in.h5", "out.h5")
    with tables.open_file("out.h5") as file:
        table = file.root.images
        assert (table.filters, table.title) == (packed, "Title")
        assert (table.attrs.a_UNIT, table.attrs.pickled) == ("µm", {"n": 1})
        assert (table.coltypes["flag"], table.coltypes["high"]) == ("bool", "bool")
        assert_allclose(table.read_where("high")["score"], events.score[events.score > 100])
        assert set(table.col("text")) == {b"full"}


@pytest.mark.parametrize("name", ["Bitshuffle", "Blosc", "Blosc2", "BZip2", "LZ4", "Zstd", "lzf"])
def test_a_table_keeps_any_filter(events, name):
    rows = events.drop(columns="score").to_records(index=False)
    with h5py.File("in.h5", "w") as file:
        packing = name if name == "lzf" else getattr(hdf5plugin, name)()
        file.create_dataset("table", data=rows, compression=packing, chunks=(300,))
    mvakit(COPY)
    assert_survives("in.h5", "out.h5")


@pytest.mark.parametrize("fault", ["unreadable", "changed"])
def test_a_copy_that_does_not_read_back_gets_no_name(events, monkeypatch, fault):
    with h5py.File("in.h5", "w") as file:
        file["table"] = events.drop(columns="score").to_records(index=False)
    write = hdf5.Hdf5Copy._write

    def faulty(copy, new_columns, output):
        write(copy, new_columns, output)
        data = output.read_bytes()
        changed = data.replace(events.a.to_numpy()[-1].tobytes(), bytes(4))
        output.write_bytes(changed if fault == "changed" else data[:-100])

    monkeypatch.setattr(hdf5.Hdf5Copy, "_write", faulty)
    assert "does not read back" in refused(COPY)


@pytest.mark.parametrize("ending", ["fits", "fits.gz"])
def test_fits_keeps_its_other_extensions_cards_and_heap(events, ending):
    hits = np.fromiter((np.arange(k % 3.0) for k in range(len(events))), object)
    table = Table.from_pandas(events.drop(columns="score"), units={"a": "TeV"})
    table["hits"], table.meta["OBS_ID"] = hits, 103
    parts = [
        fits.table_to_hdu(part) for part in (table[:300], Table({"START": [1.0]}), table[300:])
    ]
    parts[0].name, parts[1].name, parts[2].name = "EARLY", "GTI", "LATE"
    fits.HDUList([fits.PrimaryHDU(np.eye(3)), *parts[::-1]]).writeto(f"in.{ending}", checksum=True)
    mvakit(f"apply model.mva in.{ending} --tree '[EL]*' --copy -o out --compute 'twice=2*hits'")
    with fits.open(f"in.{ending}") as before, fits.open(f"out/in.{ending}") as after:
        after.verify("exception")
        assert all(hdu.verify_checksum() == hdu.verify_datasum() == 1 for hdu in after)
        assert all(fits.HDUDiff(before[k], after[k]).identical for k in (0, "GTI"))
        assert (after["LATE"].header["OBS_ID"], after["LATE"].columns["a"].unit) == (103, "TeV")
        for name, rows in ("EARLY", slice(300)), ("LATE", slice(300, None)):
            data = after[name].data
            assert_allclose(data["score"], events.score[rows])
            assert_array_equal(data["event"], events.event[rows])
            assert_array_equal(np.concatenate(data["hits"]), np.concatenate(hits[rows]))
            assert_array_equal(np.concatenate(data["twice"]), 2 * np.concatenate(hits[rows]))
    assert "has 'a' already" in refused(
        f"apply model.mva in.{ending} --tree LATE --copy -o b --name A"
    )


def test_fits_with_cards_that_bend_the_standard_is_read_and_copied(events, here):
    table = Table.from_pandas(events.drop(columns="score"))
    table.meta.update(OBJECT="Crab Nebula", comments=["Wurzburg"])
    table.write(path := here / "in.fits")
    bent = path.read_bytes().replace(b"'Crab Nebula'", b" Crab Nebula ").replace(b"Wu", b"W\xfc", 1)
    path.write_bytes(bent)
    assert "Warning" not in mvakit("apply model.mva in.fits --copy -o out.fits")
    assert_allclose(Table.read("out.fits")["score"], events.score)


@pytest.mark.slow
@pytest.mark.external
@pytest.mark.parametrize("name", ["copy.fits", "copy.fits.gz"])
def test_gammapy_opens_a_copied_event_list(shared, name):
    path = shared / "data/fact/20131103_103_dl3.fits"
    save_model("model.mva", ("ENERGY", "DEC"))
    mvakit(f"apply model.mva {path} --copy -o {name} --average-folds --name GAMMANESS")
    data = import_module("gammapy.data")
    before, after = data.EventList.read(path), data.EventList.read(name, checksum=True)
    assert (after.energy == before.energy).all() and (after.time == before.time).all()
    assert data.GTI.read(name).time_sum == data.GTI.read(path).time_sum
    assert_allclose(
        after.table["GAMMANESS"], 50 + after.energy.value + 10 * after.radec.dec.deg, 1e-6
    )


def test_astropy_reads_its_table_with_the_new_columns(events):
    table = Table.from_pandas(events.drop(columns="score"), units={"a": "m"})
    table.write("in.h5", path="images", serialize_meta=True)
    mvakit(COPY)
    found = Table.read("out.h5", path="images")
    assert found["a"].unit == "m"
    assert_allclose(found["score"], events.score)


def test_parquet_keeps_its_types_metadata_codecs_and_row_groups(events):
    frame = events.drop(columns="score").set_index(pd.Index(range(0, 2000, 2), name="row"))
    frame = frame.assign(kind=pd.Categorical(["g", "p"] * 500), time=pd.Timestamp("2020-01-01"))
    table = pa.table(frame).append_column("hits", pa.array([[{"q": 1}], None] * 500))
    codecs = {"a": "zstd", "b": "none", "event": "gzip", "hits.list.element.q": "lz4"}
    pq.write_table(table, "in.parquet", row_group_size=300, compression=codecs)
    mvakit("apply model.mva in.parquet --copy -o copies")
    before, after = pq.ParquetFile("in.parquet"), pq.ParquetFile("copies/in.parquet")
    assert after.read().drop_columns("score").equals(before.read(), check_metadata=True)
    assert_allclose(after.read()["score"], events.score)
    assert after.num_row_groups == before.num_row_groups == 4
    old, new = (file.metadata.row_group(0).to_dict()["columns"] for file in (before, after))
    assert [c["compression"] for c in old] == [c["compression"] for c in new[:-1]]
    assert pd.read_parquet("copies/in.parquet").index.equals(frame.index)


def test_a_file_without_events_is_copied():
    save_events("none.parquet", 0)
    mvakit("apply model.mva none.parquet --copy -o out.parquet")
    assert list(pd.read_parquet("out.parquet")) == ["a", "b", "event", "score"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("in.parquet -o out.parquet --name a", "has 'a' already"),
        ("in.parquet -o out.parquet --define a=b --keep a", "has 'a' already"),
        ("in.parquet -o out.h5", "has its format, parquet"),
        ("in.parquet in.parquet -o out.parquet", "one file for each input"),
        ("in.parquet -o . --force", "one of the inputs"),
        ("in.csv -o out.csv", "takes HDF5, Parquet and FITS"),
    ],
)
def test_a_copy_that_cannot_be_made_is_refused(events, arguments, words):
    events.to_csv("in.csv")
    assert words in refused(f"apply model.mva --copy {arguments}")


def test_a_dataframe_in_hdf5_is_refused(events):
    pytest.importorskip("tables")
    events.drop(columns="score").to_hdf("in.h5", key="events", format="table")
    assert "pandas' own form" in refused(COPY)


@pytest.mark.slow
@pytest.mark.external
def test_a_fact_file_survives(shared, monkeypatch):
    path = shared / "data/fact/gamma.hdf5"
    save_model("model.mva", ("size", "width"))
    mvakit(f"apply model.mva {path} --copy -o copies --average-folds")
    assert assert_survives(path, "copies/gamma.hdf5") == ["events/score"]
    # pyfact looks for this function where PyTables no longer has it.
    monkeypatch.setattr("tables.filters.blosc_compressor_list", lambda: ["zstd"], raising=False)
    found = import_module("fact.io").read_h5py("copies/gamma.hdf5", key="events")
    assert_allclose(found.score, 50 + found["size"] + 10 * found.width, 1e-6)


@pytest.mark.slow
def test_a_cta_file_survives_and_its_telescopes_are_combined(shared):
    tables = pytest.importorskip("tables")
    path, tree = shared / "data/cta/cta_gammas_diffuse.dl1.h5", "/dl1/event/telescope/parameters"
    rule = FoldRule("expression", expressions=("obs_id", "event_id"))
    parts = Inputs(("hillas_length",)), (Linear([[1]], [0]),), "value"
    Model(*parts, fold_rule=rule, grouping=Grouping("hillas_intensity")).save("cta.mva")
    truth = "--friend :simulation/event/subarray/shower --friend-by obs_id,event_id"
    mvakit(
        f"apply cta.mva {path} --tree '{tree}/tel_*' {truth} --keep true_energy --copy -o out.h5"
    )
    assert assert_survives(path, "out.h5") == []
    with tables.open_file("out.h5") as file:
        rows = pd.concat(pd.DataFrame(table[:]) for table in file.get_node(tree)).dropna(
            subset="score"
        )
        showers = pd.DataFrame(file.root.simulation.event.subarray.shower[:])
    assert_allclose(rows.score, rows.hillas_length, 1e-6)
    sums = rows.assign(moment=rows.score * rows.hillas_intensity).groupby(["obs_id", "event_id"])
    assert_allclose(
        rows.score_event, sums.moment.transform("sum") / sums.hillas_intensity.transform("sum")
    )
    joined = rows.merge(showers, on=["obs_id", "event_id"])
    assert_array_equal(joined.true_energy_x, joined.true_energy_y)
