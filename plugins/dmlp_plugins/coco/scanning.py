"""Walk a JSON object one annotation at a time, with each one's place in the text."""

import json
import re
from collections.abc import Callable
from typing import Any

SPACE = re.compile(r"[\s\ufeff]*")
DECODER = json.JSONDecoder()


def scan(text: str, on_annotation: Callable[[Any, int, int], None]) -> dict[str, Any]:
    """The object's other members. Annotations, with their large masks, are never all in memory."""
    members: dict[str, Any] = {}

    def member(at: int) -> int:
        key, at = DECODER.raw_decode(text, at)
        at = _after(text, _skip(text, at), ":")
        if key == "annotations" and text.startswith("[", at):
            return _each(text, at, "[]", annotation)
        members[str(key)], at = DECODER.raw_decode(text, at)
        return at

    def annotation(start: int) -> int:
        value, end = DECODER.raw_decode(text, start)
        on_annotation(value, start, end)
        return end

    if (end := _skip(text, _each(text, _skip(text, 0), "{}", member))) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return members


def _each(text: str, at: int, brackets: str, read_item: Callable[[int], int]) -> int:
    at = _after(text, at, brackets[0])
    if not text.startswith(brackets[1], at):
        while text.startswith(",", at := _skip(text, read_item(at))):
            at = _skip(text, at + 1)
    return _after(text, at, brackets[1])


def _after(text: str, at: int, sign: str) -> int:
    if not text.startswith(sign, at):
        raise json.JSONDecodeError(f"Expecting {sign!r}", text, at)
    return _skip(text, at + 1)


def _skip(text: str, at: int) -> int:
    return SPACE.match(text, at).end()  # type: ignore[union-attr]
