"""The part that each row plays: fitted, stood for by a copy, held out or dropped."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.audit.unusable import without_blank_classes
from dmlp_cli.cleaning.findings import Findings
from dmlp_cli.data.classes import same_class
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.verdicts import Verdict
from dmlp_cli.tensors import all_except, mask_of


@dataclass(frozen=True)
class Roles:
    """One entry for each row."""

    readable: Tensor
    held_out: Tensor
    rejected: Tensor
    blank: Tensor
    leak: Tensor
    standing: Tensor
    """The copy that stands for its group: a held-out one, or else a verified one, or else the first."""

    @classmethod
    def assign(cls, data: FeatureSet, verdicts: dict[int, Verdict], findings: Findings) -> "Roles":
        size, own = len(data.listing), torch.arange(len(data.listing))
        readable, held_out = all_except(size, list(data.listing.problems)), mask_of(size, data.held_out)
        rejected = mask_of(size, [row for row, verdict in verdicts.items() if verdict.is_rejection])
        verified, blank = mask_of(size, list(verdicts)) & ~rejected, findings.blank
        if blank.any():
            code = {label: number for number, label in enumerate(set(data.listing.labels))}
            blank = (
                without_blank_classes(blank, torch.tensor([code[label] for label in data.listing.labels])) & ~verified
            )

        # A rejected row leaves its group, and a person who labels two rows differently has said that they differ.
        groups = torch.where(rejected, size + own, findings.groups)
        first_label: dict[int, str] = {}
        for row in verified.nonzero()[:, 0].tolist():
            if not same_class(first_label.setdefault(int(groups[row]), verdicts[row].label), verdicts[row].label):
                groups[row] = size + row
        groups, rank = groups.unique(return_inverse=True)[1], own + size * (2 * ~held_out + ~verified)
        standing = rank.scatter_reduce(0, groups, rank, "amin", include_self=False)[groups] % size
        kept = mask_of(size, [row for row, verdict in verdicts.items() if verdict.action == "keep"])
        standing = torch.where(kept & held_out[standing], own, standing)
        return cls(readable, held_out, rejected, blank, ~held_out & held_out[standing], standing)

    @property
    def dropped(self) -> Tensor:
        return self.rejected | (self.blank & ~self.held_out) | self.leak

    @property
    def training(self) -> Tensor:
        return self.readable & ~self.held_out & ~self.dropped

    @property
    def is_copy(self) -> Tensor:
        """Whether another row stands for it."""
        return self.standing != torch.arange(len(self.standing))
