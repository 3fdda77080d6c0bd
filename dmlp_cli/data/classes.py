"""Class names: which spellings are one class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from dmlp_cli.errors import DmlpError

MOST_CLASSES = 50_000
WHOLE_FLOAT = re.compile(r"(-?\d+)[.,]0+")


class Classes:
    """Spellings that differ only in case, spacing, Unicode form or a trailing `.0` are one class.

    A class keeps its commonest spelling in the first source that has it. Single letters keep their
    case, since `a` and `A` are different characters to recognise.
    """

    def __init__(self, *sources: Iterable[str]) -> None:
        self._name_of_key: dict[str, str] = {}
        self.respelled: dict[str, str] = {}
        self._name_of: dict[str, str] = {}
        for source in sources:
            counts = Counter(source)
            counts.pop("", None)
            earlier = self._numbered()
            keys = {_key(spelling) for spelling in counts}
            for spelling, _ in counts.most_common():
                key = _key(spelling)
                # A spreadsheet turns 007 into 7, and another table may write A for a.
                twin = earlier.get(_loose(key))
                if key not in self._name_of_key and twin is not None and twin not in keys:
                    key = twin
                name = self._name_of.setdefault(spelling, self._name_of_key.setdefault(key, spelling))
                if name != spelling:
                    self.respelled[spelling] = name
        self.names = sorted(self._name_of_key.values())
        if len(self.names) > MOST_CLASSES:
            raise DmlpError(
                f"The labels name {len(self.names):,} classes, and the limit is {MOST_CLASSES:,}. "
                "Check that --label-column holds classes, not ids or free text."
            )
        number = {name: index for index, name in enumerate(self.names)}
        self._code = {"": -1} | {spelling: number[name] for spelling, name in self._name_of.items()}

    def __len__(self) -> int:
        return len(self.names)

    def codes(self, labels: Sequence[str]) -> Tensor:
        """Class numbers for labels from the sources, with -1 for a blank."""
        return torch.tensor(list(map(self._code.__getitem__, labels)), dtype=torch.long)

    def spell(self, codes: Tensor) -> list[str]:
        return list(map([*self.names, ""].__getitem__, codes.tolist()))

    def _numbered(self) -> dict[str, str | None]:
        """The known keys by their loose form, with None where two share one."""
        found: dict[str, str | None] = {}
        for key in self._name_of_key:
            found[_loose(key)] = None if _loose(key) in found else key
        return found


def same_class(first: str, second: str) -> bool:
    return first == second or _key(first) == _key(second)


def _key(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", name).split())
    if whole := WHOLE_FLOAT.fullmatch(name):
        return whole[1]
    return name.casefold() if len(name) > 1 else name


def _loose(key: str) -> str:
    return key.lstrip("0") if key.isdigit() else key.casefold()
