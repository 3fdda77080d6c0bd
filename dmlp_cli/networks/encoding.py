"""Encode images into part files, which a later run can resume from."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from dmlp_cli import processes
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.inference import run_on_images
from dmlp_cli.networks.network import frozen_network
from dmlp_cli.progress import Reporter
from dmlp_cli.specs import Encoder


@torch.inference_mode()
def encode(
    encoder: Encoder,
    folder: Images,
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
    network, done = frozen_network(encoder, device), total - remaining
    encoded = run_on_images(network, encoder, folder, [batches[number] for number in todo], device)
    # Each process does a like share, so the first one's progress stands for all.
    everyone = processes.count()
    with reporter.task("Encoding", total * everyone, "images", done * everyone) as advance:
        for number, (values, problems, sketches) in zip(todo, encoded, strict=True):
            if values.shape != (len(sketches), encoder.features_width):
                raise DmlpError(
                    f"The encoder says it is {encoder.features_width} wide, but gave {tuple(values.shape)}. "
                    "Its plugin is at fault."
                )
            values = values.half()
            not_finite = (~values.isfinite().all(1)).nonzero()[:, 0].tolist()
            problems |= dict.fromkeys(not_finite, "the encoder gave NaN or too large a number")
            values[list(problems)] = 0
            with writing.explaining_write_errors(out):
                part = {"features": values, "sketches": sketches}
                formats.save_tensors(_part(parts, number), part, {"problems": problems})
            done += len(sketches)
            advance(done * everyone)
    return remaining


def _part(parts: Path, number: int) -> Path:
    return parts / f"{number}.safetensors"


def read_part(parts: Path, number: int) -> dict[str, Tensor]:
    return formats.read_tensors(_part(parts, number))


def problems_of_part(parts: Path, number: int) -> dict[int, str]:
    """The reason for each row that has no features, and is zero."""
    header = formats.read_header(_part(parts, number)) or {}
    return {int(position): why for position, why in header["problems"].items()}


def _is_whole(part: Path) -> bool:
    with suppress(DmlpError):
        return formats.read_header(part) is not None
    return False
