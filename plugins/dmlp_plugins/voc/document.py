"""An XML file as elements that know where they lie in it, so that one can be replaced and all else stay."""

import re
from dataclasses import dataclass, field
from xml.parsers import expat

from dmlp_cli.plugin import BoxRequest

DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*encoding=[\"']([\w-]+)")


@dataclass
class Element:
    tag: str
    line: int
    start: int
    """In the document's bytes, with the end, which is that of the closing tag."""
    end: int = 0
    text: str = ""
    children: list[Element] = field(default_factory=list)

    def child(self, tag: str) -> Element | None:
        return next((each for each in self.children if each.tag == tag), None)

    def text_of(self, tag: str) -> str:
        return found.text.strip() if (found := self.child(tag)) else ""


class Document:
    def __init__(self, request: BoxRequest, file: str) -> None:
        declared = DECLARED_ENCODING.match(request.read(file))
        self._encoding = (declared[1].decode() if declared else request.encoding) or "utf-8"
        self._content = request.text(file, self._encoding).encode()
        parser, path = expat.ParserCreate("utf-8"), [Element("", 0, 0)]

        def start(tag: str, _: object) -> None:
            path[-1].children.append(element := Element(tag, parser.CurrentLineNumber, parser.CurrentByteIndex))
            path.append(element)

        def end(tag: str) -> None:
            element, at = path.pop(), parser.CurrentByteIndex
            is_closed_here = self._content.startswith(f"</{tag}".encode(), at)
            element.end = self._content.index(b">", at) + 1 if is_closed_here else at

        def add_text(text: str) -> None:
            path[-1].text += text

        def refuse_entity(*_: object) -> None:
            raise request.error(file, parser.CurrentLineNumber, "it declares an entity, and dmlp expands none")

        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, add_text
        parser.EntityDeclHandler = refuse_entity
        try:
            parser.Parse(self._content, True)
        except expat.ExpatError as error:
            raise request.error(file, error.lineno, f"it is not valid XML ({expat.ErrorString(error.code)})") from error
        self.root = path[0].children[0]

    def replacing(self, replacements: list[tuple[Element, str]]) -> bytes:
        """An element that is replaced by nothing takes the space before it along."""
        parts, at = [], 0
        for element, text in sorted(replacements, key=lambda pair: pair[0].start):
            before = self._content[at : element.start]
            parts += [before if text else before.rstrip(), text.encode()]
            at = element.end
        return b"".join([*parts, self._content[at:]]).decode().encode(self._encoding, "xmlcharrefreplace")
