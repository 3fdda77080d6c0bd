"""Approximate nearest neighbours by cosine, in time close to linear in the rows."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dmlp_cli.tensors import chunks

ROWS_PER_CELL = 384
CELLS_PER_ROW = 3
MOST_CANDIDATES = 8192
ROWS_TO_PLACE_A_CELL = 48
# Comparing every row with every cell's centre is quadratic, so a larger set is first cut into regions.
MOST_CELLS, CELLS_PER_REGION = 1024, 64
PROBE_ROWS, GROUP_SIZES = 512, (16, 64)
# Extrapolating a little too steeply keeps chance pairs out where dimensions are few.
STEEPER = 1.5
# Of a cosine in bfloat16.
RESOLUTION = 2**-8


class Neighbours(NamedTuple):
    """Both are (rows, count)."""

    rows: Tensor
    similarity: Tensor


def nearest(points: Tensor, count: int, rows_per_cell: int = ROWS_PER_CELL, groups: Tensor | None = None) -> Neighbours:
    """The nearest other rows, or rows of other `groups`. `points` are unit length and in random order.

    Rows are clustered into cells. Each is a candidate in its few nearest cells, and searches its own.
    """
    cells = _cells_of(points, rows_per_cell)
    cell_count = int(cells.max()) + 1
    everyone = torch.arange(len(points), device=points.device)
    searchers = _group(cells[:, 0], everyone, cell_count)
    listed = _group(cells.flatten(), everyone.repeat_interleave(cells.shape[1]), cell_count)
    found = torch.empty(len(points), count, dtype=torch.long, device=points.device)
    cosines = torch.empty(found.shape, device=points.device)
    for rows, candidates in zip(searchers, listed, strict=True):
        candidates = (candidates if len(candidates) > count else everyone)[:MOST_CANDIDATES]
        targets = _padded_rows(points, candidates, 256)
        for part in rows.split(2048):
            similarity = (_padded_rows(points, part, 64) @ targets.T)[: len(part), : len(candidates)].float()
            if groups is not None:  # only the row itself stays, in first place
                similarity.masked_fill_(groups[part, None] == groups[candidates], -torch.inf)
                similarity.masked_fill_(part[:, None] == candidates, 2)
            top = similarity.topk(count + 1, dim=1)
            best, cosines[part] = candidates[top.indices], top.values[:, 1:]
            # Drop the row itself, which duplicates can push from first place.
            found[part] = torch.where(best[:, 1:] == part[:, None], best[:, :1], best[:, 1:])
    return Neighbours(found, cosines)


def chance_distance(points: Tensor, rows: int) -> float:
    """How close unrelated rows come among so many, which in few dimensions is very close. 0 if too close to tell.

    Copies are rare within small random groups, so it is measured in groups of two sizes and extrapolated.
    """
    probe = normalize(points[:PROBE_ROWS].float())
    distances, numbers = (1 - probe @ probe.T).fill_diagonal_(2), torch.arange(len(probe), device=probe.device)
    sizes = [max(2, size * min(len(probe), GROUP_SIZES[1]) // GROUP_SIZES[1]) for size in GROUP_SIZES]
    small, large = (
        float(distances.masked_fill(numbers // size != numbers[:, None] // size, 2).amin(1).quantile(0.75))
        for size in sizes
    )
    steps = math.log(max(1, rows / sizes[1]), GROUP_SIZES[1] / GROUP_SIZES[0])
    return min(1, large) * (large / small) ** (STEEPER * steps) if large > RESOLUTION else 0.0


def _padded_rows(points: Tensor, rows: Tensor, multiple: int) -> Tensor:
    """A CPU compiles a kernel for each new shape of product, which takes as long as the product itself."""
    return points.index_select(0, pad(rows, (0, -len(rows) % multiple)))


def _cells_of(points: Tensor, rows_per_cell: int) -> Tensor:
    """(rows, up to CELLS_PER_ROW): each row's nearest cells."""
    is_large = len(points) > MOST_CELLS * rows_per_cell
    centres = _place_cells(points, rows_per_cell * (CELLS_PER_REGION if is_large else 1))
    near = _nearest_cells(points, centres, min(CELLS_PER_ROW, len(centres)))
    if not is_large:
        return near
    closeness = torch.full((near.numel(), CELLS_PER_ROW), -2.0, device=points.device)
    cells, placed = torch.zeros_like(closeness, dtype=torch.long), 0
    for slots in _group(near.flatten(), torch.arange(near.numel(), device=points.device), len(centres)):
        if len(members := slots[slots % CELLS_PER_ROW == 0] // CELLS_PER_ROW):
            centres = _place_cells(points[members], rows_per_cell)
            top = (points[slots // CELLS_PER_ROW] @ centres.T).float().topk(min(CELLS_PER_ROW, len(centres)))
            closeness[slots, : len(centres)], cells[slots, : len(centres)] = top.values, top.indices + placed
            placed += len(centres)
    return cells.view(len(points), -1).gather(1, closeness.view(len(points), -1).topk(CELLS_PER_ROW).indices)


def _place_cells(points: Tensor, rows_per_cell: int) -> Tensor:
    centres = points[: max(1, min(MOST_CELLS, len(points) // rows_per_cell))]
    sample = points[: ROWS_TO_PLACE_A_CELL * len(centres)]
    for _ in range(4):
        members = sample.new_zeros(len(centres), len(sample)).scatter_(0, _nearest_cells(sample, centres, 1).T, 1)
        centres = normalize(members @ sample + 1e-3 * centres)
    return centres


def _nearest_cells(points: Tensor, centres: Tensor, count: int) -> Tensor:
    """Each cosine carries its cell's number in its lowest bits, since `amax` is several times quicker than `topk`."""
    numbers, found = torch.arange(len(centres), dtype=torch.int32, device=points.device), []
    for part in chunks(len(points), 4 * len(centres), points.device):
        # Positive floats sort as their bits do.
        packed = (points[part] @ centres.T).float().add_(3).view(torch.int32).bitwise_and_(-MOST_CELLS).add_(numbers)
        best = [packed.amax(1, keepdim=True).long() % MOST_CELLS]
        while len(best) < count:
            best.append(packed.scatter_(1, best[-1], 0).amax(1, keepdim=True).long() % MOST_CELLS)
        found.append(torch.cat(best, 1))
    return torch.cat(found)


def _group(keys: Tensor, values: Tensor, groups: int) -> tuple[Tensor, ...]:
    return values[keys.argsort(stable=True)].split(torch.bincount(keys, minlength=groups).tolist())
