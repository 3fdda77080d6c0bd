import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmlp_cli.data.delimited import write_csv
from dmlp_cli.data.tables import read_table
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding):
    assert pairs(read(TEXT.encode(encoding))) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("label", ["café", "Größe", "niño", "crème brûlée"])
def test_one_accented_name_among_many_plain_rows(label, encoding):
    text = "id,label\n" + "".join(f"{row}.png,cat\n" for row in range(500)) + f"last.png,{label}\n"
    assert read(text.encode(encoding)).labels[-1] == label


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("utf-8", ["[red]靴", "A¿"]), ("cp1251", ["кошка", "собака"])],
)
def test_names_in_other_scripts(encoding, labels):
    text = "id,label\n" + "".join(f"{row}.png,{label}\n" for row, label in enumerate(labels * 20))
    assert read(text.encode(encoding)).labels == labels * 20


def test_utf_16_without_its_mark_needs_the_option():
    content = "id,label\n1,cat\n".encode("utf-16-le")
    with pytest.raises(DmlpError, match="--encoding"):
        read(content)
    assert read(content, encoding="utf-16-le").labels == ["cat"]


def test_encoding_option_overrides_detection():
    assert read("id,label\n1,żółw\n".encode("cp1250"), encoding="cp1250").labels == ["żółw"]


@pytest.mark.parametrize("encoding", ["ascii", "no-such-codec"])
def test_wrong_encoding_option(encoding):
    with pytest.raises(DmlpError, match="Check --encoding"):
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


def test_label_studio_export_gives_submitted_verdicts_only():
    result = [{"value": {"choices": ["cat"]}}]
    tasks = [
        {"data": {"image": "/data/upload/1/0a1b2c3d-my%20cat.png"}, "annotations": [{"result": result}]},
        {"data": {"dmlp_id": "2.png"}, "annotations": [{"result": result, "was_cancelled": True}]},
        {"data": {"dmlp_id": "3.png"}, "predictions": [{"result": result}]},
    ]
    assert pairs(read(json.dumps(tasks), "export.json")) == [("my cat.png", "cat"), ("2.png", ""), ("3.png", "")]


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
        ("1.png,cat\n2.png,dog\n", "--id-column"),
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
