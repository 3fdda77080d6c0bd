"""A table's bytes as text. No code page is guessed: a few class names cannot tell them apart."""

import codecs
from pathlib import Path

from dmlp_cli.errors import DmlpError

MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
LIKELY = (
    "cp1252 is what Excel writes in Western Europe and the Americas; others are cp1250 (Central European), "
    "cp1251 (Cyrillic), gb18030 (Chinese), cp932 (Japanese) and cp949 (Korean)"
)


def read_text(path: Path, encoding: str | None) -> str:
    """A byte-order mark outranks `encoding`, so that dmlp's own tables can be read beside a code page's."""
    content = path.read_bytes()
    encoding = next((name for mark, name in MARKS.items() if content.startswith(mark)), encoding or "utf-8")
    try:
        text = content.decode(encoding)
    except LookupError as error:
        raise DmlpError(f"There is no encoding {encoding!r}. Check --encoding: {LIKELY}.") from error
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise DmlpError(
            f"{path}, row {row}, is not {encoding} text. Save the file as UTF-8, or name its encoding, "
            f"as in --encoding cp1252. {LIKELY}."
        ) from error
    # UTF-16 and binary files show a NUL by the end of their first line. A later NUL is part of a cell.
    if not text.startswith("id,") and "\0" in text[: text.find("\n") + 2 if "\n" in text else None]:
        raise DmlpError(
            f"{path} is not {encoding} text. Save it as UTF-8 CSV, or name its encoding, as in --encoding utf-16-le."
        )
    return text.removeprefix("\ufeff")


def as_bytes_like(text: str, path: Path, encoding: str | None) -> bytes:
    """In the encoding of the file at `path`, with its byte-order mark."""
    with path.open("rb") as file:
        mark = next(filter(file.read(4).startswith, MARKS), b"")
    encoding = MARKS.get(mark, encoding or "utf-8")
    try:
        return mark + text.encode(encoding)
    except UnicodeEncodeError as error:
        raise DmlpError(
            f"{path} is in {encoding}, which has no {text[error.start]!r}. Save it as UTF-8 and run dmlp purify again."
        ) from error
