"""Which of a table's columns hold the ids and the labels."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.settings import TableOptions

# The first name of each wins when a table has several.
USUAL = {
    "id": (
        "id", "imageid", "image", "imagename", "imagepath", "imagefile", "img", "imgid", "imgname", "imgpath",
        "file", "fileid", "filename", "filepath", "fname", "path", "photo", "photoid", "idcode",
    ),
    "label": (
        "label", "labels", "labelname", "labelid", "class", "classname", "classid", "classlabel",
        "category", "categoryname", "categoryid", "target", "y",
    ),
}  # fmt: skip
ANNOTATOR = ("annotator", "annotatorid", "worker", "workerid", "rater", "raterid", "labeler", "labeller", "completedby")


def plain(header: str) -> str:
    return re.sub(r"[\W_]", "", header.casefold())


def named(columns: Mapping[str, list[str]], *names: str) -> list[str] | None:
    found = {plain(header): column for header, column in reversed(list(columns.items()))}
    return next((found[name] for name in names if name in found), None)


def unused_name(name: str, taken: Iterable[str]) -> str:
    others = set(map(plain, taken))
    while plain(name) in others:
        name += "_original"
    return name


def candidates(header: Sequence[str], role: str, options: TableOptions) -> list[int]:
    wanted, names = getattr(options, f"{role}_column"), list(map(plain, header))
    for known in ([plain(wanted)] if wanted else [], USUAL[role][:1], USUAL[role]):
        if found := [at for at, name in enumerate(names) if name in known]:
            return found
    return []


def holds_images(column: Iterable[str]) -> bool:
    return has_image_suffix(next(filter(None, column), ""))


def other_ids(columns: Mapping[str, list[str]]) -> tuple[str, ...]:
    """The columns that could name the images, by their headers or their cells. dmlp's own tables have none."""
    if "given_label" in columns:
        return ()
    return tuple(name for name, cells in columns.items() if plain(name) in USUAL["id"] or holds_images(cells))


def rate(row: list[str], options: TableOptions) -> int:
    """How many of the two roles a row names. A row with an image in it is data, even if its class is `photo`."""
    if len(row) < 2 or any(has_image_suffix(cell.strip()) for cell in row):
        return 0
    return sum(bool(candidates(row, role, options)) for role in USUAL)


def choose(header: Sequence[str], role: str, options: TableOptions, path: Path) -> int:
    found = candidates(header, role, options)
    if len(found) == 1:
        return found[0]
    if found:
        names = some_of([header[at] for at in found])
        raise DmlpError(f"{path} has several columns that could hold the {role}: {names}. Choose with --{role}-column.")
    raise DmlpError(
        f"{path} has no column recognised as the {role}; its columns are {some_of(header, 20)}. "
        f"Name one with --{role}-column, or give the table the header id,label."
    )
