"""The files inside a workbook's zip. Any that is not edited is copied as it is."""

import codecs
import posixpath
import re
from copy import copy
from typing import BinaryIO
from xml.etree import ElementTree
from zipfile import ZipFile

from dmlp_cli.data.tables.sheet_xml import attribute, element, with_attribute

# Parts and elements that are known to refer to no cell. Any other may be anchored to a row.
UNANCHORED_PARTS = re.compile(
    r"\.rels$|/$|Content_Types|docProps/|docMetadata/|customXml/|theme/|printerSettings/|persons/"
    r"|/(workbook|styles|sharedStrings)\.xml$"
)
UNANCHORED_ELEMENTS = {
    "worksheet", "sheetPr", "tabColor", "outlinePr", "pageSetUpPr", "dimension", "sheetViews", "sheetView", "pane",
    "selection", "sheetFormatPr", "cols", "col", "sheetProtection", "phoneticPr", "printOptions", "pageMargins",
    "pageSetup", "headerFooter", "oddHeader", "oddFooter",
}  # fmt: skip
SCRIPTS_CALCULATION_ID = "124519"


class Parts:
    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.edited: dict[str, str | None] = {}
        """A part's new text, or None if it is left out."""
        self.book = self._related("", "officeDocument").popitem()[1]
        paths = self._related(self.book, "worksheet")
        self.sheets = {
            sheet.attrib["name"]: paths[value]
            for sheet in ElementTree.fromstring(archive.read(self.book)).iterfind("{*}sheets/{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id") and value in paths
        }
        """Each worksheet's part, by title."""

    def text(self, part: str) -> str:
        return self.edited.get(part) or self.archive.read(part).decode(self._encoding(part))

    @property
    def is_from_a_script(self) -> bool:
        """XlsxWriter and openpyxl ask the spreadsheet to calculate, and one that does saves no such request."""
        found = element("calcPr").search(self.text(self.book))
        request = (attribute(found, "calcId"), attribute(found, "fullCalcOnLoad")) if found else None
        return request == (SCRIPTS_CALCULATION_ID, "1")

    def has_formulas(self) -> bool:
        return any(element("f").search(self.text(part)) for part in self.sheets.values())

    def can_rows_move(self) -> bool:
        """Whether nothing refers to a cell: no formula, name, picture, comment, link, validation or the like."""
        others = set(self.archive.namelist()) - set(self.sheets.values())
        around_cells = "".join(element("sheetData").sub("", self.text(part)) for part in self.sheets.values())
        return (
            all(map(UNANCHORED_PARTS.search, others))
            and UNANCHORED_ELEMENTS.issuperset(re.findall(r"<(?:\w+:)?(\w+)", around_cells))
            and not element("definedName").search(self.text(self.book))
            and not self.has_formulas()
        )

    def number_formats(self) -> list[str]:
        """By style."""
        return [
            style.get("numFmtId", "0")
            for part in self._related(self.book, "styles").values()
            for style in ElementTree.fromstring(self.archive.read(part)).iterfind("{*}cellXfs/{*}xf")
        ]

    def recalculate_on_opening(self) -> None:
        """The cached values stay for other readers, but a total may count a label that has changed."""
        book = self.text(self.book)
        if not element("calcPr").search(book):
            before = list(re.finditer(r"</((?:\w+:)?)(sheets|functionGroups|externalReferences|definedNames)>", book))
            empty = [*element("definedNames").finditer(book), *element("functionGroups").finditer(book)]
            end = max(found.end() for found in before + empty)
            book = f"{book[:end]}<{before[0][1]}calcPr/>{book[end:]}"
        self.edited[self.book] = element("calcPr").sub(lambda at: with_attribute(at[0], "fullCalcOnLoad", 1), book)

    def drop_calculation_chain(self) -> None:
        """Excel reports damage if the chain lists a cell that has no formula, and rebuilds one that is missing."""
        for chain in self._related(self.book, "calcChain").values():
            self.edited[chain] = None
            for part, name in (("[Content_Types].xml", "Override"), (_relationships(self.book), "Relationship")):
                self.edited[part] = element(name).sub(lambda at: "" if "calcChain" in at[0] else at[0], self.text(part))

    def save(self, file: BinaryIO) -> None:
        with ZipFile(file, "w") as saved:
            saved.comment = self.archive.comment
            for member in self.archive.infolist():
                if member.filename not in self.edited:
                    saved.writestr(copy(member), self.archive.read(member))
                elif text := self.edited[member.filename]:
                    saved.writestr(copy(member), text.encode(self._encoding(member.filename)))

    def _encoding(self, part: str) -> str:
        with self.archive.open(part) as file:
            return "utf-16" if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"

    def _related(self, part: str, kind: str) -> dict[str, str]:
        """The parts of one kind that `part` links to, by the link's id."""
        return {
            link.attrib["Id"]: posixpath.normpath(posixpath.join("/", part, "..", link.attrib["Target"]))[1:]
            for link in ElementTree.fromstring(self.archive.read(_relationships(part)))
            if link.attrib["Type"].endswith(f"/{kind}")
        }


def _relationships(part: str) -> str:
    return posixpath.join(posixpath.dirname(part), "_rels", f"{posixpath.basename(part)}.rels")
