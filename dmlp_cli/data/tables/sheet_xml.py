"""A worksheet's rows, cells and formulas as they stand in its XML.

They are found in the text, since an XML library would rename the prefixes that Excel's `mc:Ignorable` lists.
"""

import re
from collections.abc import Iterator
from functools import cache
from html import unescape
from typing import NamedTuple


@cache
def element(name: str) -> re.Pattern[str]:
    """For an element that does not nest in itself."""
    return re.compile(
        rf"<(?P<prefix>(?:\w+:)?){name}(?P<attributes>(?:\s[^>]*?)?)(?:/>|(?<!/)>(?P<body>.*?)</(?P=prefix){name}\s*>)",
        re.DOTALL,
    )


def attribute(found: re.Match[str], name: str) -> str:
    value = re.search(rf"""\s{name}\s*=\s*["']([^"']*)""", found["attributes"])
    return value[1] if value else ""


def with_attribute(xml: str, name: str, value: object) -> str:
    """Sets an attribute of the first tag, or removes it for None."""
    tag, rest = xml.split(">", 1)
    tag = re.sub(rf"""\s{name}\s*=\s*["'][^"']*["']""", "", tag)
    return (tag if value is None else re.sub(r"^<[\w:]+", rf'\g<0> {name}="{value}"', tag)) + ">" + rest


class Cell(NamedTuple):
    row: int
    """From 1, as a spreadsheet shows it."""
    column: int
    """From 0."""
    xml: re.Match[str]

    @property
    def name(self) -> str:
        return cell_name(self.row, self.column)

    @property
    def formula(self) -> re.Match[str] | None:
        return element("f").search(self.xml[0])

    @property
    def value(self) -> str | None:
        found = element("v").search(self.xml[0])
        return found["body"] or "" if found else None

    @property
    def has_value(self) -> bool:
        """An empty value counts only as the result of a formula of text."""
        kind = attribute(self.xml, "t")
        return bool(self.value) or kind == "inlineStr" or (kind == "str" and self.value is not None)


def cell_name(row: int, column: int) -> str:
    from openpyxl.utils import get_column_letter

    return f"{get_column_letter(column + 1)}{row}"


def area(reference: str) -> tuple[range, range]:
    """The rows and the columns of a reference such as B2:C5, B:B or B2."""
    from openpyxl.utils import range_boundaries

    left, top, right, bottom = range_boundaries(reference)
    return range(top or 1, (bottom or 2**20) + 1), range((left or 1) - 1, right or 2**14)


def rows(sheet: str) -> Iterator[tuple[int, re.Match[str]]]:
    """A row or a cell that gives no place follows the one before it."""
    number, data = 0, element("sheetData").search(sheet)
    for row in element("row").finditer(sheet, *data.span()) if data else ():
        yield (number := int(float(attribute(row, "r") or number + 1))), row


def cells(number: int, row: re.Match[str]) -> Iterator[Cell]:
    from openpyxl.utils import coordinate_to_tuple

    column = 0
    for cell in element("c").finditer(row[0]):
        column = coordinate_to_tuple(name)[1] if (name := attribute(cell, "r")) else column + 1
        yield Cell(number, column - 1, cell)


def formulas(sheet: str) -> Iterator[tuple[Cell, str]]:
    """Each formula with its `=`. A shared formula is written in its first cell only, and is spelled out here."""
    from openpyxl.formula.translate import Translator

    shared = {}
    for number, row in rows(sheet) if element("f").search(sheet) else ():
        for cell in cells(number, row):
            if formula := cell.formula:
                text, group = "=" + unescape(formula["body"] or ""), attribute(formula, "si")
                if group and formula["body"]:
                    shared[group] = Translator(text, cell.name)
                elif group in shared:
                    text = shared[group].translate_formula(cell.name)
                yield cell, text
