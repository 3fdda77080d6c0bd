"""Feed a folder of images to a network, in batches that suit the device."""

from collections.abc import Iterator, Sequence

import torch

from dmlp_cli.data.images.loading import Decoded, as_unit_floats, decode_batches
from dmlp_cli.data.images.sources import Images
from dmlp_cli.hardware import fast_dtype
from dmlp_cli.specs import Preprocessing

# Enough pixels in a batch to fill a GPU, or few enough to stay near a CPU's cache.
BATCH_PIXELS = {"cpu": 16 * 112**2, "cuda": 128 * 224**2}
LARGEST_BATCH = {"cpu": 64, "cuda": 512}


def batch_size_for(size: int, device: torch.device) -> int:
    # float32 products need more rows to reach their full rate.
    pixels = BATCH_PIXELS[device.type] * (3 if device.type == "cpu" and fast_dtype(device) == torch.float32 else 1)
    return min(LARGEST_BATCH[device.type], max(4, pixels // size**2))


def batches_of(files: Sequence[str], size: int, device: torch.device) -> list[Sequence[str]]:
    count = batch_size_for(size, device)
    return [files[start : start + count] for start in range(0, len(files), count)]


def decoded_images(
    folder: Images, batches: Sequence[Sequence[str]], preprocessing: Preprocessing, device: torch.device
) -> Iterator[Decoded]:
    """Each batch, with its pixels as a network takes them."""
    for batch in decode_batches(folder, batches, preprocessing, device):
        yield batch._replace(pixels=as_unit_floats(batch.pixels, device))
