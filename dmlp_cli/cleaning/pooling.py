"""The features of the problem's rows. One that stands for several images has their mean."""

import torch
from torch import Tensor

from dmlp_cli.purifier.problem import Rows
from dmlp_cli.tensors import CPU, chunks


class Pooled:
    def __init__(self, whole: Rows, inverse: Tensor, representatives: Tensor) -> None:
        sizes, self._whole, self._representatives = torch.bincount(inverse), whole, representatives
        self._slot = torch.where(sizes > 1, (sizes > 1).cumsum(0) - 1, -1)
        rows, dtype = (sizes[inverse] > 1).nonzero()[:, 0], whole[:1].dtype
        means = torch.zeros(int((sizes > 1).sum()), whole.shape[1], dtype=torch.promote_types(dtype, torch.float32))
        for part in (rows[each] for each in chunks(len(rows), whole.shape[1], CPU)):
            means.index_add_(0, self._slot[inverse[part]], whole[part].to(means) / sizes[inverse[part], None])
        self._means = means.to(dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self._representatives), self._whole.shape[1]

    def __getitem__(self, rows: slice | Tensor, /) -> Tensor:
        values, slots = self._whole[self._representatives[rows]], self._slot[rows]
        values[slots >= 0] = self._means[slots[slots >= 0]]
        return values
