"""How well the scorers tell the rows of two given labels apart, by a t-test on the difference of two logits."""

import torch
from torch import Tensor

from dmlp_cli.purifier.problem import UNLABELLED


class Separation:
    def __init__(self, classes: int) -> None:
        self._rows, self._sums = torch.zeros(classes, 1), torch.zeros(2, classes, classes)

    def add(self, logits: Tensor, given: Tensor) -> None:
        """(rows, classes), from scorers that have seen only the other rows' given labels."""
        logits, given = logits[given != UNLABELLED].cpu(), given[given != UNLABELLED].cpu()
        leads = logits.gather(1, given[:, None]) - logits
        self._rows += torch.bincount(given, minlength=len(self._rows))[:, None]
        self._sums[0].index_add_(0, given, leads)
        self._sums[1].index_add_(0, given, leads.square_())

    def in_standard_errors(self) -> Tensor:
        rows = self._rows.clamp(min=1)
        mean = self._sums[0] / rows
        scatter = (self._sums[1] - rows * mean.square()).clamp(min=0)
        variance = (scatter + scatter.T) / (rows + rows.T - 2).clamp(min=1)
        return (mean + mean.T) / (variance * (1 / rows + 1 / rows.T)).sqrt().clamp(min=1e-6)
