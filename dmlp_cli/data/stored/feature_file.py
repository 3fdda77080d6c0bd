"""feats.safetensors, and embeddings made by other tools."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dmlp_cli.data import splits
from dmlp_cli.data.images.contents import Contents, as_texts
from dmlp_cli.data.images.listing import Listing, listing_of_merged
from dmlp_cli.data.images.sketch import SKETCH_BYTES
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.matrix import Matrix, Piece, open_matrix, write_matrix
from dmlp_cli.data.stored.origin import TableRecord
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.repeats import Vote, merge_repeats
from dmlp_cli.data.tables.table import Table
from dmlp_cli.errors import DmlpError
from dmlp_cli.paths import moved_along
from dmlp_cli.progress import Reporter
from dmlp_cli.specs import EncoderRecord, ValueRange
from dmlp_cli.tensors import all_except

FULL_SCALES = ((0, 65535), (0, 255), (0, 1))
RANGE_TOLERANCE = 0.05


@dataclass(frozen=True)
class FeatureSet:
    matrix: Matrix
    listing: Listing
    fingerprint: str
    encoder: EncoderRecord | None = None
    """None for embeddings made by other tools, whose rows follow their table in order."""
    images: Path | None = None
    table: TableRecord | None = None
    """Where the labels came from, if from a table."""
    unlisted: int = 0
    """How many images the table left out."""
    asked: dict[str, Any] = field(default_factory=dict)
    """The settings that were not left to dmlp."""
    sketches: Matrix | None = None
    """None for version 1, and for embeddings made by other tools."""
    contents: Contents | None = None
    """Likewise."""
    former_digests: dict[str, str] = field(default_factory=dict)
    """What each id first held, where that has changed. The verdicts of dmlp 0.2.0 went by id."""

    @cached_property
    def digests(self) -> list[str]:
        """Of each row's image. Blank where it is unknown."""
        return as_texts(self.contents.digests) if self.contents else [""] * len(self.listing)

    @cached_property
    def usable(self) -> Tensor:
        """The numbers of the training rows that have features."""
        return all_except(len(self.listing), [*self.listing.problems, *self.held_out.tolist()]).nonzero()[:, 0]

    @cached_property
    def held_out(self) -> Tensor:
        """The numbers of the held-out rows that have features."""
        rows = [row for row in splits.held_out(self.listing.splits) if row not in self.listing.problems]
        return torch.tensor(rows, dtype=torch.long)

    @property
    def embeddings(self) -> Matrix:
        """The encoder's own outputs, which a model's head takes."""
        return self.matrix.leading(self.encoder.width if self.encoder else None)

    @cached_property
    def index(self) -> IdIndex:
        listing = self.listing
        return IdIndex(listing.ids, listing.files, self.images.name if self.images else "", listing.extra)


def save_features(
    path: Path,
    pieces: Iterable[Piece],
    width: int,
    listing: Listing,
    contents: Contents,
    header: formats.Header,
    earlier: FeatureSet | None = None,
) -> None:
    """Rows that no piece has are zero."""
    rows = {name: getattr(listing, name) for name in ("ids", "labels", "extra", "problems", "votes")}
    rows["files"] = None if listing.files == listing.ids else listing.files
    rows["former_digests"] = _former_digests(earlier, listing, contents)
    others = {"stamps": contents.stamps, "digests": contents.digests, "rows": formats.pack(rows)}
    large = {
        "features": torch.empty(len(listing), width, dtype=torch.float16, device="meta"),
        "sketches": torch.empty(len(listing), SKETCH_BYTES, dtype=torch.uint8, device="meta"),
    }
    write_matrix(path, pieces, large, others, formats.stamp("features") | header)


def _former_digests(earlier: FeatureSet | None, listing: Listing, contents: Contents) -> dict[str, str]:
    if not (earlier and earlier.contents):
        return {}
    count = len(earlier.listing)
    if earlier.listing.ids == listing.ids[:count] and earlier.contents.digests.equal(contents.digests[:count]):
        return earlier.former_digests
    now = dict(zip(listing.ids, contents.digests.tolist(), strict=True))
    then = zip(earlier.listing.ids, earlier.contents.digests.tolist(), earlier.digests, strict=True)
    return {name: text for name, digest, text in then if text and now.get(name) != digest} | earlier.former_digests


def features_header(path: Path) -> formats.Header | None:
    """None for embeddings made by other tools."""
    header = formats.read_header(path) if path.suffix.lower() == ".safetensors" else None
    return header and formats.check_stamp(header, "features", path)


def fingerprint_of(features: Path | Matrix) -> str:
    matrix = features if isinstance(features, Matrix) else open_matrix(features)
    header = matrix.file and matrix.file.header
    return formats.check_stamp(header, "features", Path(matrix.name))["fingerprint"] if header else matrix.fingerprint()


