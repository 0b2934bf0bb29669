"""FITS tables, against astropy."""

import gzip
import warnings

import awkward as ak
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from event_files import read, write
from hypothesis import given
from hypothesis import strategies as st

from mvakit import Error
from mvakit.events import Damaged, open_events, open_writer, source, trees
from mvakit.events.fits_headers import Checksum

INTEGERS = ["u1", "i2", "u2", "i4", "u4", "i8", "u8"]


def save(path, *tables, **options):
    """Each table is a list of columns, or an extension. The first is called EVENTS."""
    hdus = [fits.BinTableHDU.from_columns(t) if isinstance(t, list) else t for t in tables]
    hdus[0].name = hdus[0].name or "EVENTS"
    fits.HDUList([fits.PrimaryHDU(np.ones((3, 5))), *hdus]).writeto(path, **options)
    return path


def column(name, values, form="D", **keys):
    return fits.Column(name, form, array=values, **keys)


def lists(*items, dtype=float):
    return np.fromiter((np.array(item, dtype) for item in items), object)


def by_astropy(path, name="EVENTS"):
    with warnings.catch_warnings(action="error"), fits.open(path, checksum=True) as file:
        file.verify("exception")
        assert file[name].verify_checksum() == file[name].verify_datasum() == 1
    table = Table.read(path, name, memmap=False)
    table.convert_bytestring_to_unicode()
    return {
        name: [x.tolist() if isinstance(x, np.ndarray) else x for x in table[name].tolist()]
        for name in table.colnames
    }


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_every_type_is_read_as_astropy_reads_it(tmp_path, monkeypatch, name):
    monkeypatch.setattr(source, "CHUNK_EVENTS", 2)
    columns = [
        column("x", [0.5, -1, 3e30], "E", unit="TeV"),
        column("id", np.array([2**64 - 1, 0, 2**63], "u8"), "K", bzero=2**63),
        column("count", np.array([65535, 0, 7], "u2"), "I", bzero=2**15),
        column("ok", [True, False, True], "L"),
        column("bits", np.arange(33).reshape(3, 11) % 3 == 0, "11X"),
        column("kind", ["g", "had ron", "e"], "9A"),
        column("image", np.arange(18).reshape(3, 2, 3), "6J", dim="(3,2)"),
        column("hits", lists([1, 2], [], [3]), "PD()"),
        column("pixels", lists([], [4, 5, 6], [7], dtype="i2"), "QI()"),
    ]
    path = save(tmp_path / name, columns, [column("START", [1.0])], checksum=True)
    assert read(path) == by_astropy(path)
    assert read(path, ["hits", "x"], 1, 3)["hits"] == [[], [3]]
    assert open_events(path).schema["x"].unit == "TeV"
    assert trees(path) == ["EVENTS", "2"]


def test_scaled_and_null_values_follow_the_standard(tmp_path):
    stored = np.array([10, -32768, -5], "i2")
    columns = [column(name, stored, "I") for name in ("scaled", "gaps", "unsigned")]
    columns += [column("byte", np.array([0, 255, 128], "u1"), "B")]
    columns += [column("hits", lists([1, -9], [], [3], dtype="i4"), "PJ()")]
    table = fits.BinTableHDU.from_columns(columns)
    path = save(tmp_path / "a.fits", table)
    cards = {"TSCAL1": 0.5, "TZERO1": 100, "TZERO3": 2**15, "TZERO4": -128, "TSCAL5": 2}
    cards |= {"TNULL1": -32768, "TNULL2": -32768, "TNULL3": -32768, "TNULL5": -9}
    text = "".join(fits.Card(*card).image for card in cards.items()).encode() + b"END     "
    data = bytearray(path.read_bytes())
    at = data.rindex(b"END" + b" " * 77)
    data[at : at + len(text)] = text
    path.write_bytes(data)
    assert read(path) == {
        "scaled": [105, None, 97.5],
        "gaps": [10, None, -5],
        "unsigned": [32778, None, 32763],
        "byte": [-128, 127, 0],
        "hits": [[2, pytest.approx(np.nan, nan_ok=True)], [], [6]],
    }


def test_astropys_masked_columns_are_missing(tmp_path):
    columns = {k: MaskedColumn(np.array([1, 2, 3], k), mask=[0, 1, 0]) for k in [*INTEGERS, "f4"]}
    Table(columns).write(path := tmp_path / "a.fits")
    assert read(path) == {name: [1, None, 3] for name in columns}


def test_an_ascii_table_is_read(tmp_path):
    columns = [column("n", [1, 99], "I4", null="99"), column("x", [0.5, 1e9], "D12.4")]
    table = fits.TableHDU.from_columns([*columns, column("name", ["Crab", "M 87"], "A6")])
    expected = {"n": [1, None], "x": [0.5, 1e9], "name": ["Crab", "M 87"]}
    assert read(save(tmp_path / "a.fits", table)) == expected


