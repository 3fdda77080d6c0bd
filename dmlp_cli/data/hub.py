"""What the paths of a Hugging Face repository's files say: each one's split, and its configuration."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from dmlp_cli.data import splits
from dmlp_cli.errors import DmlpError, some_of

CARD = "README.md"
CONFIGURATION = re.compile(r"""^[ -]*config_name: *["']?([\w.-]+)""", re.MULTILINE)
NUMBERING = re.compile(r"[-_]?\d+-of-\d+.*|[-_]\d+$")


def splits_of(paths: Iterable[str]) -> dict[str, str]:
    """`train` for `data/train-00000-of-00002.parquet` or `default/train/0000.parquet`. Blank if there is none."""
    named = {path: _named_split(path) for path in paths}
    training = [at for name, at in named.values() if splits.kind_of(name) == splits.TRAIN]
    found = {path: name for path, (name, _) in named.items()}
    # Any other name, such as `ood`, is a split's if it stands where `train` does.
    for path in [path for path, name in found.items() if training and not name]:
        parts = _parts(path)
        found[path] = parts[training[0]] if -training[0] <= len(parts) else ""
    return found


def check_one_configuration(paths: Collection[str], place: Path) -> None:
    """Configurations are versions of a data set, each with its own splits. Merged, they would leak into each other."""
    folders: dict[str, set[str]] = {}
    for path in paths:
        name, at = _named_split(path)
        if name:
            folders.setdefault(name, set()).add("/".join(_parts(path)[:at]))
    names = _declared(paths, place / CARD)
    if any(len(each) > 1 for each in folders.values()):
        names = sorted({folder or "." for each in folders.values() for folder in each})
    if len(names) > 1:
        raise DmlpError(
            f"{place} holds several configurations of a data set, each with its own splits: {some_of(names)}. "
            "Pass a folder that holds only one of them."
        )


def _declared(paths: Collection[str], card: Path) -> list[str]:
    """The configurations in the data set's card after which some files are named."""
    text = card.read_text("utf-8", errors="replace") if card.is_file() else ""
    names = sorted({name for name in CONFIGURATION.findall(text) if not splits.kind_of(name)}, key=len, reverse=True)
    found = {next((name for name in names if re.search(rf"(^|/){re.escape(name)}[-_./]", path)), "") for path in paths}
    return sorted(found - {""})


def _parts(path: str) -> list[str]:
    *folders, file = path.split("/")
    return [*folders, NUMBERING.sub("", file.rpartition(".")[0])]


def _named_split(path: str) -> tuple[str, int]:
    """The innermost usual name of a split, and its place in the path, counted back from -1."""
    parts = _parts(path)
    for at in range(-1, -len(parts) - 1, -1):
        if name := next(filter(splits.kind_of, re.split(r"[-.]", parts[at])), ""):
            return name, at
    return "", 0
