"""Class names: which spellings are one class, and in what order."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from torch import Tensor

from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.tensors import tensor_of

MOST_CLASSES = 50_000
WHOLE_FLOAT = re.compile(r"(-?\d+)\.0")
NUMBER = re.compile(r"-?\d+(\.\d+)?")
FEWEST_ROWS_TO_JUDGE, MOST_ALONE = 50, 0.9
PLACEHOLDERS = {
    "skip", "skipped", "notsure", "unsure", "uncertain", "dontknow", "canttell", "unlabeled", "unlabelled", "nolabel",
    "unassigned", "todo", "tbd", "n/a", "#n/a", "nan", "null", "?",
}  # fmt: skip
# These often mean "no label", but may be a class.
SUSPECTS = {"-1", "unknown", "none", "na"}
Differ = Callable[[str, str], bool]
"""Whether two spellings that differ only in case name different things."""


class Classes:
    """The classes of `labels`, and of other tables that should use the same ones.

    Spellings that differ only in spacing, Unicode form or a trailing `.0` are one class, under the commonest. So are
    those that differ in case, unless `differ` says otherwise or they are single letters, such as `a` and `A`.
    """

    def __init__(self, labels: Iterable[str], *others: Iterable[str], differ: Differ = lambda *names: False) -> None:
        self._name_of_key: dict[str, str] = {}
        self._twins: dict[str, list[str]] = {}
        """The classes that share each name, case aside."""
        self._name_of: dict[str, str] = {}
        for spelling in _commonest_first(labels):
            twins = self._twins.get(_caseless(spelling), ())
            self._adopt(spelling, next((name for name in twins if not differ(name, spelling)), None))
        own = set(self._name_of.values())
        for source in others:
            self._join(_commonest_first(source))
        self.added = sorted(set(self._name_of.values()) - own, key=natural_order)
        """The classes that only the other tables name."""
        self.respelled = {spelling: name for spelling, name in self._name_of.items() if spelling != name}
        self._number(sorted([*own, *self.added], key=natural_order))
        if len(self) > MOST_CLASSES:
            raise DmlpError(
                f"The labels name {len(self):,} classes, and the limit is {MOST_CLASSES:,}. "
                "Check that they are classes, not ids or free text."
            )

    @classmethod
    def extending(cls, known: Sequence[str], *others: Iterable[str]) -> Classes:
        """The stored classes of a model or a purified folder keep their numbers, and any others follow them."""
        classes = cls(known, *others, differ=lambda *names: True)
        classes._number([*known, *classes.added])
        return classes

    def __len__(self) -> int:
        return len(self.names)

    def codes(self, labels: Sequence[str]) -> Tensor:
        """Class numbers for labels from the sources, with -1 for a blank."""
        return tensor_of(map(self._code.__getitem__, labels))

    def codes_or_blank(self, labels: Sequence[str]) -> Tensor:
        """As `codes`, with -1 for a label that no source had."""
        return tensor_of(self._code.get(label, -1) for label in labels)

    def spell(self, codes: Tensor) -> list[str]:
        return list(map([*self.names, ""].__getitem__, codes.tolist()))

    def _adopt(self, spelling: str, like: str | None) -> None:
        name = self._name_of[spelling] = self._name_of_key.setdefault(_key(spelling), like or spelling)
        if name not in (twins := self._twins.setdefault(_caseless(name), [])):
            twins.append(name)

    def _join(self, spellings: list[str]) -> None:
        # A spreadsheet turns 007 into 7, and another table may write A for a.
        loosely: dict[str, list[str]] = {}
        for name in set(self._name_of.values()):
            loosely.setdefault(_loose(name), []).append(name)
        used = set(map(_key, spellings))
        for spelling in spellings:
            twins = self._twins.get(_caseless(spelling), [])
            if len(twins) > 1 and _key(spelling) not in self._name_of_key:
                raise DmlpError(f"The label {spelling!r} could be any of {some_of(twins)}. Spell it as one of them.")
            near = loosely.get(_loose(spelling), [])
            self._adopt(
                spelling, next(iter(twins or (near if len(near) == 1 and _key(near[0]) not in used else [])), None)
            )

    def _number(self, names: list[str]) -> None:
        self.names = names
        number = {name: index for index, name in enumerate(names)}
        self._code = {"": -1} | {spelling: number[name] for spelling, name in self._name_of.items()}


def natural_order(name: str) -> tuple[bool, float, list[str | float], str]:
    """Numbers by their value, then names, with `class2` before `class10`."""
    is_number = bool(NUMBER.fullmatch(name))
    parts = [float(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", name))]
    return not is_number, float(name) if is_number else 0, parts, name


def check_repeated(labels: Iterable[str], source: object) -> None:
    """A column of titles or ids would make a class of each row."""
    counts = Counter(labels)
    counts.pop("", None)
    alone = [name for name, count in counts.items() if count == 1]
    if counts.total() >= FEWEST_ROWS_TO_JUDGE and len(alone) > MOST_ALONE * counts.total():
        raise DmlpError(
            f"In {source}, {len(alone):,} of {counts.total():,} rows have a label of their own ({some_of(alone, 3)}), "
            "so those are not classes. Name the column of classes with --label-column."
        )


def named_among(names: Sequence[str], words: set[str]) -> tuple[int, ...]:
    """The classes whose names are among the words, case, spaces and apostrophes aside."""
    return tuple(
        code for code, name in enumerate(names) if re.sub(r"[\s_'’]|(?<=\w)-", "", _key(name).casefold()) in words
    )


def same_class(first: str, second: str) -> bool:
    return first == second or _caseless(first) == _caseless(second)


def _commonest_first(labels: Iterable[str]) -> list[str]:
    return [spelling for spelling, _ in Counter(labels).most_common() if spelling]


def _key(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    return whole[1] if (whole := WHOLE_FLOAT.fullmatch(name)) else name


def _caseless(name: str) -> str:
    return key.casefold() if len(key := _key(name)) > 1 else key


def _loose(name: str) -> str:
    key = unicodedata.normalize("NFKC", _key(name))  # an input method for Japanese types 7 as a full-width digit
    return key.lstrip("0") if key.isdigit() else key.casefold()
