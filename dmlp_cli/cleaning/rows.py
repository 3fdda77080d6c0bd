"""The one table of rows, in the data set's order: what is known of each before the purifier runs."""

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.audit.sets import first_with_same
from dmlp_cli.cleaning.findings import Findings
from dmlp_cli.data.classes import Classes
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.verdicts import Verdict
from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.problem import UNLABELLED
from dmlp_cli.tensors import all_except, mask_of
from dmlp_cli.terms import BOX_REASON_MEANINGS


@dataclass
class RowTable:
    """Each tensor has one entry for each row. The last four are filled in once the classes are known."""

    is_readable: Tensor
    is_held_out: Tensor
    is_rejected: Tensor
    is_bulk: Tensor
    """Its verdict was given to many rows at once."""
    is_blank: Tensor
    is_dark: Tensor
    is_leak: Tensor
    """A training variant of a held-out image."""
    is_dropped_leak: Tensor
    """One that is surely the same picture. None is, if that would take a large part of the training rows."""
    is_in_copy: Tensor
    """A box whose scene is a near-duplicate of another."""
    is_spared: Tensor
    """A box on a sure leak. It is purified and exported, since its image stays, but it does not train."""
    box_faults: Tensor
    """(rows, BOX_REASON_MEANINGS)."""
    duplicate_of: Tensor
    """The representative of its near-duplicates, a verified one if any is. For a dropped leak, the held-out row."""
    variants: Tensor
    groups: Tensor
    given: Tensor
    claimed: Tensor
    """The given label or, for a row with votes, the commonest vote."""
    verdict: Tensor
    inverse: Tensor
    """The row of the problem that stands for it. Near-duplicates share one, as do variants with one label."""

    @classmethod
    def of(
        cls, data: FeatureSet, verdicts: dict[int, Verdict], distinct: Collection[int], findings: Findings
    ) -> RowTable:
        size, own = len(data.listing), torch.arange(len(data.listing))
        is_readable, is_held_out = all_except(size, list(data.listing.problems)), mask_of(size, data.held_out)
        is_rejected = mask_of(size, [row for row, verdict in verdicts.items() if verdict.is_rejection])
        labels, blank = [verdict.label for verdict in verdicts.values()], torch.full_like(own, UNLABELLED)
        verdict = blank.index_copy(0, torch.tensor(list(verdicts)).long(), Classes(labels).codes(labels))
        is_verified, is_distinct = verdict != UNLABELLED, mask_of(size, list(distinct))
        is_bulk = mask_of(size, [row for row, each in verdicts.items() if each.is_bulk])

        def apart(sets: Tensor) -> Tensor:
            """A rejected row leaves its set, and a person who labels two rows differently has said that they differ."""
            differs = is_verified & (verdict != verdict[first_with_same(sets, ~is_verified)])
            return torch.where(is_rejected | is_distinct | differs, size + own, sets)

        duplicates, pictures, variants = map(apart, (findings.duplicates, findings.pictures, findings.variants))
        copied, turned, varied = (first_with_same(sets, ~is_held_out) for sets in (duplicates, pictures, variants))
        held_out_relative = torch.where(is_held_out[copied], copied, turned)
        is_kept = mask_of(size, [row for row, verdict in verdicts.items() if verdict.action == "keep"])
        is_leak = ~is_held_out & (is_held_out[held_out_relative] | is_held_out[varied]) & ~is_kept
        is_gone = is_leak & is_held_out[held_out_relative]
        # A turned picture with another label may be another class, as a mirrored arrow is.
        named = Classes(data.listing.labels).codes_or_blank(data.listing.labels) if is_gone.any() else blank
        is_gone &= is_held_out[copied] | (named == named[turned]) | (named.minimum(named[turned]) == UNLABELLED)
        most_leaks = Constants.most_leaks_dropped * (is_readable & ~is_held_out).sum()
        is_gone &= is_gone.sum() <= most_leaks
        is_in_copy, is_spared = torch.zeros(2, size, dtype=torch.bool)
        faults = torch.zeros(size, len(BOX_REASON_MEANINGS), dtype=torch.bool)
        if scenes := findings.scenes:
            (is_in_copy, is_leak), faults = scenes.copies_and_leaks(is_held_out, is_distinct), scenes.faults
            is_spared = is_leak & (is_leak.sum() <= most_leaks)
        duplicate_of = first_with_same(3 * duplicates + is_held_out + 2 * is_gone, ~is_verified)
        groups = findings.groups
        if distinct and not (findings.group_column or scenes):
            groups = first_with_same(torch.where(is_distinct, size + own, groups))
        masks = is_readable, is_held_out, is_rejected, is_bulk, findings.is_blank & ~is_verified, findings.is_dark
        sets = torch.where(is_gone, duplicate_of[held_out_relative], duplicate_of), variants, groups
        return cls(*masks, is_leak, is_gone, is_in_copy, is_spared, faults, *sets, blank, blank, verdict, own)

    def __len__(self) -> int:
        return len(self.given)

    @property
    def is_dropped(self) -> Tensor:
        return self.is_rejected | (self.is_blank & ~self.is_held_out) | self.is_dropped_leak

    @property
    def is_training(self) -> Tensor:
        return self.is_readable & ~self.is_held_out & ~self.is_dropped
