"""What the audit finds before any verdict: near-duplicates, groups, and blank or dark pictures."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import repeat

import torch
from torch import Tensor

from dmlp_cli.audit.by_labels import class_inside
from dmlp_cli.audit.by_names import borne_out
from dmlp_cli.audit.related import find_related
from dmlp_cli.audit.sets import connect, first_with_same
from dmlp_cli.audit.unusable import find_blank_and_dark, without_blank_classes
from dmlp_cli.cleaning.scenes import Scenes
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.tables.headers import plain
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.tensors import all_except, mask_of, numbered

ROBOFLOW_VARIANT = re.compile(r"([^/]+)\.rf\.[0-9a-zA-Z]{16,}\.\w+$")
GROUP_COLUMN = re.compile(
    r"patient|participant|video|(patient|participant|video|subject|person|lesion|study|case|product|item|sequence)id"
)
MOST_OF_A_CLASS = 0.75


@dataclass(frozen=True)
class Findings:
    """One entry for each row. A set of rows is named by its first."""

    duplicates: Tensor
    pictures: Tensor
    """Surely of one picture, by their pixels or their names."""
    variants: Tensor
    """Those, and what only the features take for variants of one picture or scene."""
    groups: Tensor
    """Variants, joined by the values of `group_column`."""
    kin: Tensor
    """The sets whose rows never judge one another: the groups, widened to the rows that may belong to them."""
    group_column: str | None
    is_blank: Tensor
    is_dark: Tensor
    scenes: Scenes | None = None
    """Where the rows are boxes."""

    @classmethod
    @torch.inference_mode()
    def of(cls, data: FeatureSet, group_column: str | None = None, skip_duplicates: bool = False) -> Findings:
        listing, own = data.listing, torch.arange(len(data.listing))
        readable, given = all_except(len(listing), list(listing.problems)), numbered(listing.labels)
        is_blank, is_dark, rows = torch.zeros_like(readable), torch.zeros_like(readable), own[readable]
        scenes = Scenes.of(data, skip_duplicates) if listing.has_boxes else None
        if data.sketches and len(rows) and not scenes:
            is_blank[rows], is_dark[rows] = find_blank_and_dark(data.sketches.keeping(rows))
        (duplicates, pictures, variants, nearest), rows = own.repeat(4, 1), own[readable & ~is_blank]
        if len(rows) > 1 and not (skip_duplicates or scenes):
            found = find_related(data.matrix.keeping(rows), data.sketches and data.sketches.keeping(rows), given[rows])
            duplicates[rows], pictures[rows], variants[rows], nearest[rows] = (rows[each] for each in found)
        if len(data.index.exact) < len(listing):  # another tool's embeddings may repeat an id
            pictures = _joined(pictures, listing.ids)
        if not scenes and ".rf." in "".join(files := listing.files or listing.ids):
            pictures = _with_roboflow_variants(pictures, data, files)
        variants, column = connect(variants, own, pictures), _group_column(listing.extra, group_column, given)
        groups = _groups_of_boxes(scenes, data) if scenes else variants
        groups = _joined(groups, listing.extra[column]) if column else groups
        # One variant that was missed would vouch for the label of all the others.
        sizes = torch.bincount(variants, minlength=len(own))[variants]
        strays = own[(sizes == 1) & (sizes[nearest] > 2)]
        kin = connect(groups, strays, nearest[strays])
        # Without the group that holds most of a class, nothing would show what the class looks like.
        _, share = class_inside(kin, given)
        kin = torch.where((share > MOST_OF_A_CLASS) & (given >= 0), len(own) + variants, kin)
        is_blank = without_blank_classes(is_blank, given)
        return cls(duplicates, pictures, variants, groups, kin, column, is_blank, is_dark, scenes)


def _groups_of_boxes(scenes: Scenes, data: FeatureSet) -> Tensor:
    """A scene's boxes, with those of its copies, and of Roboflow's variants in the same split."""
    sides = zip(map(cache(ROBOFLOW_VARIANT.search), scenes.images), data.listing.splits or repeat(""), strict=False)
    return _joined(first_with_same(scenes.pictures), (found and (found[1], side) for found, side in sides))


def _with_roboflow_variants(pictures: Tensor, data: FeatureSet, files: list[str]) -> Tensor:
    """Roboflow gives every variant its source's name and label. Each split may have numbered its sources anew."""
    own, is_held_out = torch.arange(len(files)), mask_of(len(files), data.held_out)
    stems = zip(map(ROBOFLOW_VARIANT.search, files), data.listing.labels, strict=True)
    names = numbered((found[1], label) if found else row for row, (found, label) in enumerate(stems))
    by_side = 2 * names + is_held_out
    pictures = connect(pictures, *borne_out(data.matrix, by_side, own[first_with_same(by_side) != own]))
    return connect(pictures, *borne_out(data.matrix, names, own[is_held_out != is_held_out[first_with_same(names)]]))


def _joined(sets: Tensor, keys: Iterable[Hashable]) -> Tensor:
    rows = ((numbers := numbered(keys)) >= 0).nonzero()[:, 0]
    return connect(sets, rows, first_with_same(numbers)[rows])


def _group_column(columns: dict[str, list[str]], asked: str | None, given: Tensor) -> str | None:
    if asked:
        if name := next((name for name in columns if plain(name) == plain(asked)), None):
            return name
        if plain(asked) == "none":
            return None
        raise DmlpError(f"--group-column names no column: {asked!r}. The table's others are {some_of([*columns], 20)}.")
    for name in (name for name in columns if GROUP_COLUMN.fullmatch(plain(name))):
        # Where most classes are one group, as a person is in face recognition, the column only restates the label.
        pairs = (numbered(columns[name]) + 1) * (len(given) + 1) + given + 1
        if (pairs.unique() % (len(given) + 1)).unique(return_counts=True)[1].median() > 1:
            return name
    return None
