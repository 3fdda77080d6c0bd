"""Small tensor helpers that every layer uses."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

CPU = torch.device("cpu")
CHUNK_CELLS = {"cpu": 1 << 20, "cuda": 1 << 26}


def tensor_of(values: Iterable[float], dtype: type = np.int64) -> Tensor:
    """Several times quicker than `torch.tensor` on a long list."""
    array: np.ndarray = np.fromiter(values, dtype)
    # Before NumPy 2.4 an empty one has stride 0, which torch's `view` refuses.
    return torch.from_numpy(array).as_strided(array.shape, [1])


def mask_of(rows: int, chosen: Tensor | list[int]) -> Tensor:
    mask = torch.zeros(rows, dtype=torch.bool)
    mask[chosen] = True
    return mask


def all_except(rows: int, left_out: Tensor | list[int]) -> Tensor:
    return ~mask_of(rows, left_out)


def random_order(rows: int, seed: int = 0) -> Tensor:
    return torch.randperm(rows, generator=torch.Generator().manual_seed(seed))


def followed_to_the_end(leaders: Tensor) -> Tensor:
    """Each row's leader's leader, and so on, up to one that leads itself."""
    while not torch.equal(further := leaders[leaders], leaders):
        leaders = further
    return leaders


def chunks(rows: int, cells_per_row: int, device: torch.device) -> Iterator[slice]:
    """Slices small enough to stay in a CPU's cache, or large enough to keep a GPU busy."""
    size = max(256, CHUNK_CELLS.get(device.type, CHUNK_CELLS["cpu"]) // cells_per_row)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def rank_within_class(scores: Tensor, classes: Tensor) -> Tensor:
    """For each row, the share of its class that scores no higher."""
    order = scores.argsort(stable=True)
    order = order[classes[order].argsort(stable=True)]
    sizes = torch.bincount(classes)
    return (order.argsort() + 1 - (sizes.cumsum(0) - sizes)[classes]) / sizes[classes]


def linear_layer(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.load_state_dict({"weight": weight.float().clone(), "bias": bias.float().clone()}, assign=True)
    return layer


def numbered(keys: Iterable[Hashable]) -> Tensor:
    """A number for each distinct key, and -1 for a blank."""
    numbers: dict[Hashable, int] = {"": -1, None: -1}
    return tensor_of(numbers.setdefault(key, len(numbers) - 2) for key in keys)
