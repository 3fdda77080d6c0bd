"""Which annotators, suppliers or other values of a column have far more wrong labels than the rest."""

from typing import NamedTuple

import torch
from torch import Tensor

FEWEST_MISTAKES, TIMES_THE_REST, LEAST_EXCESS, LEAST_Z = 5, 1.6, 0.05, 3.5
LABEL_PRIOR = 5.0


class Reliability(NamedTuple):
    """One entry for each supplier."""

    labels: Tensor
    wrong: Tensor
    """The share of its labels."""
    others: Tensor
    """The same for all the other suppliers."""
    surprise: Tensor
    """In standard errors, beyond what the labels that it gives would explain."""
    is_unreliable: Tensor


def rate_suppliers(suppliers: Tensor, given: Tensor, is_wrong: Tensor) -> Reliability:
    """From each label's supplier, its class number and whether it is wrong.

    A supplier is held against what others get wrong when they give the same label. A column that only restates the
    label then shows nothing, and nor does a supplier of a hard class.
    """
    wrong, size = is_wrong.double(), int(given.max()) + 1
    cells = (suppliers * size + given).unique(return_inverse=True)[1]
    labels, mistakes = torch.bincount(suppliers).double(), torch.bincount(suppliers, wrong)
    of_label, in_cell = ((torch.bincount(key)[key], torch.bincount(key, wrong)[key]) for key in (given, cells))
    usual = (of_label[1] - in_cell[1] + LABEL_PRIOR * of_label[1] / of_label[0]) / (
        of_label[0] - in_cell[0] + LABEL_PRIOR
    )
    expected, variance = torch.bincount(suppliers, usual), torch.bincount(suppliers, usual * (1 - usual))
    share, others = mistakes / labels.clamp(min=1), (wrong.sum() - mistakes) / (len(wrong) - labels).clamp(min=1)
    # The others' rate is an estimate too.
    surprise = (mistakes - expected) / (variance * (1 + labels / (len(wrong) - labels + 1)) + 1).sqrt()
    is_far = (share >= TIMES_THE_REST * others) & (share - others >= LEAST_EXCESS) & (mistakes >= FEWEST_MISTAKES)
    # Among many suppliers, one is likelier to stand out by chance.
    is_sure = surprise.square() * surprise.sign() > LEAST_Z**2 + 2 * torch.tensor(len(labels)).log()
    return Reliability(labels.long(), share, others, surprise, is_far & is_sure)
