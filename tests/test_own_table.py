"""The user's table comes back with only its labels changed."""

import codecs
import csv
import io
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dmlp_cli.data.tables.rewriting import rewrite_table
from dmlp_cli.settings import TableOptions
from tests.helpers import dmlp, make_images, read_rows, write_table
from tests.reviewing import edit_table

# Each has @ for the first row's label, which is cat and becomes dog.
TEXTS = {
    "notes.csv": 'Stock\r\n\r\nprice;label;id\r\n"1;\r\n5";@; 1.jpg \r\n\r\n007;dog;"2.jpg"',
    "bare.csv": ",1.jpg,@\n,2.jpg,dog\n",
    "twins.tsv": "id\tbefore\tlabel\n1.jpg\tcat\t@\n2.jpg\tdog\tdog\n",
    "list.txt": "my 1.jpg  @ \n2.jpg dog\n",
    "rows.jsonl": '{"id":"1.jpg","x":{"label":1.50},"label":"@"}\n\n{"id":"é.jpg","label":"dog"}\n',
    "rows.json": '[\n {"label" : "@",\n  "id": "{1}.jpg"},\n {"id": "2.jpg", "label": "dog"}\n]',
}


def rewritten(name, content, label="dog", encoding=None):
    Path(name).write_bytes(content)
    rewrite_table(Path(name), TableOptions(encoding=encoding), {0: label}, Path("out"))
    return Path("out").read_bytes()


@pytest.mark.parametrize("label", ["dog", "fox"])
@pytest.mark.parametrize("name", TEXTS)
def test_text(name, label):
    assert rewritten(name, TEXTS[name].replace("@", "cat").encode(), label) == TEXTS[name].replace("@", label).encode()


@pytest.mark.parametrize(
    ("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be"), (b"", "cp1252")]
)
def test_encodings(mark, encoding):
    before, after = (mark + f"id,label\n1.jpg,{label}\n".encode(encoding) for label in ("chá", "pão"))
    assert rewritten("a.csv", before, "pão", encoding) == after


def test_a_column_for_each_class():
    assert rewritten("a.csv", b"id, cat, dog\n1, 1, 0\n2, 0, 1\n") == b"id, cat, dog\n1, 0, 1\n2, 0, 1\n"


@settings(deadline=None, max_examples=40, derandomize=True)
@given(notes=st.lists(st.text('a,;" \n'), min_size=2, max_size=4), delimiter=st.sampled_from(",;\t"))
def test_any_other_cell_is_kept(tmp_path_factory, notes, delimiter):
    def text(first):
        rows = [(note, "dog" if row else first, f"{row}.jpg") for row, note in enumerate(notes)]
        csv.writer(file := io.StringIO(), delimiter=delimiter).writerows([("note", "label", "id"), *rows])
        return file.getvalue().encode()

    folder = tmp_path_factory.mktemp("table")
    (folder / "a.csv").write_bytes(text("cat"))
    rewrite_table(folder / "a.csv", TableOptions(), {0: 'a "b"'}, folder / "out")
    assert (folder / "out").read_bytes() == text('a "b"')


def test_workbook():
    book = openpyxl.Workbook()
    for row in [("id", "label", "total"), ("1.jpg", "cat", "=1+1"), ("2.jpg", "dog", 2.5)]:
        book.active.append(row)
    book.save("a.xlsx")
    rewrite_table(Path("a.xlsx"), TableOptions(), {0: "dog", 1: "=x"}, Path("b.xlsx"))
    sheet = openpyxl.load_workbook("b.xlsx").active
    assert list(sheet.values)[1:] == [("1.jpg", "dog", "=1+1"), ("2.jpg", "=x", 2.5)] and sheet["B3"].data_type == "s"


def test_parquet_keeps_its_types():
    def table(*labels):
        return pa.table({"id": ["a", "b"], "label": pa.array(labels, pa.int8()), "vector": [[0.5], [1.5]]})

    pq.write_table(table(1, 2), "a.parquet")
    rewrite_table(Path("a.parquet"), TableOptions(), {0: "2", 1: "7"}, Path("b.parquet"))
    assert pq.read_table("b.parquet").equals(table(2, 7))


def test_export_keeps_the_given_label_of_a_row_for_review():
    case = make_images(Path())
    dmlp("features", "images", "--labels", case.noisy, "--encoder", "pixels").ok()
    dmlp("purify", "--val", case.clean).ok()
    first, second = [row for row in range(20, 90) if case.given[row] != case.true[row]][:2]
    third = ({"red", "green", "blue"} - {case.given[second], case.true[second]}).pop()
    changes = {case.ids[first]: {"action": "review"}, case.ids[second]: {"action": "review", "label": third}}
    edit_table(Path("purified/labels.csv"), changes)
    dmlp("export", "--format", "table").ok()
    expected = dict(enumerate(case.true)) | {first: case.given[first], second: third}
    assert [row["label"] for row in read_rows("corrected/noisy.csv")] == list(expected.values())
    dmlp("export", "--format", "table", "--out", ".", "--overwrite").refused("input")
    write_table(case.noisy, zip(case.ids, case.true, strict=True))
    dmlp("export", "--format", "table").refused("changed", "dmlp purify")


def test_class_folders_get_a_new_table_that_purify_reads(tmp_path):
    case = make_images(tmp_path, noise=0, class_folders=True)
    dmlp("features", case.source, "--encoder", "pixels").ok(), dmlp("purify").ok()
    first, second, *_ = rows = read_rows("purified/labels.csv")
    other = next(row["label"] for row in rows if row["label"] != first["label"])
    edit_table("purified/labels.csv", {first["id"]: {"label": other}, second["id"]: {"action": "drop"}})
    dmlp("export", "--format", "table").ok()
    expected = {row["id"]: row["label"] for row in rows if row is not second} | {first["id"]: other}
    assert {row["id"]: row["label"] for row in read_rows("corrected/labels.csv")} == expected
    dmlp("purify", "--labels", "corrected/labels.csv", "--out", "again").ok()
