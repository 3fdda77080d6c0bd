"""Approximate nearest neighbours by cosine, in time close to linear in the rows."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dmlp_cli.tensors import chunks

ROWS_PER_CELL = 384
CELLS_PER_ROW = 3
MOST_CANDIDATES = 8192
ROWS_TO_PLACE_A_CELL = 48


class Neighbours(NamedTuple):
    """Both are (rows, count)."""

    rows: Tensor
    similarity: Tensor


def nearest(points: Tensor, count: int) -> Neighbours:
    """The nearest other rows. `points` are unit length and in random order.

    Rows are clustered into cells. Each is a candidate in its few nearest cells, and searches its own.
    """
    centres = _place_cells(points)
    cells = nearest_cells(points, centres, min(CELLS_PER_ROW, len(centres)))
    everyone = torch.arange(len(points), device=points.device)
    searchers = _group(cells[:, 0], everyone, len(centres))
    listed = _group(cells.flatten(), everyone.repeat_interleave(cells.shape[1]), len(centres))
    found = torch.empty(len(points), count, dtype=torch.long, device=points.device)
    cosines = torch.empty(found.shape, device=points.device)
    for rows, candidates in zip(searchers, listed, strict=True):
        candidates = (candidates if len(candidates) > count else everyone)[:MOST_CANDIDATES]
        targets = _padded_rows(points, candidates, 256)
        for part in rows.split(2048):
            similarity = (_padded_rows(points, part, 64) @ targets.T)[: len(part), : len(candidates)].float()
            top = similarity.topk(count + 1, dim=1)
            best, cosines[part] = candidates[top.indices], top.values[:, 1:]
            # Drop the row itself, which duplicates can push from first place.
            found[part] = torch.where(best[:, 1:] == part[:, None], best[:, :1], best[:, 1:])
    return Neighbours(found, cosines)


def _padded_rows(points: Tensor, rows: Tensor, multiple: int) -> Tensor:
    """A CPU compiles a kernel for each new shape of product, which takes as long as the product itself."""
    return points.index_select(0, pad(rows, (0, -len(rows) % multiple)))


def _place_cells(points: Tensor) -> Tensor:
    centres = points[: max(1, len(points) // ROWS_PER_CELL)]
    sample = points[: ROWS_TO_PLACE_A_CELL * len(centres)]
    for _ in range(4):
        members = nearest_cells(sample, centres, 1)[:, 0] == torch.arange(len(centres), device=points.device)[:, None]
        centres = normalize(members.to(points.dtype) @ sample + 1e-3 * centres)
    return centres


def nearest_cells(points: Tensor, centres: Tensor, count: int) -> Tensor:
    parts = chunks(len(points), len(centres), points.device)
    return torch.cat([(points[part] @ centres.T).float().topk(count, dim=1).indices for part in parts])


def _group(keys: Tensor, values: Tensor, groups: int) -> tuple[Tensor, ...]:
    return values[keys.argsort(stable=True)].split(torch.bincount(keys, minlength=groups).tolist())
