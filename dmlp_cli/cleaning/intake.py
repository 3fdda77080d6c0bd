"""Take what people wrote, in tables of verdicts and in labels.csv, into the record of verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dmlp_cli.data.classes import same_class
from dmlp_cli.data.following import Finder
from dmlp_cli.data.images.contents import digests_in
from dmlp_cli.data.stored.edits import Written
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.data.stored.verdict_file import Entry
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.table import Table
from dmlp_cli.data.verdicts import Verdict, check_consistent, verdicts_in
from dmlp_cli.errors import some_of
from dmlp_cli.progress import Reporter, Silent

UNKNOWN_ID = "Correct the id, or pass trusted images from elsewhere to dmlp purify as --val-features."


def statements_of(table: Table, data: FeatureSet) -> list[str]:
    """What each row says, as text by which it is known again."""
    ids = table.ids if any(digests := digests_in(table)) else data.index.settled(table).ids
    cells = zip(ids, digests, verdicts_in(table, Silent()), strict=True)
    return [
        " ".join(filter(None, (name, digest, "distinct" * each.is_distinct, f"{each.action}:{each.label}")))
        for name, digest, each in cells
    ]


def entries_of_table(
    table: Table, name: str, earlier: Sequence[Entry], data: FeatureSet, by_name: dict[str, str], reporter: Reporter
) -> list[Entry]:
    """A row that was there before stays with its image. Only a new or changed row is looked up by its id.

    `by_name` has the digests of images that have changed since the table was written.
    """
    table = table if any(digests := digests_in(table)) else data.index.settled(table)
    verdicts = verdicts_in(table, reporter)
    given = table.column("givenlabel") or [""] * len(table.ids)
    stated = statements_of(table, data)
    digests = [digest or by_name.get(id_, "") for id_, digest in zip(table.ids, digests, strict=True)]
    known = {entry.as_written: entry for entry in earlier}
    filled = [at for at, verdict in enumerate(verdicts) if verdict.is_distinct or not verdict.is_blank]
    new = [at for at in filled if stated[at] not in known and not digests[at]]
    located = data.index.require(table, data.matrix.name, UNKNOWN_ID, new)
    if not table.column("aswritten"):  # in dmlp's own tables, a later row overrules an earlier one
        check_consistent(table, verdicts, {at: located[at] for at in filled if at in located})
    entries = {}
    # Random rows left blank matter only among filled ones, where they bias the sample.
    for at, verdict in enumerate(verdicts[: max(filled, default=-1) + 1]):
        if entry := known.get(stated[at]):
            entries[stated[at]] = entry._replace(verdict=replace(verdict, label=entry.verdict.label))
        elif digests[at] and verdict.is_worth_recording:
            entries[stated[at]] = Entry(table.ids[at], verdict, given[at], digests[at], 0, name, stated[at])
        elif (row := located.get(at)) is not None and verdict.is_worth_recording:
            image = data.listing.labels[row], data.digests[row]
            entries[stated[at]] = Entry(data.listing.ids[row], verdict, *image, 0, name, stated[at])
    gone = [entry for entry in earlier if entry.as_written not in entries]
    return [*_still_standing(table, gone, len(earlier), reporter), *entries.values()]


def _still_standing(table: Table, gone: list[Entry], count: int, reporter: Reporter) -> list[Entry]:
    """Of the entries that a table no longer states. Deleting a row takes its label back, but not a rejection.

    A table that lacks most of its earlier rows is a new one under the old name, and takes nothing back.
    """
    ids = {f"{name} " for name in table.ids} if gone else set()

    def is_listed(entry: Entry) -> bool:
        return any(entry.as_written[: at + 1] in ids for at, letter in enumerate(entry.as_written) if letter == " ")

    deleted = [entry for entry in gone if not is_listed(entry)]
    if 2 * len(deleted) > count:
        return deleted
    if withdrawn := [entry.id for entry in deleted if entry.verdict.label]:
        reporter.note(f"{table.path} no longer has {some_of(withdrawn)}, so their verdicts are taken back.")
    return [entry for entry in deleted if entry.verdict.is_rejection]


def with_edits(
    direct: list[Entry], edited: Purified, renamed: Mapping[str, str], finder: Finder, reporter: Reporter
) -> list[Entry]:
    """The direct verdicts after the edits to labels.csv. An edit gives way to a verdict that its author did not see."""
    sources, rejected = list(edited.edits), {row for row, action in enumerate(edited.actions) if action == "drop"}
    as_opened = Finder(IdIndex(edited.ids), edited.digests, edited.given_labels)
    edits = [as_opened.tied_to(row, _entry_of(edited, row), rejected.__contains__) for row in sources]
    place = {row: at for at, row in enumerate(finder.rows_of(direct)) if row is not None}
    entries: list[Entry | None] = list(direct)
    unclear, overruled = [], []
    for edit, source, row in zip(edits, sources, finder.rows_of(edits), strict=True):
        was, old = edited.edits[source], direct[place[row]] if row in place else None
        is_seen = old and (_shows(was, old.verdict) or _shows(was, old.verdict.renamed(renamed)))
        if edit.verdict.is_blank and not (is_seen and edited.actions[source] != "drop"):
            unclear.append(edit.id)
        elif old is None or row is None:
            entries.append(edit)
        elif old.verdict.is_blank or old.as_written == edit.as_written or is_seen:
            fair = old.verdict.fair and not edit.verdict.is_blank
            verdict = replace(edit.verdict, fair=fair, is_distinct=old.verdict.is_distinct)
            entries[place[row]] = (
                edit._replace(verdict=verdict, others=old.others) if verdict.is_worth_recording else None
            )
        elif not old.verdict.agrees_with(edit.verdict):
            overruled.append(edit.id)
    if unclear:
        reporter.warn(
            f"The edits to {some_of(unclear)} in labels.csv decide nothing. To bring a rejected row back, set its "
            "action to keep. A verdict from a --val table is taken back in that table."
        )
    if overruled:
        reporter.warn(
            f"labels.csv was opened before the newest verdicts on {some_of(overruled)} were made, so those verdicts "
            "stand. To change them, edit the new labels.csv."
        )
    # An edit that was undone in a copy that stayed open looks just like a copy from before that edit.
    row_of = dict(zip(edited.ids, range(len(edited.ids)), strict=True))
    earlier = [each for each in direct if each.as_written]
    unedited = {
        each.id: str(Written(edited.actions[row], edited.labels[row]))
        for each in earlier
        if (row := row_of.get(each.id)) is not None
    }
    if undone := [each.id for each in earlier if unedited.get(each.id) == each.as_written]:
        reporter.warn(
            f"labels.csv lacks your earlier edits to {some_of(undone)}, which still stand. "
            "To take them back, set their action to review in the new labels.csv."
        )
    return list(filter(None, entries))


def _entry_of(edited: Purified, row: int) -> Entry:
    """Its verdict is blank if the edit says nothing about the class, as when a row is marked for review."""
    was, label, action = edited.edits[row], edited.labels[row], edited.actions[row]
    if action == "drop" and was.action != "drop":
        verdict = Verdict("", False, "drop")
    elif action in ("drop", "review", "skipped") and row not in edited.relabelled:
        verdict = Verdict("", False)
    else:
        reasons = edited.reasons[row].split()
        is_still_rejected = action == "drop" and "rejected" in reasons
        verdict = Verdict(
            label * (not is_still_rejected), False, "keep" if "leak" in reasons and action != "drop" else "trusted"
        )
    return Entry(edited.ids[row], verdict, edited.given_labels[row], as_written=str(was))


def _shows(was: Written, verdict: Verdict) -> bool:
    """Whether the row of labels.csv was written with this verdict in force."""
    if verdict.is_rejection or was.action == "drop":
        return was.action == "drop"
    return was.action == "trusted" and same_class(was.label, verdict.label)
