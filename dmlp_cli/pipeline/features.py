"""`dmlp features`: encode images with a frozen encoder."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dmlp_cli import processes
from dmlp_cli.data import spellings, splits
from dmlp_cli.data.boxes.reading import Detection
from dmlp_cli.data.classes import Classes, check_repeated
from dmlp_cli.data.images import survey
from dmlp_cli.data.images.contents import read_contents, rows_with
from dmlp_cli.data.images.decoders import NEEDS_HEIC
from dmlp_cli.data.images.listing import Listing, files_for, has_own_tables, list_images, warn_of_problems
from dmlp_cli.data.images.sources import Folder, Images, Shards, open_images
from dmlp_cli.data.matching import warn_of_spellings
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.data.stored.feature_file import (
    FeatureSet,
    features_header,
    like_ranges,
    open_features,
    save_features,
)
from dmlp_cli.data.stored.matrix import Piece, open_matrix
from dmlp_cli.data.stored.origin import TableRecord
from dmlp_cli.data.stored.writing import together
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.hardware import choose_device, fast_dtype
from dmlp_cli.networks.encoders import load_encoder, record_of
from dmlp_cli.networks.encoding import encode, problems_of_part, read_part
from dmlp_cli.networks.inference import batch_size_for, batches_of
from dmlp_cli.paths import PathLike, optional_path
from dmlp_cli.progress import Reporter, Silent
from dmlp_cli.settings import DEFAULT_ENCODER, TableOptions
from dmlp_cli.specs import Encoder, EncoderRecord, EncoderRequest

ROWS_COPIED_AT_ONCE = 1024


@dataclass(frozen=True)
class FeaturesResult:
    out: Path
    rows: int
    width: int
    classes: int
    class_sizes: dict[str, int]
    """The rows in each class."""
    encoder: str
    image_size: int
    encoded: int
    """Images that this process encoded in this run. The rest were already done."""
    skipped: dict[str, str]
    """The reason for each id whose image is missing or unreadable."""


def features(
    images: PathLike,
    *,
    labels: PathLike | None = None,
    encoder: str = DEFAULT_ENCODER,
    image_size: int | None = None,
    crop: bool = False,
    value_range: tuple[float, float] | None = None,
    out: PathLike = "feats.safetensors",
    device: str | None = None,
    overwrite: bool = False,
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> FeaturesResult:
    """Encode class folders, shards, either with a `labels` table, or boxes. Rows that `out` already holds are kept."""
    out, table_path, place = Path(out), optional_path(labels), choose_device(device)
    if value_range and not -math.inf < value_range[0] < value_range[1] < math.inf:
        raise DmlpError(f"--value-range takes the value of black, then a higher one for white, not {value_range}.")
    with together(place, out, reporter, is_folder=False) as reporter:
        earlier = _check_output(out, overwrite, table_path)
        opened = open_images(Path(images))
        source: Images = opened
        if detection := Detection.among(opened, table_path, tables):
            (source, listing), table = detection.rows(reporter), None
            reporter.note(
                f"{images} is read as {detection.format.upper()}, and each of its {len(listing):,} boxes is a row."
            )
        else:
            listing, table = _list_rows(opened, table_path, tables, reporter)
        if not any(listing.labels):
            read_as = f", and {some_of(sorted(set(listing.splits)))} are read as splits" if listing.splits else ""
            reporter.warn(f"No image has a label{read_as}. To purify, use class folders, or pass a table as --labels.")
        elif not listing.splits:
            splits.refuse_unread_column(listing.extra)
        files, known = listing.files or listing.ids, earlier.contents if earlier else None
        contents = read_contents(source, files, known)
        kept = rows_with(contents.digests, known.digests) if known else torch.full((len(files),), -1)
        pointers = survey.lfs_pointers(source, files, contents.stamps[:, 0].tolist())
        listing = replace(listing, problems=listing.problems | pointers)

        asked: dict[str, Any] = {
            "image_size": image_size,
            "value_range": value_range,
            "label_column": tables.label_column,
        } | ({"annotations": detection.to_json()} if detection else {})
        has_grown = known and 2 * int((kept >= 0).sum()) >= min(len(files), len(known.files))
        is_whole = not (crop or _was_cropped(earlier, str(encoder)))
        like = earlier if has_grown else None
        loaded = _load_encoder(str(encoder), asked, source, list(filter(None, files)), like, is_whole)
        record = record_of(loaded, str(encoder))
        size, levels = loaded.preprocessing.size, loaded.preprocessing.value_range
        if not isinstance(levels, str):
            reporter.note(f"Deep images are read from {levels[0]:g} (black) to {levels[1]:g} (white).")
        if not _can_be_kept(earlier, record):
            kept.fill_(-1)
        if earlier and find_spec("pillow_heif"):  # it may have been installed since these were skipped
            waiting = [row for row, why in earlier.listing.problems.items() if why == NEEDS_HEIC]
            kept[torch.isin(kept, torch.tensor(waiting, dtype=torch.long))] = -1
        rows = [row for row in (kept < 0).nonzero()[:, 0].tolist() if row not in listing.problems]
        rows = [rows[at] for at in source.reading_order([files[row] for row in rows])]
        batches = batches_of([files[row] for row in rows], size, place)
        work = formats.fingerprint(record.fingerprint, levels, contents.digests[rows], batch_size_for(size, place))
        parts, encoded = out.with_name(f".{out.name}.partial") / f"{work}-{fast_dtype(place)}", 0
        header = {
            "encoder": asdict(record),
            "images": str(source.absolute),
            "table": table and table.to_json(),
            "made_in": str(out.resolve().parent),
            "unlisted": len(set(source.files).difference(files)),
            "asked": asked,
            "fingerprint": formats.fingerprint(record.fingerprint, levels, contents.digests, listing.ids),
        }
        is_current = (
            earlier
            and known
            and not rows
            and known.stamps.equal(contents.stamps)
            and (earlier.listing.labels, earlier.listing.votes) == (listing.labels, listing.votes)
        ) and formats.read_header(out) == formats.stamp("features") | formats.as_json(header)
        if rows:
            kind = "boxes" if detection else "images"
            reporter.note(f"Encoding {len(rows):,} {kind} with {encoder} at {size} px on {place.type}.")
            encoded = encode(loaded, source, batches, parts, out, place, reporter)
        else:
            reporter.note(f"{out} is up to date." if is_current else "No image needs encoding.")
        if processes.rank():
            _close(earlier)
        processes.wait_for_all()

        def conclude() -> tuple[dict[str, int], dict[str, str]]:
            data = earlier
            if not (is_current and data):
                by_batch = torch.tensor(rows).split(len(batches[0])) if rows else ()
                problems, pieces = _problems(parts, by_batch, kept, earlier), _pieces(parts, by_batch, kept, earlier)
                whole = replace(listing, problems=dict(sorted((problems | listing.problems).items())))
                if len(whole.problems) == len(listing):
                    shutil.rmtree(parts.parent, ignore_errors=True)  # nothing here is worth resuming
                    why = whole.problems[0]
                    raise DmlpError(f"None of the images could be encoded. The first, {listing.ids[0]!r}: {why}.")
                writing.write_file(
                    out,
                    lambda path: save_features(path, pieces, loaded.features_width, whole, contents, header, earlier),
                )
                data = FeatureSet(open_matrix(out), whole, str(header["fingerprint"]))
            if held_out := len(data.held_out):
                reporter.note(f"{held_out:,} rows are held out: {some_of(splits.held_out_names(data.listing.splits))}.")
            found = _class_sizes(data, reporter), warn_of_problems(data.listing, reporter)
            shutil.rmtree(parts.parent, ignore_errors=True)
            return found

        sizes, skipped = processes.on_first(conclude)
    return FeaturesResult(
        out, len(listing), loaded.features_width, len(sizes), sizes, record.name, size, encoded, skipped
    )


def _list_rows(
    images: Folder | Shards, path: Path | None, options: TableOptions, reporter: Reporter
) -> tuple[Listing, TableRecord | None]:
    if path is None and has_own_tables(images, options, reporter):
        path = images.place
    if path is None:
        return list_images(images, None, reporter, options), None
    record, table = TableRecord.of(path, options), read_table(path, options, reporter)
    if table.other_ids:  # later runs must not choose another column
        table = IdIndex(files_for(table, images), folder_name=images.absolute.name).settled(table)
        record = record.with_id_column(table.headers[0])
    listing = list_images(images, table, reporter, options)
    check_repeated(listing.labels, path)
    return listing, record


def _class_sizes(data: FeatureSet, reporter: Reporter) -> dict[str, int]:
    classes = Classes(data.listing.labels, differ=spellings.by_features(data))
    warn_of_spellings(classes, reporter)
    counts = torch.bincount(classes.codes(data.listing.labels) + 1, minlength=len(classes) + 1)[1:]
    return dict(zip(classes.names, counts.tolist(), strict=True))


def _check_output(out: Path, overwrite: bool, table: Path | None) -> FeatureSet | None:
    """The features that `out` holds now, if they may be kept."""
    if out.suffix != ".safetensors" or out.is_dir():
        raise DmlpError(f"--out must name a .safetensors file, not {out}.")
    writing.check_not_input(out, [table])
    if overwrite or not out.exists():
        return None
    with suppress(DmlpError):
        if features_header(out):
            return open_features(out, None, Silent())
    raise DmlpError(
        f"{out} is not a features file of this dmlp. Choose another --out, or pass --overwrite to replace it."
    )


def _close(earlier: FeatureSet | None) -> None:
    """Windows cannot replace a file that any process has open."""
    if earlier and earlier.matrix.file:
        earlier.matrix.file.close()


def _was_cropped(earlier: FeatureSet | None, name: str) -> bool:
    """Features that were made from the central square stay so, since models may have been fitted on them."""
    record = earlier.encoder if earlier else None
    return bool(record and (record.name, record.preprocessing.crop_mode) == (name, "center"))


def _can_be_kept(earlier: FeatureSet | None, now: EncoderRecord) -> bool:
    if not (earlier and earlier.sketches and (before := earlier.encoder)):
        return False
    return (before.fingerprint, before.preprocessing.value_range) == (now.fingerprint, now.preprocessing.value_range)


def _load_encoder(
    name: str, asked: dict[str, Any], images: Images, files: list[str], like: FeatureSet | None, is_whole: bool
) -> Encoder:
    """A data set that has only grown keeps the size and the range of values that were chosen for it."""
    before = like.encoder.preprocessing if like and like.encoder else None
    side = like.asked.get("typical_side") if like else None
    asked["typical_side"] = side = side or survey.typical_side(images, files)
    encoder, _ = load_encoder(EncoderRequest(name, asked["image_size"], side, whole_picture=is_whole))
    levels = asked["value_range"] or survey.value_range(images, files)
    if (
        before
        and not asked["value_range"]
        and isinstance(before.value_range, tuple)
        and like_ranges(before.value_range, levels)
    ):
        levels = before.value_range
    return encoder.reading(levels)


def _problems(parts: Path, encoded: Sequence[Tensor], kept: Tensor, earlier: FeatureSet | None) -> dict[int, str]:
    """Why some rows have no features. `encoded` has each batch's rows, and `kept` the others' earlier rows."""
    reasons = earlier.listing.problems if earlier else {}
    unreadable = torch.isin(kept, torch.tensor(list(reasons), dtype=torch.long)).nonzero()[:, 0]
    problems = {row: reasons[int(kept[row])] for row in unreadable.tolist()}
    for number, rows in enumerate(encoded):
        problems |= {int(rows[position]): why for position, why in problems_of_part(parts, number).items()}
    return problems


def _pieces(parts: Path, encoded: Sequence[Tensor], kept: Tensor, earlier: FeatureSet | None) -> Iterator[Piece]:
    for name, matrix in {"features": earlier.matrix, "sketches": earlier.sketches}.items() if earlier else ():
        for rows in (kept >= 0).nonzero()[:, 0].split(ROWS_COPIED_AT_ONCE):
            if matrix and len(rows):
                stored, before = np.asarray(matrix.open()), kept[rows].numpy()
                is_one_run = (np.diff(before) == 1).all()
                yield name, rows.numpy(), stored[before[0] : before[-1] + 1] if is_one_run else stored[before]
    _close(earlier)
    for number, rows in enumerate(encoded):
        yield from ((name, rows.numpy(), values.numpy()) for name, values in read_part(parts, number).items())
