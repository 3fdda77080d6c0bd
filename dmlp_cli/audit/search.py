"""Each row's nearest neighbours, by its features or by a descriptor of its thumbnail."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dmlp_cli.audit.constants import AXES, NEIGHBOURS, ROWS_PER_CELL, WIDEST_COLUMN
from dmlp_cli.hardware import fast_dtype
from dmlp_cli.purifier.neighbours import Neighbours, nearest
from dmlp_cli.purifier.problem import Rows
from dmlp_cli.purifier.whitening import FEW_DIMENSIONS, Whitening
from dmlp_cli.tensors import CPU, chunks

SAMPLE_ROWS = 4096


def search(values: Rows, rows: Tensor, damping: float) -> tuple[Tensor, Neighbours]:
    """Partly whitened unit-length points for the shuffled `rows`, and their neighbours as places in `rows`."""
    sample, dtype = values[rows[:SAMPLE_ROWS].sort().values], fast_dtype(CPU)
    whitening = Whitening.fit(sample, WIDEST_COLUMN).strongest(AXES)
    emphasis = (whitening.variance / (whitening.variance + damping)).sqrt()
    emphasis = (emphasis / emphasis.norm()).to(dtype)
    # With few dimensions a row's length matters too, and a constant column keeps it.
    extra = int(len(emphasis) < FEW_DIMENSIONS)
    points = torch.empty(values.shape[0], len(emphasis) + extra, dtype=dtype)
    for part in chunks(len(points), values.shape[1], CPU):
        points[part] = normalize(pad(whitening(values[part], dtype) * emphasis, (0, extra), value=1.0))
    points = points[rows]
    return points, nearest(points, min(NEIGHBOURS, len(rows) - 1), ROWS_PER_CELL)
