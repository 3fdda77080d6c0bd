"""`dmlp features`: encode images with a frozen encoder."""

import math
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dmlp_cli import processes
from dmlp_cli.data import spellings
from dmlp_cli.data.classes import Classes, check_repeated
from dmlp_cli.data.images import survey
from dmlp_cli.data.images.listing import Listing, list_images, stat_files, warn_of_problems
from dmlp_cli.data.matching import warn_of_spellings
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.data.stored.feature_file import FeatureSet, describe, open_features, save_features
from dmlp_cli.data.stored.matrix import Matrix
from dmlp_cli.data.stored.writing import together
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device, fast_dtype
from dmlp_cli.networks.encoders import load_encoder, record_of
from dmlp_cli.networks.inference import batches_of, decoded_images
from dmlp_cli.networks.network import Network
from dmlp_cli.paths import PathLike, optional_path
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import DEFAULT_ENCODER, TableOptions
from dmlp_cli.specs import Encoder, EncoderRequest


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
    value_range: tuple[float, float] | None = None,
    out: PathLike = "feats.safetensors",
    device: str | None = None,
    overwrite: bool = False,
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> FeaturesResult:
    """Encode class folders, or a folder and its `labels` table. A run that was cut short resumes."""
    folder, out, table_path, place = Path(images), Path(out), optional_path(labels), choose_device(device)
    if value_range and not -math.inf < value_range[0] < value_range[1] < math.inf:
        raise DmlpError(f"--value-range takes the value of black, then a higher one for white, not {value_range}.")
    with together(place, out, reporter, is_folder=False) as reporter:
        earlier = _check_output(out, overwrite, table_path)
        listing = list_images(folder, read_table(table_path, tables, reporter) if table_path else None, reporter)
        if table_path:
            check_repeated(listing.labels, table_path)
        rows = [row for row in range(len(listing)) if row not in listing.problems]
        files = [(listing.files or listing.ids)[row] for row in rows]
        loaded, _ = load_encoder(EncoderRequest(str(encoder), image_size, survey.typical_side(folder, files)))
        loaded = loaded.reading(levels := value_range or survey.value_range(folder, files))
        if not isinstance(levels, str):
            reporter.note(f"Deep images are read from {levels[0]:g} (black) to {levels[1]:g} (white).")
        record, size = record_of(loaded, str(encoder)), loaded.preprocessing.size
        batches = batches_of(files, size, place)
        work = formats.fingerprint(
            record.fingerprint, levels, files, stat_files(folder, files), len(batches[0]), str(fast_dtype(place))
        )
        header = describe(record, folder, formats.fingerprint(work, listing.ids, listing.labels, listing.extra))

        parts, encoded = out.with_name(f".{out.name}.partial") / work, 0
        if is_current := earlier == formats.stamp("features") | formats.as_json(header):
            reporter.note(f"{out} is up to date.")
        else:
            reporter.note(f"Encoding {len(files):,} images with {encoder} at {size} px on {place.type}.")
            encoded = _encode(loaded, folder, batches, parts, out, place, reporter)
            processes.wait_for_all()

        def conclude() -> tuple[dict[str, int], dict[str, str]]:
            if is_current:
                data = open_features(out, None, reporter)
            else:
                with writing.explaining_write_errors(out):
                    data = _assemble(parts, batches, rows, listing, loaded.width, out, header)
            found = _class_sizes(data, reporter), warn_of_problems(data.listing, reporter)
            shutil.rmtree(parts.parent, ignore_errors=True)
            return found

        sizes, skipped = processes.on_first(conclude)
    return FeaturesResult(out, len(listing), loaded.width, len(sizes), sizes, record.name, size, encoded, skipped)


def _class_sizes(data: FeatureSet, reporter: Reporter) -> dict[str, int]:
    classes = Classes(data.listing.labels, differ=spellings.by_features(data))
    warn_of_spellings(classes, reporter)
    counts = torch.bincount(classes.codes(data.listing.labels) + 1, minlength=len(classes) + 1)[1:]
    return dict(zip(classes.names, counts.tolist(), strict=True))