def open_features(
    path: Path, table: Table | None, reporter: Reporter, labels_flag: str | None = "--labels"
) -> FeatureSet:
    """`table` replaces stored labels by id. Outside embeddings need one, unless `labels_flag` is None."""
    matrix = open_matrix(path)
    if not ((file := matrix.file) and file.header):
        return FeatureSet(matrix, _follow_table(matrix, table, labels_flag), matrix.fingerprint())
    header, rows = formats.check_stamp(file.header, "features", path), formats.unpack(file.tensor("rows"))
    problems = {int(row): reason for row, reason in rows["problems"].items()}
    votes = [Vote(*vote) for vote in rows.get("votes", ())]
    listing = Listing(rows["ids"], rows["labels"], rows["files"] or rows["ids"], rows["extra"], problems, votes)
    encoder = EncoderRecord.from_json(header["encoder"])
    images, record = _inputs_of(path, header)
    found = FeatureSet(
        matrix,
        listing,
        header["fingerprint"],
        encoder,
        images,
        record,
        header.get("unlisted", 0),
        header.get("asked", {}),
        matrix.sibling("sketches"),
        Contents(listing.files or [], file.tensor("stamps"), file.tensor("digests")) if "made_in" in header else None,
        rows.get("former_digests", {}),
    )
    return found if table is None else replace(found, listing=_join_table(found, table, reporter))


def _inputs_of(path: Path, header: formats.Header) -> tuple[Path, TableRecord | None]:
    """Where a whole project has been moved or copied, its images and table are the ones that came along."""
    images, record = Path(header["images"]), TableRecord.from_json(header.get("table"))
    if not (then := header.get("made_in")):
        return images, record
    along = partial(moved_along, then=Path(then), now=path.resolve().parent)
    return along(images), record and replace(record, path=along(record.path))


def check_same_encoder(features: FeatureSet, encoder: EncoderRecord | None, width: int, other: str) -> None:
    """Features mean nothing to a classifier fitted on another encoder's."""

    def source(record: EncoderRecord | None, columns: int) -> str:
        if record is None:
            return f"another tool, {columns} wide"
        cropped = ", cropped" * (record.preprocessing.crop_mode == "center")
        return f"{record.name} at {record.preprocessing.size} px{cropped} (fingerprint {record.fingerprint[:8]})"

    made_by = features.encoder.fingerprint if features.encoder else features.matrix.shape[1]
    if made_by != (encoder.fingerprint if encoder else width):
        raise DmlpError(
            f"{features.matrix.name} came from {source(features.encoder, features.matrix.shape[1])}, and {other} "
            f"from {source(encoder, width)}. Give dmlp features the same --encoder, --image-size and --crop."
        )
    if features.encoder and encoder:
        ours, theirs = features.encoder.preprocessing.value_range, encoder.preprocessing.value_range
        if isinstance(ours, tuple) and not like_ranges(ours, theirs):
            low, high = theirs if isinstance(theirs, tuple) else FULL_SCALES[0]
            raise DmlpError(
                f"{features.matrix.name} came from pixel values of {ours[0]:g} to {ours[1]:g}, and {other} from "
                f"another range. Run dmlp features again with --value-range {low:g} {high:g}."
            )


def like_ranges(ours: tuple[float, float], theirs: ValueRange) -> bool:
    if isinstance(theirs, str):
        return theirs == "own" or ours in FULL_SCALES
    return math.dist(ours, theirs) <= RANGE_TOLERANCE * (ours[1] - ours[0])


def _follow_table(matrix: Matrix, table: Table | None, labels_flag: str | None) -> Listing:
    rows = matrix.shape[0]
    if table is None:
        if labels_flag:
            raise DmlpError(
                f"{matrix.name} holds no ids or labels. Pass a table of its rows, in order, with {labels_flag}."
            )
        return Listing([str(row) for row in range(rows)], [""] * rows)
    if len(table.ids) != rows:
        raise DmlpError(
            f"{matrix.name} has {rows:,} rows and {table.path} has {len(table.ids):,}. "
            "The table needs one row for each embedding, in the same order."
        )
    return Listing(table.ids, table.labels, None, table.extra)


def _join_table(features: FeatureSet, table: Table, reporter: Reporter) -> Listing:
    remedy = "Remove the row, or run dmlp features again with this table."
    located = features.index.require(table := features.index.settled(table), features.matrix.name, remedy)
    merged = merge_repeats(table, list(located.values()), reporter)
    current = listing_of_merged(table, merged)
    rows = list(map({key: row for row, key in enumerate(merged.first)}.get, range(len(features.listing))))
    if absent := rows.count(None):
        reporter.warn(f"{absent:,} rows of {features.matrix.name} are not in {table.path} and count as unlabelled.")
    joined = features.listing.labelled_as(current, rows)
    return replace(joined, extra=features.listing.extra | joined.extra)
