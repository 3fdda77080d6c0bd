"""A corrected workbook is the user's own, but for some cells."""

import random
import re
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.comments import Comment
from openpyxl.drawing.image import Image as Picture
from openpyxl.styles import Font
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from PIL import Image

from dmlp_cli.data.tables.rewriting import rewrite_table
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.settings import TableOptions

SHEET, BOOK = "xl/worksheets/sheet1.xml", "xl/workbook.xml"


def members(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def patch(part, pattern, replacement):
    parts = members("a.xlsx")
    parts[part] = re.sub(pattern, replacement, parts.get(part, b"").decode()).encode()
    with ZipFile("a.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def book_of(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save("a.xlsx")
    return book


def with_column(name, *cells):
    """Adds a third column, of cells' attributes and bodies as Excel writes them."""
    book_of(("id", "label", name), *((f"{row}.jpg", "cat", "?") for row in range(len(cells))))
    for number, (attributes, body) in enumerate(cells, 2):
        patch(SHEET, rf'<c r="C{number}".*?</c>', f'<c r="C{number}" {attributes}>{body}</c>')


def rewritten(labels, removed=()):
    rewrite_table(Path("a.xlsx"), TableOptions(), labels, Path("b.xlsx"), removed)
    return read_table(Path("b.xlsx"))


def add_chart(sheet):
    chart = BarChart()
    chart.add_data(Reference(sheet, 4, 2, 4, 5))
    sheet.parent.create_sheet().add_chart(chart)


ANCHORS = [
    add_chart,
    lambda sheet: Image.new("RGB", (4, 4)).save("p.png") or sheet.add_image(Picture("p.png"), "F5"),
    lambda sheet: setattr(sheet["A5"], "comment", Comment("blurred", "me")),
    lambda sheet: sheet.add_data_validation(DataValidation("list", formula1='"cat,dog"', sqref="B5")),
    lambda sheet: sheet.parent.defined_names.add(DefinedName("best", attr_text="Sheet!$A$5")),
    lambda sheet: sheet.parent.create_sheet().append(["=Sheet!A5"]),
    lambda sheet: setattr(sheet["A5"], "hyperlink", "3.jpg"),
    lambda sheet: sheet.merge_cells("D5:E5"),
]


@pytest.mark.parametrize("seed", range(60))
def test_only_the_edits_differ(seed):
    draw = random.Random(seed)
    names = draw.choice([["cat", "a<b&c", "靴", None], [1, 2, 3.5, None], [True, False]])
    rows = [(f"{row}.jpg", draw.choice(names), draw.choice([None, 'r="7" >']), row) for row in range(12)]
    sheet = book_of(("id", "label", "note", "price"), *rows).active
    for row in range(12):
        sheet.row_dimensions[row + 2].height = 20 + row
        sheet.cell(row + 2, 4).font = Font(size=8 + row)
    anchors = draw.sample(ANCHORS, draw.choice([0, 1, 1, 4]))
    for anchor in anchors:
        anchor(sheet)
    sheet.parent.save("a.xlsx")
    if seed % 3 == 1:  # as the Open XML SDK writes
        patch(SHEET, r"<(/?)(?=\w+[\s/>])", r"<\1x:"), patch(SHEET, "xmlns=", "xmlns:x=")
    if seed % 3 == 2:
        patch(SHEET, r'<(row|c) r="A?\d+"', r"<\1")
    before = read_table(Path("a.xlsx"))
    labels = {row: draw.choice([*before.labels, "=1+1", "a\nb"]) for row in draw.sample(range(12), 5)}
    removed = draw.sample(range(12), draw.randrange(5))
    kept, after = [row for row in range(12) if row not in removed], rewritten(labels, removed)

    assert (after.ids, after.labels) == ([rows[r][0] for r in kept], [labels.get(r, before.labels[r]) for r in kept])
    assert after.extra == {name: [column[row] for row in kept] for name, column in before.extra.items()}
    assert after.row_numbers == [row + 2 for row in (kept if anchors else range(len(kept)))]
    old, new = members("a.xlsx"), members("b.xlsx")
    assert list(old) == list(new) and {name for name in old if old[name] != new[name]} <= {SHEET, BOOK}
    sheet = openpyxl.load_workbook("b.xlsx").active
    assert [cells[0] for cells in sheet.values if any(cells)] == ["id", *after.ids]
    for row, number in zip(kept, after.row_numbers, strict=True):
        assert (sheet.row_dimensions[number].height, sheet.cell(number, 4).font.size) == (20 + row, 8 + row)
        assert sheet.cell(number, 2).data_type != "f"
        assert sheet.cell(number, 2).value in (*names, "=1+1", "a\nb")


def test_a_shared_formula_outlives_its_first_row():
    first = ('t="str"', '<f t="shared" ref="C2:C4" si="0">IF(A2&lt;"2","train","test")</f><v>train</v>')
    with_column("split", first, *(('t="str"', f'<f t="shared" si="0"/><v>{name}</v>') for name in ("train", "test")))
    patch("xl/calcChain.xml", "^", '<calcChain><c r="C2" i="1"/></calcChain>')
    patch("xl/_rels/workbook.xml.rels", "(?=</Rel)", '<Relationship Id="c" Type="a/calcChain" Target="calcChain.xml"/>')
    patch(BOOK, "<calcPr.*?>", "")
    assert rewritten({1: "dog"}, {0}).extra == {"split": ["train", "test"]}
    assert openpyxl.load_workbook("b.xlsx").active["C4"].value == '=IF(A4<"2","train","test")'
    assert "calcChain" not in str(members("b.xlsx")) and b'<calcPr fullCalcOnLoad="1"/></' in members("b.xlsx")[BOOK]


def test_a_number_reads_the_same_under_another_format():
    sheet = book_of(("id", "label"), ("1.jpg", 7), ("2.jpg", 8), ("3.jpg", 8)).active
    sheet["B2"].number_format, sheet["B4"].font = "000", Font(bold=True)
    sheet.parent.save("a.xlsx")
    assert rewritten({1: "007", 2: "007"}).labels == ["007"] * 3
    assert openpyxl.load_workbook("b.xlsx").active["B4"].font.bold


def test_what_cannot_stay_whole_is_refused():
    with_column("note", ("", '<f t="array" ref="C2:C3">ROW(A2:A3)</f><v>2</v>'), ("", "<v>3</v>"))
    with pytest.raises(DmlpError, match="C2:C3 are one array formula"):
        rewritten({}, {1})
    with_column("split", ('t="str"', "<v>test</v>"), ('t="str"', "<f>C2</f><v>test</v>"))
    with pytest.raises(DmlpError, match="C3 reads C2"):
        rewritten({}, {0})
    with pytest.raises(DmlpError, match="cannot hold"):
        rewritten({0: "a\0"})
    patch(SHEET, "(?<=</sheetData>)", '<mergeCells><mergeCell ref="B2:B3"/></mergeCells>')
    with pytest.raises(DmlpError, match="B2:B3 are merged"):
        rewritten({1: "dog"})
    assert not Path("b.xlsx").exists()


@pytest.mark.parametrize("value", ["", "<v/>", "<v>0</v>"])
def test_uncalculated_formulas_are_never_blanks(value):
    for name, formula in [("split", "D2"), ("part", 'IF(D2,"test","train")'), ("patient_id", "D2")]:
        with_column(name, ("", f"<f>{formula}</f>{value}"))
        with pytest.raises(DmlpError, match="C2, has a formula that was never calculated"):
            read_table(Path("a.xlsx"))
    with_column("total", ("", f"<f>1+1</f>{value}"))
    assert read_table(Path("a.xlsx")).extra == {"total": ["=1+1"]}


def test_a_formula_may_give_empty_text():
    with_column("split", ('t="str"', '<f>""</f><v></v>'))
    assert read_table(Path("a.xlsx")).extra == {"split": [""]}
