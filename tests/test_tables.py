import csv
import json
from functools import partial
from pathlib import Path
from unittest.mock import patch

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmlp_cli.data.tables import delimited, headers, regular
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.settings import TableOptions
from tests.helpers import write_table

TEXT = "id,label\n0007.png,café\n0008.png,crème brûlée\n"
ROWS = [("0007.png", "café"), ("0008.png", "crème brûlée")]
FORMS = {
    "commas": TEXT,
    "semicolons": TEXT.replace(",", ";"),
    "tabs": TEXT.replace(",", "\t"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last newline": TEXT.strip(),
    "empty rows": "\n" + TEXT.replace("\n", "\n\n,\n"),
    "title": "Labels of the shop, March\n\n" + TEXT,
    "separator hint": "sep=;\n" + TEXT.replace(",", ";"),
    "stray spaces": TEXT.replace(",", " , ").replace("\n", " \n "),
    "trailing commas": TEXT.replace("\n", ",,\n"),
    "quoted": '"id","label"\n"0007.png", "café"\n"0008.png","crème brûlée"\n',
    "label first": "label,id\ncafé,0007.png\ncrème brûlée,0008.png\n",
    **{
        header: TEXT.replace("id,label", header)
        for header in ("ImageId,Class", "file_name,label", "image_id,label", "IMAGE_ID,LABEL", "File Name,Category")
    },
}


def read(content, name="labels.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(Path(name), TableOptions(**options))


def pairs(table):
    return list(zip(table.ids, table.labels, strict=True))


@pytest.mark.parametrize("form", FORMS)
def test_layouts(form):
    assert pairs(read(FORMS[form])) == ROWS


@pytest.mark.parametrize("option", [None, "cp1252"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_decides(encoding, option):
    assert pairs(read(f"\ufeff{TEXT}".encode(encoding), encoding=option)) == ROWS


@pytest.mark.parametrize(("encoding", "label"), [("cp1252", "ação"), ("gb18030", "狗"), ("cp1251", "кошка")])
def test_no_code_page_is_guessed(encoding, label):
    text = "id,label\n" + "".join(f"{row}.png,cat\n" for row in range(500)) + f"last.png,{label}\n"
    assert read(text).labels[-1] == read(text.encode(encoding), encoding=encoding).labels[-1] == label
    with pytest.raises(DmlpError, match=f"row 502.*--encoding.*{encoding}"):
        read(text.encode(encoding))


def test_utf_16_without_its_mark_needs_the_option():
    content = "id,label\n1,cat\n".encode("utf-16-le")
    with pytest.raises(DmlpError, match="--encoding"):
        read(content)
    assert read(content, encoding="utf-16-le").labels == ["cat"]


@pytest.mark.parametrize("encoding", ["ascii", "no-such-codec"])
def test_wrong_encoding_option(encoding):
    with pytest.raises(DmlpError, match="--encoding"):
        read(TEXT, encoding=encoding)


def test_cells_stay_text():
    rows = [("007", "NA"), ("a,b.png", "None"), ('say "hi".png', "007"), ("1e5", "T-shirt/top"), ("nan", "靴")]
    assert pairs(read_table(write_table("labels.csv", rows))) == rows


def test_json_lines_and_parquet():
    records = [{"id": "007", "label": 3, "note": "靴"}, {"id": "b", "label": None, "note": None}]
    pq.write_table(pa.Table.from_pylist(records), "labels.parquet")
    for table in (read("\n".join(map(json.dumps, records)), "labels.jsonl"), read_table(Path("labels.parquet"))):
        assert pairs(table) == [("007", "3"), ("b", "")]
        assert table.extra == {"note": ["靴", ""]}


def test_hugging_face_class_numbers_and_image_names():
    features = {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}, "image": {"_type": "Image"}}
    images = [{"bytes": b"...", "path": f"{row}.png"} for row in range(3)]
    table = pa.table({"image": images, "label": [1, -1, 0]})
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), "a.pq")
    assert pairs(read_table(Path("a.pq"))) == [("0.png", "dog"), ("1.png", ""), ("2.png", "cat")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.png,cat\nb.png,dog\n", [("a.png", "cat"), ("b.png", "dog")]),
        ("photo;a.png\ny;b.png\n", [("a.png", "photo"), ("b.png", "y")]),
        ("0001\tcat\t\n0002\tdog\t\n", [("0001", "cat"), ("0002", "dog")]),
        ("ann,cat\nbob,cat\n", [("ann", "cat"), ("bob", "cat")]),
        ("a.png,cat\n", [("a.png", "cat")]),
        ("my cat.JPG 3\nc.jpg\n", [("my cat.JPG", "3"), ("c.jpg", "")]),
        ("n01/b.jpg  tench, Tinca tinca\n", [("n01/b.jpg", "tench, Tinca tinca")]),
        ("path label\na.jpg 1\n", [("a.jpg", "1")]),
        ("img_1 0\nimg_2 1\n", [("img_1", "0"), ("img_2", "1")]),
        ("a.png , cat\nb.png , dog\n", [("a.png", "cat"), ("b.png", "dog")]),
        ("filename, cat, dog, Unlabeled\na.png, 0, 1, 0\nb.png, 0, 0, 1\n", [("a.png", "dog"), ("b.png", "")]),
        ("image,MEL,NV,site\na,1.0,0.0,arm\nb,0.0,1.0,leg\n", [("a", "MEL"), ("b", "NV")]),
        ("id,x,y,z\na,0,1,0\nb,0,0,1\n", [("a", "y"), ("b", "z")]),
        ("id,label,blurry\na,0,1\nb,1,0\n", [("a", "0"), ("b", "1")]),
    ],
)  # fmt: skip
def test_other_shapes_of_table(text, expected):
    assert pairs(read(text)) == expected


