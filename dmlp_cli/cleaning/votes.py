"""Join a table of votes to the data set. Like a verdict, a vote stays with the image that it was cast on."""

from collections import defaultdict
from dataclasses import replace
from zlib import crc32

from dmlp_cli.data.following import Finder
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.stored.verdict_file import Entry
from dmlp_cli.data.tables.headers import ANNOTATOR, named
from dmlp_cli.data.tables.repeats import Vote, annotators_of
from dmlp_cli.data.tables.table import Table
from dmlp_cli.data.verdicts import Verdict
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.progress import Reporter

VotedOn = dict[str, tuple[str, int]]
"""For each id in the table: the digest of its image, and a checksum of its votes."""


def cast_votes(
    table: Table, data: FeatureSet, finder: Finder, earlier: VotedOn, reporter: Reporter
) -> tuple[list[Vote], VotedOn]:
    """An id is looked up again only if its votes have changed."""
    table, filled, annotators = data.index.settled(table), defaultdict(list), annotators_of(table)
    for at, label in enumerate(table.labels):
        if label:
            filled[table.ids[at]].append(at)
    if not filled:
        raise DmlpError(f"No label is filled in in {table.path}. It takes a row for each vote: id, label, annotator.")
    new = [own[0] for name, own in filled.items() if name not in earlier]
    located = data.index.require(table, data.matrix.name, "Correct the id, or remove the row.", new)
    voted_on = {}
    for name, own in filled.items():
        checksum = crc32(repr(sorted(table.labels[at] for at in own)).encode(errors="replace"))
        is_known = name in earlier and (earlier[name][1] == checksum or own[0] not in located)
        voted_on[name] = earlier[name][0] if is_known else data.digests[located[own[0]]], checksum
    ids = {name: data.listing.ids[located[own[0]]] if own[0] in located else name for name, own in filled.items()}
    entries = {name: Entry(ids[name], Verdict("", False), digest=digest) for name, (digest, _) in voted_on.items()}
    row_of = dict(zip(entries, finder.rows_of(list(entries.values())), strict=True))
    if absent := [name for name, row in row_of.items() if row is None]:
        reporter.note(f"The votes on {some_of(absent)} are not used, since those images are gone or were replaced.")
    cast = enumerate(zip(map(row_of.get, table.ids), table.labels, strict=True))
    return [Vote(row, label, annotators[at]) for at, (row, label) in cast if label and row is not None], voted_on


def with_votes(data: FeatureSet, cast: list[Vote]) -> FeatureSet:
    """These votes, and those among the given labels for the rows that they do not cover."""
    listing, covered = data.listing, {vote.row for vote in cast}
    if not (cast := cast + [vote for vote in listing.votes if vote.row not in covered]):
        return data
    # In a table of votes, a row that is there only once has its annotator too.
    if listing.votes and (annotators_by_row := named(listing.extra, *ANNOTATOR)):
        covered = {vote.row for vote in cast}
        single = (Vote(row, *cells) for row, cells in enumerate(zip(listing.labels, annotators_by_row, strict=True)))
        cast += [vote for vote in single if vote.label and vote.row not in covered]
    return replace(data, listing=replace(listing, votes=cast))
