"""The files and names that a run is given, and those that its folder remembers from earlier runs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from shlex import quote
from typing import Any

from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.paths import relative_to
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions

PATHS = ("features", "labels", "votes", "val_features", "images")
REMEMBERED = {"votes": "votes", "val-features": "val_features", "unlabelled": "unlabelled", "new-class": "new_classes"}
REMEMBERED |= {"group-column": "group_column", "skip-duplicates": "skip_duplicates"}


@dataclass(frozen=True)
class Request:
    features: Path
    labels: Path | None = None
    val: Sequence[Path] = ()
    votes: Path | None = None
    val_features: Path | None = None
    images: Path | None = None
    unlabelled: Sequence[str] = ()
    new_classes: Sequence[str] = ()
    tables: TableOptions = TableOptions()
    check_order: bool = True
    forget: Sequence[str] = ()
    group_column: str | None = None
    skip_duplicates: bool = False
    options_of: Mapping[Path, TableOptions] = field(default_factory=dict)
    """How each remembered table was read."""

    @property
    def files(self) -> list[Path | None]:
        return [self.features, self.labels, self.votes, self.val_features, *self.val]

    def to_json(self, folder: Path) -> dict[str, Any]:
        """Paths are relative to the purified folder, so that a project can move."""
        stored: dict[str, Any] = {name: (path := getattr(self, name)) and name_in(folder, path) for name in PATHS}
        tables = [*self.val, *filter(None, [self.votes])]
        return stored | {
            "val": [name_in(folder, path) for path in self.val],
            "unlabelled": list(self.unlabelled),
            "new_classes": list(self.new_classes),
            "tables": asdict(self.tables),
            **{name: getattr(self, name) for name in ("check_order", "group_column", "skip_duplicates")},
            "options_of": {name_in(folder, path): asdict(self.options_of.get(path, self.tables)) for path in tables},
        }

    @classmethod
    def stored_in(cls, folder: Path, summary: Mapping[str, Any]) -> Request | None:
        """The one that made this folder. Version 1 has none."""
        if not (stored := summary["inputs"].get("request")):
            return None
        own: dict[str, Any] = {name: stored[name] and path_of(folder, stored[name]) for name in PATHS}
        own |= {"val": [path_of(folder, name) for name in stored["val"]], "tables": TableOptions(**stored["tables"])}
        tables = filter(None, [*stored["val"], stored["votes"]])
        options = stored.get("options_of") or dict.fromkeys(tables, stored["tables"])
        own["options_of"] = {path_of(folder, name): TableOptions(**each) for name, each in options.items()}
        return cls(**stored | own)

    def remembering(self, earlier: Request | None, folder: Path, reporter: Reporter) -> Request:
        """With what earlier runs were given, less what is to be forgotten. Tables of verdicts add up."""
        earlier = (earlier or Request(self.features)).without(self.forget, folder)
        given = {name_in(folder, path) for path in self.val}
        again = [path for path in earlier.val if name_in(folder, path) not in given]
        # With trusted images from elsewhere, the first table may be about those.
        val = [*self.val[:1], *again, *self.val[1:]] if self.val_features else [*again, *self.val]
        used, own = {f"--val {quote(str(path))}": quote(str(path)) for path in again}, dict[str, Any]()
        for flag, name in REMEMBERED.items():
            before, now = getattr(earlier, name), getattr(self, name)
            if isinstance(before, list):
                own[name], before = list(dict.fromkeys([*before, *now])), [each for each in before if each not in now]
                used |= {f"--{flag} {quote(each)}": flag for each in before}
            elif before and not now:
                own[name], used[f"--{flag}" + f" {quote(str(before))}" * (before is not True)] = before, flag
        if used:
            reporter.note(
                f"{folder} remembers {', '.join(used)}. To do without, run dmlp purify "
                + " ".join(f"--forget {word}" for word in dict.fromkeys(used.values()))
            )
        options_of = {path: each for path, each in earlier.options_of.items() if path not in [*self.val, self.votes]}
        return replace(self, val=val, options_of=options_of, **own)

    def without(self, words: Sequence[str], folder: Path) -> Request:
        """Each word is a flag, without its dashes, or one table of `--val`."""
        request, tables = self, [name_in(folder, path) for path in self.val]
        for word in words:
            if name := (REMEMBERED | {"val": "val"}).get(word.lstrip("-")):
                request = replace(request, **{name: getattr(Request(self.features), name)})
            elif (table := name_in(folder, Path(word))) in tables:
                request = replace(request, val=[path for path in request.val if name_in(folder, path) != table])
            else:
                known = [*map(str, self.val), "val", *REMEMBERED]
                raise DmlpError(f"{folder} does not remember {word!r}. --forget takes {some_of(known, 20)}.")
        return request


def name_in(folder: Path, path: Path) -> str:
    return relative_to(Path(os.path.realpath(path.parent), path.name), folder.resolve()).as_posix()


def path_of(folder: Path, name: str) -> Path:
    return relative_to(Path(os.path.normpath(folder.resolve() / name)), Path.cwd())
