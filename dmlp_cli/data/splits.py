"""Which rows are for training and which are held out, however people spell that."""

import re
from collections.abc import Iterable, Mapping, Sequence

from dmlp_cli.data.tables.headers import plain

SPLIT, TRAIN, VALIDATION, TEST = "split", "train", "validation", "test"
WORDS = {
    TRAIN: re.compile(r"train(ing)?(val|set|data|images)?|trn"),
    VALIDATION: re.compile(r"(val|valid|validate|validation|validating|dev|eval|evaluation)(set|data|images)?"),
    TEST: re.compile(r"(test|testing|tst|holdout|heldout)(set|data|images)?"),
}
OWN_HEADERS = ("split", "splits", "datasplit", "datasetsplit", "splitname")
FLAG_HEADERS = {"isvalid": "valid", "isval": "val", "istest": "test", "isholdout": "test"}
FLAG_HEADERS |= {"istrain": TRAIN, "istraining": TRAIN, "istrainingimage": TRAIN}
YES, NO = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no"}
MOST_SPLITS = 12


def kind_of(name: str) -> str | None:
    """TRAIN for `seg_train` or `Training2017`, and so on. None for a name that is no split's."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    words.append("".join(words))
    return next((kind for kind, pattern in WORDS.items() if any(map(pattern.fullmatch, words))), None)


def find_splits(extra: Mapping[str, list[str]], files: Sequence[str] | None) -> list[str] | None:
    """Each row's split, from a column or else from the folders. None if the rows are not split."""
    for header in sorted(extra, key=lambda name: (name != SPLIT, plain(name) not in OWN_HEADERS)):
        if column := _as_splits(plain(header), extra[header]):
            return column
    level = _split_level({file.rpartition("/")[0] for file in files or ()})
    column = [] if level is None else [_folder_at(file, level) for file in files or ()]
    # A test folder that is passed by itself is simply a data set.
    return column if TRAIN in map(kind_of, set(column)) else None


def held_out_names(splits: Sequence[str] | None) -> list[str]:
    return sorted(name for name in set(splits or ()) if name and kind_of(name) != TRAIN)


def held_out(splits: Sequence[str] | None) -> list[int]:
    """The rows of every split but the training one. A row with no split is for training."""
    held = set(held_out_names(splits))
    return [row for row, name in enumerate(splits or ()) if name in held] if held else []


def rows_to_score(splits: Sequence[str] | None, labels: Sequence[str]) -> list[int]:
    """The labelled rows of the test split or, failing that, of the validation split, or of any held-out one."""
    labelled = [row for row in held_out(splits) if labels[row]]
    kinds = {name: kind_of(name) for name in set(splits or ())}
    choices = ([row for row in labelled if splits and kinds[splits[row]] == kind] for kind in (TEST, VALIDATION))
    return next(filter(None, choices), labelled)


def unread_header(extra: Mapping[str, list[str]]) -> str | None:
    """A column that is called a split, and divides the rows in a way that says nothing about training."""
    named = (name for name in extra if plain(name) in OWN_HEADERS and len(set(extra[name]) - {""}) > 1)
    return next((name for name in named if not _as_splits(plain(name), extra[name])), None)


def _split_level(paths: Iterable[str]) -> int | None:
    """How deep the folders that name splits lie: 0 for `train/cat/1.jpg`, 1 for `images/train/1.jpg`."""
    folders = [folder.split("/") for folder in paths if folder]
    for level in (0, 1):
        names = {parts[level] for parts in folders if len(parts) > level}
        kinds = [kind for kind in map(kind_of, names) if kind]
        is_nested = any(len(parts) > level + 1 for parts in folders)
        are_bare = all(any(word.fullmatch(name.lower()) for word in WORDS.values()) for name in names)
        # A class may be called train, or test_tube. Splits come together, and are most of the folders.
        if len(set(kinds)) > 1 and 2 * len(kinds) >= len(names) or (kinds and are_bare and is_nested):
            return level
    return None


def class_folders(files: Sequence[str]) -> list[str]:
    """Each file's class: its first folder that does not name a split or merely wrap one."""
    folders = [file.rpartition("/")[0] for file in files]
    paths = {folder: folder.split("/") if folder else [] for folder in set(folders)}
    if (level := _split_level(paths)) is not None:
        wrapped = level and len({parts[0] for parts in paths.values() if parts}) == 1
        below: dict[str, set[str]] = {}
        for parts in paths.values():
            if len(parts) > level:
                below.setdefault(parts[level], set()).update(parts[level + 1 : level + 2])
        # An archive unpacks as seg_train/seg_train/, and some sets have train/images/.
        doubled = {name for name, inside in below.items() if inside in ({name}, {"images"})}
        for folder, parts in paths.items():
            skipped = 1 + bool(doubled.intersection(parts[level : level + 1]))
            paths[folder] = parts[: 0 if wrapped else level] + parts[level + skipped :]
    class_of = {folder: parts[0].strip() if parts else "" for folder, parts in paths.items()}
    return list(map(class_of.__getitem__, folders))


def _as_splits(header: str, cells: list[str]) -> list[str] | None:
    values = set(cells) - {""}
    if header in FLAG_HEADERS and values and {value.lower() for value in values} <= YES | NO:
        marked = FLAG_HEADERS[header]
        other = TEST if marked == TRAIN else TRAIN
        return [(marked if cell.lower() in YES else other) if cell else "" for cell in cells]
    if not values or len(values) > MOST_SPLITS:
        return None
    kinds = set(map(kind_of, values))
    if header in OWN_HEADERS:
        return cells if TRAIN in kinds or (kinds - {None} and "" in cells) else None
    return cells if TRAIN in kinds and None not in kinds and len(kinds) > 1 else None


def _folder_at(file: str, level: int) -> str:
    parts = file.split("/", level + 1)
    return parts[level] if len(parts) > level + 1 else ""
