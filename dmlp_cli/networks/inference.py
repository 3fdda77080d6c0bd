"""Feed a folder of images to a network, in batches that suit the device."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from dmlp_cli.data.images.loading import Decoded, as_unit_floats, decode_batch, decode_batches
from dmlp_cli.data.images.sources import Images
from dmlp_cli.specs import Encoder

# Enough pixels in a batch to fill a GPU, or few enough to stay near a CPU's cache.
BATCH_PIXELS = {"cpu": 6 * 182**2, "mps": 32 * 224**2, "cuda": 128 * 224**2}
LARGEST_BATCH = {"cpu": 64, "mps": 256, "cuda": 512}


def batch_size_for(size: int, device: torch.device) -> int:
    pixels = BATCH_PIXELS[device.type]
    return min(LARGEST_BATCH[device.type], max(4, pixels // size**2))


def batches_of(files: Sequence[str], size: int, device: torch.device) -> list[Sequence[str]]:
    count = batch_size_for(size, device)
    return [files[start : start + count] for start in range(0, len(files), count)]


def run_on_images(
    network: Callable[[Tensor], Tensor],
    encoder: Encoder,
    folder: Images,
    batches: Sequence[Sequence[str]],
    device: torch.device,
) -> Iterator[tuple[Tensor, dict[int, str], Tensor]]:
    """For each batch in order: the network's outputs, the reasons for its unreadable images, and its sketches."""

    @torch.inference_mode()
    def run(batch: Decoded) -> tuple[Tensor, dict[int, str], Tensor]:
        return network(as_unit_floats(batch.pixels, device)), batch.problems, batch.sketches

    if device.type == "cpu" and encoder.shortcuts and len(batches) > 1:
        return _each_on_one_core(lambda files: run(decode_batch(folder, files, encoder.preprocessing)), batches)
    return map(run, decode_batches(folder, batches, encoder.preprocessing, device))


def _each_on_one_core[Result](
    work: Callable[[Sequence[str]], Result], batches: Sequence[Sequence[str]]
) -> Iterator[Result]:
    """Threads that share one product all wait for the one that decoding has interrupted. Here none waits."""
    threads, started = torch.get_num_threads(), deque[Future[Result]]()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        for batch in batches:
            started.append(pool.submit(work, batch))
            if len(started) > 2 * threads:
                yield started.popleft().result()
        yield from (each.result() for each in started)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
