"""Read and check everything that a run of the purifier starts from."""

import os
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from dmlp_cli.data import splits
from dmlp_cli.data.classes import same_class
from dmlp_cli.data.freshness import brought_up_to_date
from dmlp_cli.data.images.locating import images_at_hand
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.stored.feature_file import FeatureSet, check_same_encoder, open_features
from dmlp_cli.data.stored.origin import TableRecord
from dmlp_cli.data.tables.headers import ANNOTATOR, named
from dmlp_cli.data.tables.repeats import Vote, annotators_of
from dmlp_cli.data.tables.table import Table, read_tables
from dmlp_cli.data.verdicts import Verdict, collect_verdicts, open_outside
from dmlp_cli.errors import DmlpError, did_you_mean, some_of
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions

PATHS = ("features", "labels", "votes", "val_features", "images")


@dataclass(frozen=True)
class Request:
    """The files and names that the user gave."""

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

    @property
    def files(self) -> list[Path | None]:
        return [self.features, self.labels, self.votes, self.val_features, *self.val]

    def to_json(self, folder: Path) -> dict[str, Any]:
        """Paths are relative to the purified folder, so that a project can move."""

        def relative(path: Path | None) -> str | None:
            return path and os.path.relpath(os.path.abspath(path), folder.resolve())  # type: ignore[return-value]

        paths = {name: relative(getattr(self, name)) for name in PATHS} | {"val": list(map(relative, self.val))}
        return asdict(self) | paths | {"unlabelled": list(self.unlabelled), "new_classes": list(self.new_classes)}

    @classmethod
    def stored_in(cls, folder: Path, summary: dict[str, Any]) -> "Request":
        """The one that made this folder."""
        if not (stored := summary["inputs"].get("request")):
            raise DmlpError(f"{folder} does not record what it was made from. Run dmlp purify again first.")

        def found(name: str | None) -> Path | None:
            if name is None:
                return None
            if not (path := Path(os.path.relpath(os.path.normpath(folder.resolve() / name)))).exists():
                raise DmlpError(f"{folder} was made with {path}, which is gone. Restore it, or run dmlp purify again.")
            return path

        paths: dict[str, Any] = {name: found(stored[name]) for name in PATHS} | {"val": list(map(found, stored["val"]))}
        return cls(**stored | paths | {"tables": TableOptions(**stored["tables"])})


@dataclass(frozen=True)
class Inputs:
    data: FeatureSet
    verdicts: dict[int, Verdict]
    confirmed: Collection[str] = ()
    """The new classes that the user vouches for."""
    outside: FeatureSet | None = None
    outside_verdicts: dict[int, Verdict] = field(default_factory=dict)
    pictures: tuple[Images, list[str]] | None = None
    """The images and each row's file, if they are at hand."""

    def without_labels(self, names: Sequence[str], reporter: Reporter) -> "Inputs":
        """With these labels taken to mean none."""
        if not names:
            return self
        listing = self.data.listing
        blanked, present = set(), {*listing.labels, *(vote.label for vote in listing.votes)} - {""}
        for name in names:
            blanked |= (own := {label for label in present if same_class(label, name)})
            if not own:
                reporter.warn(f"No row has the label {name!r} that --unlabelled names.{did_you_mean(name, present)}")

        def others(verdicts: dict[int, Verdict]) -> dict[int, Verdict]:
            return {row: each for row, each in verdicts.items() if not any(same_class(each.label, n) for n in names)}

        labels = ["" if label in blanked else label for label in listing.labels]
        listing = replace(listing, labels=labels, votes=[vote for vote in listing.votes if vote.label not in blanked])
        return replace(
            self,
            data=replace(self.data, listing=listing),
            verdicts=others(self.verdicts),
            outside_verdicts=others(self.outside_verdicts),
        )


def load_inputs(request: Request, reporter: Reporter) -> Inputs:
    features, labels, options = request.features, request.labels, request.tables
    if not features.exists():
        raise DmlpError(f"There is no file {features}. Run dmlp features first, or name the file with --features.")
    record = TableRecord.of(labels, options) if labels else None
    tables = read_tables([*request.val, *filter(None, (labels, request.votes))], options, reporter, request.votes)
    votes, given = (tables.pop() if path else None for path in (request.votes, labels))
    data = open_features(features, given, reporter)
    pictures = images_at_hand(data, request.images, reporter)
    data = brought_up_to_date(data, pictures[0] if pictures else None, bool(given), reporter)
    if record and given:
        data = replace(data, table=record.naming_only_columns_of(given))
    if header := None if data.listing.splits else splits.unread_header(data.listing.extra):
        raise DmlpError(
            f"The column {header!r} holds {some_of(sorted(set(data.listing.extra[header])))}, which does not say which "
            "rows to train on. Write train, val or test in it, or rename it if every row is for training."
        )
    if votes or data.listing.votes:
        data = replace(data, listing=replace(data.listing, votes=_all_votes(data, votes)))
    outside, outside_verdicts = None, dict[int, Verdict]()
    if request.val_features:
        outside, outside_verdicts = open_outside(request.val_features, tables, reporter)
        check_same_encoder(outside, data.encoder, data.matrix.shape[1], str(features))
    verdicts = collect_verdicts(tables, data, reporter)
    if request.val and not verdicts and not outside:
        reporter.warn(f"No label is filled in in {', '.join(map(str, request.val))}, so no row is trusted.")
    inputs = Inputs(data, verdicts, request.new_classes, outside, outside_verdicts, pictures)
    return inputs.without_labels(request.unlabelled, reporter)


def _all_votes(data: FeatureSet, table: Table | None) -> list[Vote]:
    """The table's votes, and those among the given labels for the rows that it does not cover."""
    listing, cast = data.listing, []
    if table:
        filled, annotators = [at for at, label in enumerate(table.labels) if label], annotators_of(table)
        if not filled:
            raise DmlpError(
                f"No label is filled in in {table.path}. It takes a row for each vote: id, label, annotator."
            )
        rows = data.index.require(table, data.matrix.name, "Correct the id, or remove the row.", filled)
        cast = [Vote(rows[at], table.labels[at], annotators[at]) for at in filled]
    covered = {vote.row for vote in cast}
    cast += [vote for vote in listing.votes if vote.row not in covered]
    # In a table of votes, a row that is there only once has its annotator too.
    if listing.votes and (annotators_by_row := named(listing.extra, *ANNOTATOR)):
        covered = {vote.row for vote in cast}
        single = (Vote(row, *cells) for row, cells in enumerate(zip(listing.labels, annotators_by_row, strict=True)))
        cast += [vote for vote in single if vote.label and vote.row not in covered]
    return cast
