"""What the audit finds without labels: copies, and blank or dark pictures."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.audit.grouping import group_copies
from dmlp_cli.audit.unusable import find_blank_and_dark
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.tensors import all_except


@dataclass(frozen=True)
class Findings:
    """One entry for each row."""

    groups: Tensor
    """A number that its copies share."""
    blank: Tensor
    dark: Tensor

    @classmethod
    @torch.inference_mode()
    def of(cls, data: FeatureSet) -> "Findings":
        readable = all_except(len(data.listing), list(data.listing.problems))
        blank, dark, rows = torch.zeros_like(readable), torch.zeros_like(readable), readable.nonzero()[:, 0]
        if data.sketches and len(rows):
            blank[rows], dark[rows] = find_blank_and_dark(data.sketches.keeping(rows))
        groups, rows = torch.arange(len(readable)), (readable & ~blank).nonzero()[:, 0]
        if len(rows) > 1:
            sketches = data.sketches and data.sketches.keeping(rows)
            groups[rows] = rows[group_copies(data.matrix.keeping(rows), sketches)]
        return cls(groups, blank, dark)
