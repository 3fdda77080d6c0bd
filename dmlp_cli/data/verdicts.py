"""What people have decided about rows: trusted labels and rejections, from tables or from images kept elsewhere."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dmlp_cli.data.classes import same_class
from dmlp_cli.data.stored.feature_file import FeatureSet, features_header, open_features
from dmlp_cli.data.stored.purified import ACTIONS
from dmlp_cli.data.tables.table import REJECTIONS, Table
from dmlp_cli.errors import DmlpError, did_you_mean, some_of
from dmlp_cli.progress import Reporter

# Rows that were passed over may number this share of the corrections, and of the confirmations.
MOST_PASSED_OVER = 1 / 3
FEWEST_BEFORE_A_GAP = 20
SAMPLINGS = ("random", "targeted", "passed", "bulk")
DISTINCT_COLUMN = "not_a_duplicate"


@dataclass(frozen=True)
class Verdict:
    label: str
    fair: bool
    """Whether the row is part of a random sample."""
    action: str = "trusted"
    """Or `drop`, which rejects the row, or `keep`, which keeps it though it is a leak."""
    is_passed: bool = False
    """Whether it was drawn at random, and then judged only in bulk."""
    is_bulk: bool = False
    """Whether it was judged with many others at once. It may be dmlp's own guess, so it measures nothing."""
    is_distinct: bool = False
    """Whether the image is no near-duplicate or leak, whatever the audit finds. This needs no label."""
    is_unmarked: bool = field(default=False, compare=False)
    """Whether it is taken for a random row only because its table does not say."""

    @classmethod
    def sampled_as(cls, how: str, label: str, action: str = "trusted", is_distinct: bool = False) -> Verdict:
        """`how` is one of SAMPLINGS, or blank if a table does not say."""
        is_unmarked = bool(label) and not how
        is_bulk = how in ("passed", "bulk")
        return cls(label, how == "random" or is_unmarked, action, how == "passed", is_bulk, is_distinct, is_unmarked)

    @property
    def sampled(self) -> str:
        return "random" if self.fair else "passed" if self.is_passed else "bulk" if self.is_bulk else "targeted"

    @property
    def is_rejection(self) -> bool:
        return self.action == "drop"

    @property
    def is_blank(self) -> bool:
        return not (self.label or self.is_rejection)

    @property
    def is_worth_recording(self) -> bool:
        """A random row that was passed over is, since it biases the sample."""
        return not self.is_blank or self.fair or self.is_distinct

    def renamed(self, names: Mapping[str, str]) -> Verdict:
        return replace(self, label=names[self.label]) if self.label in names else self

    def agrees_with(self, other: Verdict) -> bool:
        return self.is_rejection == other.is_rejection and (self.is_rejection or same_class(self.label, other.label))

    def __str__(self) -> str:
        return "rejected" if self.is_rejection else repr(self.label)


def open_outside(path: Path, tables: list[Table], reporter: Reporter) -> tuple[FeatureSet, dict[int, Verdict]]:
    """Trusted images kept elsewhere. If the first table is about them, it is taken from `tables`."""
    is_ours = features_header(path) is not None
    outside = open_features(path, tables.pop(0) if tables and not is_ours else None, reporter, "--val")
    verdicts = {row: Verdict(label, False) for row, label in enumerate(outside.listing.labels) if label}
    if is_ours and tables and (not verdicts or None not in outside.index.locate(tables[0])):
        own = verdicts_in(table := tables.pop(0), reporter)
        filled = [index for index, verdict in enumerate(own) if not verdict.is_blank]
        rows = outside.index.require(table, str(path), "Correct the id, or remove the row.", filled)
        check_consistent(table, own, {index: rows[index] for index in filled})
        verdicts = {rows[index]: own[index] for index in filled}
    if not verdicts:
        raise DmlpError(f"{path} has no labels. Pass them with --val.")
    return outside, verdicts


