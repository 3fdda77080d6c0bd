"""Find every group of copies: the identical rows first, so that thousands of them cost no more than one."""

import torch
from torch import Tensor

from dmlp_cli.audit.by_features import ByFeatures
from dmlp_cli.audit.by_pixels import ByPixels
from dmlp_cli.audit.copies import find_copies, first_with_same
from dmlp_cli.purifier.problem import Rows
from dmlp_cli.tensors import CPU, chunks

FEWEST_TO_COMPARE = 3


def group_copies(features: Rows | None, sketches: Rows | None) -> Tensor:
    """For each row, the first one of its group. Sketches decide, if there are any."""
    keys = torch.stack([_keys(rows) for rows in (features, sketches) if rows is not None]).sum(0)
    leaders = first_with_same(keys)
    distinct, places = leaders.unique(return_inverse=True)
    if len(distinct) < FEWEST_TO_COMPARE:
        return leaders
    if sketches is not None:
        return distinct[find_copies(ByPixels(sketches, features, distinct), distinct)][places]
    assert features is not None
    return distinct[find_copies(ByFeatures(features, distinct), distinct)][places]


def _keys(rows: Rows) -> Tensor:
    """A hash of each row's bytes."""
    words = torch.int32 if rows[:1].nbytes % 4 == 0 else torch.int16
    width = rows[:1].contiguous().view(words).shape[1]
    factors = torch.randint(-(2**62), 2**62, (width,), generator=torch.Generator().manual_seed(0))
    parts = chunks(rows.shape[0], 4 * width, CPU)
    return torch.cat([rows[part].contiguous().view(words).long().mul_(factors).sum(1) for part in parts])
