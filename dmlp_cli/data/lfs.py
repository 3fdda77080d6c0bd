"""Git LFS pointers: the short text files that a clone holds until `git lfs pull` fetches their content."""

from contextlib import suppress
from pathlib import Path

from dmlp_cli.errors import DmlpError

SIGNATURE = b"version https://git-lfs"
# A pointer takes about 130 bytes. Larger files need not be opened.
MOST_BYTES = 200
REMEDY = "Run git lfs pull in its repository."


def is_pointer(path: str | Path) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE
    return False


def refuse_pointer(path: Path) -> None:
    if is_pointer(path):
        raise DmlpError(f"{path} is a Git LFS pointer, and its content has not been downloaded. {REMEDY}")
