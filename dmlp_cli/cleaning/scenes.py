"""The audit of boxes. Near-duplicates and leaks are judged between the whole images, or scenes, that hold them."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.audit.boxes import drawn_twice
from dmlp_cli.audit.related import find_related
from dmlp_cli.audit.sets import first_with_same
from dmlp_cli.audit.unusable import find_blank_and_dark
from dmlp_cli.data.boxes.annotations import UNNAMED
from dmlp_cli.data.images.crops import SLACK, Region
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.tensors import all_except, mask_of, numbered, tensor_of


@dataclass(frozen=True)
class Scenes:
    """One entry for each box. A scene, or a set of scenes, is named by one of its boxes."""

    images: list[str]
    scenes: Tensor
    duplicates: Tensor
    pictures: Tensor
    """Near-duplicates and turned copies."""
    faults: Tensor
    """(boxes, BOX_REASON_MEANINGS)."""

    @classmethod
    def of(cls, data: FeatureSet, skip_duplicates: bool) -> Scenes:
        listing = data.listing
        regions = [region for file in listing.files or () if (region := Region.parse(file))]
        images, edges = [region.image for region in regions], torch.tensor([region.edges for region in regions])
        is_readable = all_except(len(listing), list(listing.problems))
        scenes = first_with_same(numbered(images), ~is_readable)
        duplicates, pictures, firsts = *torch.arange(len(listing)).repeat(2, 1), scenes[is_readable].unique()
        if data.sketches and len(firsts) and not skip_duplicates:
            firsts = firsts[~find_blank_and_dark(data.sketches.keeping(firsts))[0]]
            if len(firsts) > 1:
                found = find_related(None, data.sketches.keeping(firsts))
                duplicates[firsts], pictures[firsts] = firsts[found.duplicates], firsts[found.pictures]
        unnamed = {label for label in set(listing.labels) if UNNAMED.fullmatch(label)}
        faults = (
            (edges[:, 2:] <= edges[:, :2]).any(1),
            ((edges < -SLACK) | (edges > 1 + SLACK)).any(1) | (edges[:, :2] >= 1).any(1) | (edges[:, 2:] < 0).any(1),
            drawn_twice(edges, scenes),
            tensor_of(map(unnamed.__contains__, listing.labels), bool),
        )
        return cls(images, scenes, duplicates[scenes], pictures[scenes], torch.stack(faults, 1))

    def copies_and_leaks(self, is_held_out: Tensor, is_distinct: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes whose scene repeats another on its own side of the split, and those on leaks."""
        is_apart = mask_of(len(is_distinct), self.scenes[is_distinct])[self.scenes]
        duplicates, pictures = (
            torch.where(is_apart, len(is_apart) + self.scenes, sets) for sets in (self.duplicates, self.pictures)
        )
        is_leak = ~is_held_out & is_held_out[first_with_same(pictures, ~is_held_out)]
        return self.scenes[first_with_same(2 * duplicates + is_held_out)] != self.scenes, is_leak
