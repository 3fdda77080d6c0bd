"""Spellings, Parquet types and odd cells survive the way back into a table."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.data.tables.rewriting import rewrite_table
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.settings import TableOptions


@pytest.mark.parametrize(
    ("given", "labels", "written"),
    [
        ("Ab Ab ab", {0: "ab"}, "ab Ab ab"),
        ("Ab Ab ab", {0: "ab", 1: "Ab", 2: "ab"}, "ab Ab ab"),
        ("Ab ab", {0: "ab", 1: "Ab"}, "ab Ab"),
        ("Ab Ab cd", {2: "ab"}, "Ab Ab ab"),
        ("Ab ab AB", {0: "Ab", 1: "ab", 2: "ab"}, "Ab ab ab"),
        ("cat CAT cat dog", dict.fromkeys(range(4), "cat"), "cat CAT cat cat"),
        ("3.0 3.0 4.0", {0: "3", 2: "3"}, "3.0 3.0 3.0"),
    ],
)
def test_case_counts_only_between_classes(given, labels, written):
    write_csv(Path("a.csv"), {"id": [f"{row}.jpg" for row in range(len(given.split()))], "label": given.split()})
    rewrite_table(Path("a.csv"), TableOptions(), labels, Path("b.csv"))
    assert read_table(Path("b.csv")).labels == written.split()


def test_an_unlabelled_first_row_without_a_header():
    Path("a.csv").write_text(",1.jpg,x,\n,2.jpg,y,dog\n")
    rewrite_table(Path("a.csv"), TableOptions(label_column="column_4"), {0: "dog"}, Path("b.csv"))
    assert Path("b.csv").read_text() == ",1.jpg,x,dog\n,2.jpg,y,dog\n"


@pytest.mark.parametrize("removed", [[], [0], [2], [3, 4, 5]])
@pytest.mark.parametrize(
    "kind", [pa.string_view(), pa.large_string(), pa.dictionary(pa.int8(), pa.string()), pa.list_(pa.string())], ids=str
)
def test_parquet_types(kind, removed):
    def table(labels, rows):
        image = pa.struct({"bytes": pa.binary_view(), "path": pa.string_view()})
        columns = {
            "id": pa.array([f"{row}.jpg" for row in rows], pa.string_view()),
            "label": pa.array([[labels[row]] if pa.types.is_list(kind) else labels[row] for row in rows], kind),
            "picture": pa.array([{"bytes": bytes([row]) * 40, "path": None} for row in rows], image),
            "blob": pa.array([bytes([row]) * 40 for row in rows], pa.binary_view()),
        }
        return pa.table(columns)

    labels = ["cat", "dog"] * 3
    with pq.ParquetWriter("a.parquet", table(labels, []).schema) as writer:
        writer.write_table(table(labels, range(3))), writer.write_table(table(labels, range(3, 6)))
    rewrite_table(Path("a.parquet"), TableOptions(), {0: "dog", 1: "fox"}, Path("b.parquet"), removed)
    wanted = table(["dog", "fox", *labels[2:]], [row for row in range(6) if row not in removed])
    assert pq.read_table("b.parquet").to_pylist() == wanted.to_pylist()
    assert pq.read_schema("b.parquet") == pq.read_schema("a.parquet")


def test_categories_keep_their_order():
    grades = pa.DictionaryArray.from_arrays([2, 0, 2], ["low", "middle", "high"], ordered=True)
    pq.write_table(pa.table({"id": list("abc"), "label": grades}), "a.parquet")
    rewrite_table(Path("a.parquet"), TableOptions(), {0: "top"}, Path("b.parquet"), {1})
    column = pq.read_table("b.parquet")["label"].chunk(0)
    assert (column.to_pylist(), column.dictionary.to_pylist()) == (["top", "high"], ["low", "middle", "high", "top"])


@pytest.mark.parametrize(
    "cell", ["X100\0", "\0", "x" * 200_000, "x" * 3_000_000, 'a,"b"\n' * 50_000 + "c"], ids=lambda cell: str(len(cell))
)
@pytest.mark.parametrize("name", ["note", "no\0te"], ids=["plain", "nul"])
def test_odd_cells_read_back(name, cell):
    write_csv(Path("a.csv"), {"id": ["1.jpg", "2.jpg"], "label": ["cat", "dog"], name: [cell, ""]})
    rewrite_table(Path("a.csv"), TableOptions(), {0: "dog"}, Path("b.csv"))
    table = read_table(Path("b.csv"))
    assert (table.labels, table.extra) == (["dog", "dog"], {name: [cell, ""]})


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("title", ["", "Метки\n"])
def test_utf_16_without_a_mark_is_still_refused(title, encoding):
    Path("a.csv").write_bytes(f"{title}id,label\n1.jpg,cat\n".encode(encoding))
    with pytest.raises(DmlpError, match="--encoding"):
        read_table(Path("a.csv"))
