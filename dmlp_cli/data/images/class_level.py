"""Which level of nested folders names the classes."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from dmlp_cli.data import splits
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.progress import Reporter

LEVEL = re.compile(r"folder_?([1-9])")
NUMBER = re.compile(r"[0-9a-f-]{8,}|\d+")
FEWEST_IN_A_CLASS = 3
Parts = tuple[str, ...]


class AmbiguousLevel(DmlpError):
    """Either of two levels of folders could name the classes."""


def folder_labels(files: Sequence[str], place: Path, label_column: str | None, reporter: Reporter) -> list[str]:
    """Each file's class. `label_column` may name the level, counted from 1 and without the splits' folders."""
    folders = [file.rpartition("/")[0] for file in files]
    counts = Counter(folders)
    paths = splits.without_splits(counts)
    sizes: Counter[Parts] = Counter()
    for folder, count in counts.items():
        sizes[paths[folder]] += count
    class_of = _at_level(sizes, label_column, place) if label_column else _likeliest(sizes, place, reporter)
    labels = {folder: class_of[parts].strip() for folder, parts in paths.items()}
    return list(map(labels.__getitem__, folders))


def _at_level(sizes: Counter[Parts], label_column: str, place: Path) -> dict[Parts, str]:
    match, depth = LEVEL.fullmatch(label_column.lower()), max(map(len, sizes))
    if not match or (level := int(match[1])) > depth:
        levels = " or ".join(f"folder_{level + 1}" for level in range(depth))
        raise DmlpError(
            f"{place} has no table with a column {label_column!r}. Pass the table with --labels"
            + (f", or name a level of its folders with --label-column {levels}." if depth else ".")
        )
    return {parts: "".join(parts[:level][-1:]) for parts in sizes}


def _likeliest(sizes: Counter[Parts], place: Path, reporter: Reporter) -> dict[Parts, str]:
    top, filed = 0, [parts for parts in sizes if parts]
    # An archive often unpacks into one folder, which is no class.
    while filed and all(len(parts) > top + 1 and parts[top] == filed[0][top] for parts in filed):
        top += 1
    outer = {parts: "".join(parts[top : top + 1]) for parts in sizes}
    pairs = sorted({(parts[top], parts[top + 1]) for parts in filed if len(parts) > top + 1})
    nested = sum(sizes[parts] for parts in filed if len(parts) > top + 1)
    groups = sorted({group for group, _ in pairs})
    if len(pairs) == len(groups) or 2 * nested <= sizes.total() - sizes[()]:
        return outer
    names = list(dict.fromkeys(name for _, name in pairs))
    words = {NUMBER.sub("", name.lower()) for name in names}
    is_numbered = 2 * sum(bool(NUMBER.search(name)) for name in names) > len(names)
    is_serial = is_numbered and len(words) <= max(len(groups), len(names) / 2)
    if not is_serial and all(group.lower() == name[0].lower() for group, name in pairs):
        # Filed under their initials, as in Places365 and SUN397, where `church/indoor` is one class.
        return {
            parts: "/".join([*parts[top + 1 : top + 2], *(p for p in parts[top + 2 :] if not NUMBER.search(p))])
            or outer[parts]
            for parts in sizes
        }
    if is_serial or nested < FEWEST_IN_A_CLASS * len(pairs):  # patients, videos or batches
        reporter.note(
            f"The classes are {some_of(groups, 3)}. "
            f"If they are the folders inside, such as {names[0]!r}, pass --label-column folder_{top + 2}."
        )
        return outer
    raise AmbiguousLevel(
        f"In {place}, the classes could be the folders {some_of(groups, 3)}, or those inside them, "
        f"{some_of(names, 3)}. Pass --label-column folder_{top + 1} for the first, or folder_{top + 2} for the second."
    )