def test_the_label_of_a_wide_table_without_a_header_is_named_by_number():
    assert pairs(read("7,a.png,cat\n8,b.png,dog\n", label_column="column_3")) == [("a.png", "cat"), ("b.png", "dog")]


def test_workbook():
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Labels")
    for row in (["March"], [], ["Image", "Label", "price"], [7, 3.0, 1.5], ["b.png", "靴"], ["c.png"]):
        sheet.append(row)
    sheet["A4"].number_format = "0000"
    book.save("labels.xlsx")
    table = read_table(Path("labels.xlsx"))
    assert pairs(table) == [("0007", "3"), ("b.png", "靴"), ("c.png", "")]
    assert (table.row_numbers, table.extra) == ([4, 5, 6], {"price": ["1.5", "", ""]})
    book.copy_worksheet(sheet)
    book.save("labels.xlsx")
    with pytest.raises(DmlpError, match="several sheets"):
        read_table(Path("labels.xlsx"))
    with pytest.raises(DmlpError, match="not a readable workbook"):
        read("id,label", "labels.xlsx")


def test_named_columns():
    table = read("sku,label,kind\n1,old,new\n", id_column="sku", label_column="kind")
    assert (pairs(table), table.extra) == ([("1", "new")], {"label": ["old"]})


@pytest.mark.parametrize("cell", ["cat|dog", "cat;dog", "cat, dog", "['cat', 'bird']", "[1, 2]"])
def test_several_labels_are_refused_with_their_row(cell):
    with pytest.raises(DmlpError, match="row 4, has several labels"):
        read_table(write_table("labels.csv", [("1", "cat"), ("2", "dog"), ("3", cell)]))