def test_names_are_found_in_any_case_and_repeated_extensions_are_never_chosen_silently(tmp_path):
    parts = [fits.BinTableHDU.from_columns([column("ENERGY", [k])], name="EVENTS") for k in (1, 2)]
    assert read(save(tmp_path / "a.fits", parts[0]), ["energy"], tree="events") == {"energy": [1]}
    path = save(tmp_path / "b.fits", *parts)
    with pytest.raises(Error, match="holds 'EVENTS#1', 'EVENTS#2'"):
        open_events(path)
    assert read(path, tree="EVENTS*") == {"ENERGY": [1, 2]}


def test_public_files_are_read_as_astropy_reads_them(shared):
    for path in sorted(shared.glob("data/fact/*.fits")):
        for name in trees(path):
            expected, events = Table.read(path, name), open_events(path, name)
            for key in ("OBS_ID", "RA_PNT", "DEC_PNT") if name == "EVENTS" else ():
                expected[key] = expected.meta[key]
            assert read(events) == {n: expected[n].tolist() for n in expected.colnames}
            for stored in fits.getdata(path, name).columns:
                assert events.schema[stored.name].unit == (stored.unit or "")


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_astropy_reads_what_is_written(tmp_path, name):
    def chunk(k):
        numbers = {t: np.array([np.iinfo(t).min, np.iinfo(t).max - 1], t) for t in INTEGERS}
        return numbers | {
            "x": np.float32([k, 0.5]),
            "widened": np.array([1, k / 2]) if k else np.array([1, 0]),
            "gaps": np.ma.array([255, 3], mask=[False, k == 2], dtype="u1"),
            "ok": np.array([True, False]),
            "text": np.array(["a", "long " * 3 * k + "b"], object),
            "image": np.arange(12.0).reshape(2, 3, 2),
            "hits": ak.Array([[1.5] * k, [2.0]]),
            "pixels": ak.values_astype(ak.Array([[65535], []]), "u2"),
        }

    with open_writer(path := tmp_path / name, units={"x": "TeV"}) as writer:
        for k in range(3):
            writer.write(chunk(k))
    expected = {n: [x for k in range(3) for x in chunk(k)[n].tolist()] for n in chunk(0)}
    assert by_astropy(path) == read(path) == expected
    assert Table.read(path)["x"].unit == "TeV"
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_many_columns_and_no_events_are_written(tmp_path):
    path = write(tmp_path / "a.fits", {f"n{k}": np.empty(0, int) for k in range(100)})
    assert by_astropy(path) == {f"n{k}": [] for k in range(100)}


@pytest.mark.parametrize("names", [["θ"], ["energy", "ENERGY"], ["x" * 69]])
def test_a_name_that_fits_cannot_hold_is_refused(tmp_path, names):
    with pytest.raises(Error, match="FITS"):
        write(tmp_path / "a.fits", dict.fromkeys(names, np.ones(1)))


@given(st.lists(st.binary(max_size=30), max_size=5))
def test_the_checksum_is_the_sum_with_end_around_carry_however_the_bytes_are_cut(pieces):
    pieces.append(bytes(-sum(map(len, pieces)) % 4))
    checksum, expected = Checksum(), 0
    for piece in pieces:
        checksum.add(piece)
    for word in np.frombuffer(b"".join(pieces), ">u4").tolist():
        expected = sum(divmod(expected + word, 2**32))
    assert checksum.value == expected


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("fault", ["header cut", "rows cut", "changed", "width"])
def test_a_cut_or_changed_file_is_damaged(tmp_path, packed, fault):
    data = write(tmp_path / "a.fits", {"x": np.arange(1000.0)}).read_bytes()
    data = {
        "header cut": data[:3500],
        "rows cut": data[:9000],
        "changed": data[:9000] + b"\1" + data[9001:],
        "width": data.replace(b"'D       '", b"'E       '"),
    }[fault]
    (path := tmp_path / "b.fits").write_bytes(gzip.compress(data) if packed else data)
    with pytest.raises(Damaged, match=r"b\.fits.* is damaged"):
        read(path)


@pytest.mark.filterwarnings("ignore:.*sum verification failed")
def test_the_advice_on_a_stale_checksum_works(tmp_path):
    from astropy.io.fits.scripts import fitscheck

    path = write(tmp_path / "a.fits", {"x": np.array([1.0])})
    path.write_bytes(path.read_bytes().replace(np.array(1, ">f8").tobytes(), b"@" + bytes(7)))
    with pytest.raises(Damaged, match="fitscheck --force"):
        read(path)
    fitscheck.main(["--force", str(path)])
    assert read(path) == {"x": [2]}


def test_images_and_compressed_tables_are_named(tmp_path):
    with pytest.raises(Error, match="no table, only images"):
        open_events(save(tmp_path / "a.fits", fits.CompImageHDU(np.ones((9, 9)))))
    table = fits.BinTableHDU.from_columns([column("x", [1])], fits.Header({"ZTABLE": True}))
    with pytest.raises(Error, match="funpack"):
        open_events(save(tmp_path / "b.fits", table))
