"""Which rows are for training and which are held out, however people spell that."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from dmlp_cli.data.tables.headers import plain, unused_name
from dmlp_cli.errors import DmlpError, some_of

SPLIT, TRAIN, VALIDATION, TEST = "split", "train", "validation", "test"
WORDS = {
    TRAIN: re.compile(r"train(ing)?(val|set|data|images)?|trn"),
    VALIDATION: re.compile(r"(val|valid|validate|validation|validating|dev|eval|evaluation)(set|data|images)?"),
    TEST: re.compile(r"(test|testing|tst|holdout|heldout)(set|data|images)?"),
}
OWN_HEADERS = ("split", "splits", "datasplit", "datasetsplit", "splitname")
# These may also mean something else, so a column that names no split is not refused.
LIKELY_HEADERS = ("set", "subset", "partition", "usage", "phase", "fold")
FLAG_HEADERS = {"isvalid": "valid", "isval": "val", "istest": "test", "isholdout": "test"}
FLAG_HEADERS |= {"istrain": TRAIN, "istraining": TRAIN, "istrainingimage": TRAIN}
YES, NO = {"1", "1.0", "true", "yes"}, {"0", "0.0", "false", "no"}
MOST_SPLITS, MOST_ODD_CELLS = 12, 50


def kind_of(name: str) -> str | None:
    """TRAIN for `seg_train` or `Training2017`, and so on. None for a name that is no split's."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name)).lower())
    words.append("".join(words))
    return next((kind for kind, pattern in WORDS.items() if any(map(pattern.fullmatch, words))), None)


def find_splits(extra: Mapping[str, list[str]], files: Sequence[str] | None) -> list[str] | None:
    """Each row's split, from a column or else from the folders. None if the rows are not split."""
    for header in sorted(extra, key=_precedence):
        if column := _as_splits(plain(header), extra[header]):
            return column
    level = _split_level({file.rpartition("/")[0] for file in files or ()})
    column = [] if level is None else [_folder_at(file, level) for file in files or ()]
    # A test folder that is passed by itself is simply a data set.
    return column if TRAIN in map(kind_of, set(column)) else None


def with_splits(extra: dict[str, list[str]], column: list[str] | None) -> dict[str, list[str]]:
    """With these splits as the column `split`. Another column of that name is kept, under a new one."""
    if column is None or extra.get(SPLIT) == column:
        return extra
    return {SPLIT: column} | {unused_name(name, extra) if name == SPLIT else name: each for name, each in extra.items()}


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


def refuse_unread_column(extra: Mapping[str, list[str]]) -> None:
    """For rows in which no splits were found."""
    if header := unread_header(extra):
        raise DmlpError(
            f"The column {header!r} holds {some_of(sorted(set(extra[header])))}, which does not say which "
            "rows to train on. Write train, val or test in it, or rename it if every row is for training."
        )


def unread_header(extra: Mapping[str, list[str]]) -> str | None:
    """A column that is called a split, and divides the rows in a way that says nothing about training."""
    named = (name for name in extra if plain(name) in OWN_HEADERS and len(set(extra[name]) - {""}) > 1)
    return next((name for name in named if not _as_splits(plain(name), extra[name])), None)


def _precedence(header: str) -> tuple[bool, ...]:
    return header != SPLIT, plain(header) not in OWN_HEADERS, plain(header) in LIKELY_HEADERS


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
        if (len(set(kinds)) > 1 or len(names) == 2) and _repeat_training_classes(folders, level):
            return level
    return None


def _repeat_training_classes(folders: list[list[str]], level: int) -> bool:
    """Whether each folder beside `train` holds some of its class folders, as a split such as `ood` does."""
    inside: dict[str, set[str]] = {}
    for parts in folders:
        if len(parts) > level:
            inside.setdefault(parts[level], set()).update(parts[level + 1 : level + 2])
    classes = next((names for name, names in inside.items() if WORDS[TRAIN].fullmatch(name.lower())), set())
    return len(classes) > 1 and all(names & classes or kind_of(name) for name, names in inside.items())


def class_folders(files: Sequence[str]) -> list[str]:
    """Each file's class: its first folder that does not name a split or merely wrap one."""
    folders = [file.rpartition("/")[0] for file in files]
    class_of = {folder: parts[0].strip() if parts else "" for folder, parts in without_splits(set(folders)).items()}
    return list(map(class_of.__getitem__, folders))


def without_splits(folders: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """The parts of each folder's path that do not name a split or merely wrap one."""
    paths = {folder: tuple(folder.split("/")) if folder else () for folder in folders}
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
    return paths


def _as_splits(header: str, cells: list[str]) -> list[str] | None:
    """Most cells decide what a column is, so that an odd one cannot release the held-out rows into training."""
    if len(set(cells)) > MOST_SPLITS + MOST_ODD_CELLS:
        return None
    counts = Counter(filter(None, cells))

    def are_most(values: Iterable[str]) -> bool:
        return 2 * sum(counts[value] for value in values) > counts.total()

    if header in FLAG_HEADERS and are_most(value for value in counts if value.lower() in YES | NO):
        marked = FLAG_HEADERS[header]
        meaning = dict.fromkeys(YES, marked) | dict.fromkeys(NO, TEST if marked == TRAIN else TRAIN)
        return [meaning.get(cell.lower(), cell) for cell in cells]
    named = {value: kind for value in counts if (kind := kind_of(value))}
    kinds = set(named.values())
    if not named or len(named) > MOST_SPLITS:
        return None
    if header in OWN_HEADERS:
        is_split = TRAIN in kinds or "" in cells
        return cells if is_split and (len(counts) <= MOST_SPLITS or are_most(named)) else None
    if header in LIKELY_HEADERS:
        is_split = (TRAIN in kinds and len(counts) > 1) or (kinds != {TRAIN} and "" in cells)
    else:
        is_split = TRAIN in kinds and len(kinds) > 1
    return cells if is_split and are_most(named) else None


def _folder_at(file: str, level: int) -> str:
    parts = file.split("/", level + 1)
    return parts[level] if len(parts) > level + 1 else ""
