"""Hold a tuned network against the linear head that it started from, on trusted rows that neither has seen."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.purifier.assessment import HARM_LEVEL, chance_of_at_least

FEWEST_ROWS, MOST_ROWS = 4, 300


@dataclass(frozen=True)
class Comparison:
    rows: int
    better: int
    """Rows that only the tuned network has right."""
    worse: int

    @classmethod
    def of(cls, tuned: Tensor, linear: Tensor, truth: Tensor) -> "Comparison":
        ours, theirs = tuned == truth, linear == truth
        return cls(len(truth), int((ours & ~theirs).sum()), int((theirs & ~ours).sum()))

    @property
    def is_harmful(self) -> bool:
        return chance_of_at_least(self.worse, self.better + self.worse) < HARM_LEVEL

    def __str__(self) -> str:
        outcome = "so the linear head ships instead" if self.is_harmful else "so the tuned network ships"
        counts = f"tuning gained {self.better:,} and lost {self.worse:,}"
        return f"On {self.rows:,} trusted rows that it did not see, {counts}, {outcome}."


def rows_to_hold_back(trusted: Tensor, labels: Tensor, seed: int) -> Tensor:
    """Up to half of the trusted rows, and never most of a class."""
    rows = trusted.nonzero()[:, 0]
    rows = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))][
        : min(MOST_ROWS, len(rows) // 2)
    ]
    sizes = torch.bincount(labels)
    rows = rows[(2 * torch.bincount(labels[rows], minlength=len(sizes)) <= sizes)[labels[rows]]]
    return rows if len(rows) >= FEWEST_ROWS else rows[:0]