def _check_output(out: Path, overwrite: bool, table: Path | None) -> formats.Header | None:
    """The header of the features that `out` holds now, if they may be kept."""
    if out.suffix != ".safetensors" or out.is_dir():
        raise DmlpError(f"--out must name a .safetensors file, not {out}.")
    writing.check_not_input(out, [table])
    if overwrite or not out.exists():
        return None
    with suppress(DmlpError):
        return formats.check_stamp(formats.read_header(out), "features", out)
    raise DmlpError(
        f"{out} is not a features file of this dmlp. Choose another --out, or pass --overwrite to replace it."
    )


@torch.inference_mode()
def _encode(
    encoder: Encoder,
    folder: Path,
    batches: Sequence[Sequence[str]],
    parts: Path,
    out: Path,
    device: torch.device,
    reporter: Reporter,
) -> int:
    """Encode this process's share of the batches that have no file in `parts` yet."""
    with writing.explaining_write_errors(out):
        parts.mkdir(parents=True, exist_ok=True)
    mine = range(processes.rank(), len(batches), processes.count())
    todo = [number for number in mine if not _is_whole(_part(parts, number))]
    total, remaining = (sum(len(batches[number]) for number in numbers) for numbers in (mine, todo))
    if remaining < total:
        reporter.note(f"Resuming: {total - remaining:,} images are already encoded.")
    decoded = decoded_images(folder, [batches[number] for number in todo], encoder.preprocessing, device)
    network, done = Network(encoder).frozen_on(device), total - remaining
    # Each process does a like share, so the first one's progress stands for all.
    everyone = processes.count()
    with reporter.task("Encoding", total * everyone, "images", done * everyone) as advance:
        for number, (images, problems) in zip(todo, decoded, strict=True):
            values = network(images)
            if values.shape != (len(images), encoder.width):
                raise DmlpError(
                    f"The encoder says it is {encoder.width} wide, but gave {tuple(values.shape)}. "
                    "Its plugin is at fault."
                )
            with writing.explaining_write_errors(out):
                formats.save_tensors(_part(parts, number), {"features": values.half()}, {"problems": problems})
            done += len(images)
            advance(done * everyone)
    return remaining


def _assemble(
    parts: Path,
    batches: Sequence[Sequence[str]],
    rows: list[int],
    listing: Listing,
    width: int,
    out: Path,
    header: formats.Header,
) -> FeatureSet:
    with (parts / "all").open("wb") as file:
        if hasattr(os, "posix_fallocate"):  # a full disk would otherwise kill the process on a write to the map
            os.posix_fallocate(file.fileno(), 0, 2 * len(listing) * width)
    matrix: Tensor = torch.from_numpy(np.memmap(parts / "all", np.float16, "r+", shape=(len(listing), width)))
    problems, start = dict(listing.problems), 0
    for number, batch in enumerate(batches):
        values, failed = _read_part(_part(parts, number))
        at = rows[start : start + len(batch)]
        matrix[at] = values
        problems |= {at[position]: why for position, why in failed.items()}
        start += len(batch)
    if len(problems) == len(listing):
        shutil.rmtree(parts.parent, ignore_errors=True)  # nothing here is worth resuming
        raise DmlpError(f"None of the images could be encoded. The first, {listing.ids[0]!r}: {problems[0]}.")
    complete = replace(listing, problems=dict(sorted(problems.items())))
    writing.write_file(out, lambda path: save_features(path, matrix, complete, header))
    return FeatureSet(Matrix.of_array(matrix, str(out)), complete, header["fingerprint"])


def _part(parts: Path, number: int) -> Path:
    return parts / f"{number}.safetensors"


def _read_part(part: Path) -> tuple[Tensor, dict[int, str]]:
    """One batch's features, and the reason for each row that has none. Those rows are zero."""
    values, header = formats.read_tensors(part)["features"], formats.read_header(part) or {}
    failed = {int(position): why for position, why in header["problems"].items()}
    not_finite = (~values.isfinite().all(1)).nonzero()[:, 0].tolist()
    failed |= dict.fromkeys(not_finite, "the encoder gave NaN or too large a number")
    values[list(failed)] = 0
    return values, failed


def _is_whole(part: Path) -> bool:
    with suppress(DmlpError):
        return formats.read_header(part) is not None
    return False