def test_a_name_with_a_comma_is_one_label():
    assert read('id,label\n1,"tench, Tinca tinca"\n2,cat\n').labels == ["tench, Tinca tinca", "cat"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,label\n", "no rows"),
        ("sku,kind\n1.png,cat\n2.png,dog\n", "--id-column"),
        ("id,cat,dog\n1,1,0\n2,1,1\n", "row 3, has several labels"),
        ("id,cat,dog,fox\n1,1,0,0\n2,0,1,0\n3,1,0,n/a\n4,0,0,1\n", "row 4: the class column 'fox' holds 'n/a'"),
        ("id,blurry,dark\n1,1,0\n2,0,0\n3,0,0\n", "--label-column"),
        ("id,class,category\n1,a,b\n", "several columns.*--label-column"),
        ("Title\n\nid,label\n1,cat\n,dog\n", "row 5, has no id"),
        ("id,label\n1,cat,dog\n", "row 2, has 3 cells"),
        ('id,label\n1,"cat\n2,dog\n', "from row 2.*quotation mark"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(DmlpError, match=message):
        read(text)


def test_formulas_are_escaped_and_numbers_are_not():
    labels = ["=1+1", "@a", "+b", "-c", "-1", "-1.5", "it's"]
    write_csv(Path("out.csv"), {"id": list("abcdefg"), "label": labels})
    written = [line[2:] for line in Path("out.csv").read_text().splitlines()[1:]]
    assert written == ["'=1+1", "'@a", "'+b", "'-c", "-1", "-1.5", "it's"]
    assert read_table(Path("out.csv")).labels == labels


letters = st.sampled_from("'\"=+-@,;|\t\r\n 01a") | st.characters(exclude_categories=["Cs", "Cc"])
cells = st.text(letters, min_size=1, max_size=8).map(str.strip).filter(bool)


@given(rows=st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=6))
def test_what_is_written_reads_back_exactly(rows, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    ids, notes, labels = map(list, zip(*rows, strict=True))
    labels = labels[:1] * len(ids)  # one class, so no label is made of others
    write_csv(path, {"id": ids, "label": labels, "note": notes})
    table = read_table(path)
    assert (table.ids, table.labels, table.extra) == (ids, labels, {"note": notes})
    with path.open(newline="", encoding="utf-8-sig") as file:
        assert not any(cell.startswith(("=", "@")) for row in csv.reader(file) for cell in row)


@given(
    ids=st.lists(cells.filter(lambda cell: cell[0] != "'"), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_spreadsheet_saves_reads_back_exactly(ids, delimiter, encoding, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows([("id", "label"), *((name, "cat") for name in ids)])
    assert read_table(path).ids == ids


names = st.text("ab 1é_-()", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(rows=st.lists(st.tuples(names, names), min_size=1, max_size=6), delimiter=st.sampled_from(",;\t "))
def test_no_row_of_a_table_without_a_header_is_lost(rows, delimiter, tmp_path_factory):
    rows = [(f"{number}{stem}.jpg", f"c{label}") for number, (stem, label) in enumerate(rows)]
    path = tmp_path_factory.getbasetemp() / "list.txt"
    path.write_text("\n".join(map(delimiter.join, rows)), "utf-8")
    assert pairs(read_table(path)) == rows


CELLS = st.sampled_from(["a", " b ", "é", "007", "", "id", "NA", "'=1", "\u2028", "x y"])


@given(
    st.sampled_from(["id,label", " label , id ", ",id,label", "id,", "a,b", "Title\nid,label"]),
    st.lists(st.lists(CELLS, min_size=2, max_size=2) | st.lists(CELLS, max_size=3), max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(",;\t"),
    st.integers(0, 2),
)
def test_arrow_reads_what_the_csv_module_does(header, rows, newline, delimiter, last_newlines):
    text = (newline.join([header, *map(",".join, rows)]) + newline * last_newlines).replace(",", delimiter)

    def outcome():
        try:
            return delimited.parse(text, Path("t.csv"), partial(headers.rate, options=TableOptions()))
        except DmlpError as error:
            return str(error)

    expected = outcome()
    with patch.object(regular, "FEWEST_CHARACTERS", 0):
        assert outcome() == expected


def test_a_long_regular_table_is_read_by_arrow():
    write_table("long.csv", [(f"photos/{row:06d}.jpg", "café") for row in range(50_000)])
    with patch.object(delimited, "from_rows", side_effect=AssertionError):
        table = read_table(Path("long.csv"))
    assert (table.ids[-1], set(table.labels), table.where(49_999)) == (
        "photos/049999.jpg",
        {"café"},
        "long.csv, row 50001",
    )
