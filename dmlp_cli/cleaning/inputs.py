"""Read and check everything that a run of the purifier starts from."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from dmlp_cli.cleaning.request import Request
from dmlp_cli.data import splits
from dmlp_cli.data.classes import same_class
from dmlp_cli.data.freshness import brought_up_to_date
from dmlp_cli.data.images.locating import images_at_hand
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.stored.feature_file import FeatureSet, open_features
from dmlp_cli.data.stored.origin import TableRecord
from dmlp_cli.data.tables.table import Table, read_tables
from dmlp_cli.data.verdicts import Verdict
from dmlp_cli.errors import DmlpError, did_you_mean
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions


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
    direct: Collection[int] = ()
    """The rows whose verdicts were made in `review` or in labels.csv, and not in a table."""
    distinct: Collection[int] = ()
    """The rows that a person has said are no near-duplicates or leaks."""

    def without_labels(self, names: Sequence[str], reporter: Reporter) -> Inputs:
        """With these labels taken to mean none."""
        if not names:
            return self
        listing = self.data.listing
        blanked, present = set(), {*listing.labels, *(vote.label for vote in listing.votes)} - {""}
        for name in names:
            blanked |= (own := {label for label in present if same_class(label, name)})
            if not own:
                reporter.warn(f"No row has the label {name!r} that --unlabelled names.{did_you_mean(name, present)}")

        labels = ["" if label in blanked else label for label in listing.labels]
        listing = replace(listing, labels=labels, votes=[vote for vote in listing.votes if vote.label not in blanked])
        return replace(self, data=replace(self.data, listing=listing)).without_verdicts_for(names)

    def without_verdicts_for(self, names: Sequence[str]) -> Inputs:
        def others(verdicts: dict[int, Verdict]) -> dict[int, Verdict]:
            return {row: each for row, each in verdicts.items() if not any(same_class(each.label, n) for n in names)}

        return replace(self, verdicts=others(self.verdicts), outside_verdicts=others(self.outside_verdicts))


@dataclass(frozen=True)
class Loaded:
    """The files that this run names, before anything that a folder remembers."""

    request: Request
    data: FeatureSet
    pictures: tuple[Images, list[str]] | None
    val: dict[Path, Table]
    votes: Table | None


def load(request: Request, reporter: Reporter) -> Loaded:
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
    if not data.listing.splits:
        splits.refuse_unread_column(data.listing.extra)
    return Loaded(request, data, pictures, dict(zip(request.val, tables, strict=True)), votes)


def read_again(path: Path, request: Request, reporter: Reporter) -> Table | None:
    """A table that an earlier run was given, or None if it is gone."""
    if not path.is_file():
        return None
    then, votes = request.options_of.get(path, request.tables), path if path == request.votes else None
    options = replace(then, encoding=request.tables.encoding or then.encoding)
    with suppress(DmlpError):  # that run's column flags may have been about another of its tables
        return read_tables([path], options, reporter, votes)[0]
    return read_tables([path], TableOptions(encoding=options.encoding), reporter, votes)[0]
