"""Paths as the Python API takes them."""

import os
from collections.abc import Sequence
from pathlib import Path

PathLike = str | os.PathLike[str]


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def path_list(paths: PathLike | Sequence[PathLike] | None) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths or ()]


def relative_to(path: Path, start: Path) -> Path:
    """The path from `start`, or the absolute one if it is on another Windows drive."""
    try:
        return Path(os.path.relpath(path, start))
    except ValueError:
        return Path(os.path.abspath(path))


def moved_along(path: Path, then: Path, now: Path) -> Path:
    """Where a folder that was at `then` has been moved or copied to `now`: the file that came along, if one did."""
    along = Path(os.path.normpath(now / relative_to(path, then)))
    return along if along.exists() else path