def verdicts_in(table: Table, reporter: Reporter) -> list[Verdict]:
    """One for each of its rows, blank or not."""
    blank = [""] * len(table.ids)
    sampled, actions = ([cell.lower() for cell in table.column(name) or blank] for name in ("sampled", "action"))
    if unknown := sorted(set(actions) - {"", *ACTIONS, *REJECTIONS}):
        reporter.warn(
            f"{table.path} has the actions {some_of(unknown)}, which mean nothing to dmlp."
            f"{did_you_mean(unknown[0], REJECTIONS[:1])} Write drop to reject a row."
        )
    verdicts = []
    given = table.column("givenlabel") or blank
    distinct = (cell.lower() in ("true", "yes", "1", "x") for cell in table.column("notaduplicate") or blank)
    for index, (label, how, action, is_distinct) in enumerate(
        zip(table.labels, sampled, actions, distinct, strict=True)
    ):
        label = label or given[index] * (action in ("keep", "trusted"))
        if action in REJECTIONS:
            verdicts.append(Verdict.sampled_as(how, "", "drop", is_distinct))
        elif not label:
            verdicts.append(Verdict("", how == "random", is_distinct=is_distinct))
        elif how in ("", *SAMPLINGS):
            verdicts.append(Verdict.sampled_as(how, label, "keep" if action == "keep" else "trusted", is_distinct))
        else:
            raise DmlpError(f"{table.where(index)}: sampled must be random or targeted, not {how!r}.")
    return verdicts


def check_consistent(table: Table, verdicts: Sequence[Verdict], rows: Mapping[int, int]) -> None:
    """One table must agree with itself. `rows` has the data set's row for each of its filled ones."""
    first: dict[int, int] = {}
    for index, row in rows.items():
        if not verdicts[earlier := first.setdefault(row, index)].agrees_with(verdicts[index]):
            raise DmlpError(
                f"{table.where(index)}, trusts {table.ids[index]!r} as {verdicts[index]}, but row "
                f"{table.row_numbers[earlier]} says {verdicts[earlier]}. Keep one of them."
            )


def overruled(earlier: dict[int, Verdict], later: dict[int, Verdict]) -> dict[int, Verdict]:
    """A row drawn at random stays a fair draw when someone corrects its verdict, unless they do so in bulk."""
    drawn = {row for row in later.keys() & earlier.keys() if earlier[row].fair and not later[row].is_bulk}
    return earlier | later | {row: replace(later[row], fair=True) for row in drawn}


def without_bias(offered: Sequence[tuple[int, Verdict]], data: FeatureSet) -> dict[int, Verdict]:
    """The verdicts that are not blank, of rows in the order that they were offered.

    People pass over rows by how they look, so random rows stay a fair sample only as far as few were passed over.
    Stopping early biases nothing.
    """
    tally, passed_over, fair_up_to, fair_rows = [0, 0], 0, 0, 0
    for at, (row, verdict) in enumerate(offered):
        if verdict.is_passed or (verdict.fair and verdict.is_blank):
            passed_over += 1
        elif verdict.fair and not verdict.is_rejection:
            tally[same_class(verdict.label, data.listing.labels[row])] += 1
            if passed_over <= MOST_PASSED_OVER * min(tally):
                fair_up_to, fair_rows = at + 1, sum(tally)
    if fair_rows < min(sum(tally), FEWEST_BEFORE_A_GAP):
        fair_up_to = 0
    return {
        row: verdict if at < fair_up_to or not verdict.fair else replace(verdict, fair=False)
        for at, (row, verdict) in enumerate(offered)
        if not verdict.is_blank
    }


def for_every_repeat(verdicts: dict[int, Verdict], data: FeatureSet) -> dict[int, Verdict]:
    """Outside embeddings may repeat an id, and a verdict holds for each of its rows."""
    if not verdicts or len(data.index.exact) == len(data.listing):
        return verdicts
    firsts = enumerate(map(data.index.exact.__getitem__, data.listing.ids))
    return {row: replace(verdicts[first], fair=False) for row, first in firsts if first in verdicts} | verdicts
