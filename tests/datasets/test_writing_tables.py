import csv
import errno
import io
import os
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from hcep_core import HcepError
from hcep_core.files.tables import MAX_SHEET_ROWS, table_bytes, to_csv
from hcep_core.files.writing import check_table_path, write_table

RECORDS = [
    {"row": 0, "file": 'é, "a".png', "label": "=1+1", "concepts": ["@a", "a/b"]},
    {"row": 1, "file": "#N/A", "label": None, "concepts": []},
]


def sheet_of(rows):
    return openpyxl.load_workbook(io.BytesIO(table_bytes(".xlsx", rows))).active


def test_csv_is_marked_as_unicode_and_holds_no_formulas():
    data = table_bytes(".csv", RECORDS)
    assert data.startswith(b"\xef\xbb\xbfrow,file,label,concepts\r\n")
    rows = list(csv.reader(io.StringIO(data.decode())))
    assert rows[1:] == [["0", 'é, "a".png', "'=1+1", "'@a; a/b"], ["1", "#N/A", "", ""]]


def test_parquet_keeps_lists_and_types_its_empty_columns(tmp_path):
    write_table(tmp_path / "a.PARQUET", RECORDS)
    assert pyarrow.parquet.read_table(tmp_path / "a.PARQUET").to_pylist() == RECORDS
    schema = pyarrow.parquet.read_schema(io.BytesIO(table_bytes(".parquet", RECORDS[1:])))
    assert schema.field("label").type == schema.field("concepts").type.value_type == pyarrow.string()


def test_text_stays_text_in_a_workbook():
    sheet = sheet_of(RECORDS)
    assert list(sheet.values)[1:] == [(0, 'é, "a".png', "=1+1", "@a; a/b"), (1, "#N/A", None, None)]
    assert sheet["C2"].data_type == sheet["B3"].data_type == "s"


def test_characters_that_xml_lacks_are_replaced():
    assert sheet_of([{"a": "x\x00\x1b\uffff\udc80\ty"}])["A2"].value == "x\ufffd\ufffd\ufffd\ufffd\ty"


def test_a_name_is_not_taken_for_an_excel_escape():
    rows = [{"file": "tile_x0100_y0200.png"}]
    assert sheet_of(rows)["A2"].value == "tile_x0100_y0200.png"
    with zipfile.ZipFile(io.BytesIO(table_bytes(".xlsx", rows))) as book:
        assert not any(b"_x0100_" in book.read(name) for name in book.namelist())


@pytest.mark.parametrize(
    ("suffix", "rows", "message"),
    [
        (".xlsx", [{"a": 1}] * (MAX_SHEET_ROWS + 1), "holds 1,048,575 rows"),
        (".xlsx", [{"a": ["x" * 20_000] * 2}], "'a' in row 0"),
        (".parquet", [{"a": 1}, {"a": "x"}], "column 'a'"),
        (".json", RECORDS, r"\.csv, \.xlsx or \.parquet"),
    ],
)
def test_what_a_format_cannot_hold(suffix, rows, message):
    with pytest.raises(HcepError, match=message):
        table_bytes(suffix, rows)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_no_records(suffix):
    assert table_bytes(suffix, [])


@pytest.mark.parametrize("name", ["a.txt", "a", "nowhere/a.csv", "folder.csv", "x" * 300 + ".csv"])
def test_bad_paths_are_refused_early_and_late(tmp_path, name):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(HcepError, match="cannot be"):
        check_table_path(tmp_path / name)
    with pytest.raises(HcepError, match="cannot be"):
        write_table(tmp_path / name, RECORDS)
    assert os.listdir(tmp_path) == ["folder.csv"]


def test_a_failed_write_leaves_the_file_whole(tmp_path, monkeypatch):
    def fill_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "a.csv"
    path.write_text("old")
    check_table_path(path)
    monkeypatch.setattr(os, "fsync", fill_disk)
    with pytest.raises(HcepError, match="No space left"):
        write_table(path, RECORDS)
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["a.csv"]


def test_csv_exports_hold_no_formulas():
    assert to_csv([{"=a": "=1+1", "b": -1.5}]).split() == ["'=a,b", "'=1+1,-1.5"]
