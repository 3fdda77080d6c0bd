"""Find the near-duplicates, which are one picture, and the groups, which are variants of one picture or scene."""

from typing import NamedTuple

import torch
from torch import Tensor

from dmlp_cli.audit.by_features import related_by_features
from dmlp_cli.audit.by_labels import split_by_class, without_whole_classes
from dmlp_cli.audit.by_pixels import related_by_pixels
from dmlp_cli.audit.constants import FEATURE_DAMPING
from dmlp_cli.audit.search import search
from dmlp_cli.audit.sets import connect, content_keys, first_with_same
from dmlp_cli.purifier.problem import UNLABELLED, Rows
from dmlp_cli.tensors import random_order


class Related(NamedTuple):
    """For each row, the first row of its set. Every set of near-duplicates lies inside one group."""

    duplicates: Tensor
    pictures: Tensor
    """Near-duplicates and turned copies, whatever their labels."""
    groups: Tensor
    nearest: Tensor
    """The nearest other row by features. It is no set."""


def find_related(features: Rows | None, sketches: Rows | None, given: Tensor | None = None) -> Related:
    """`given` has class numbers, and -1 for no label. Where there are thumbnails, they alone decide near-duplicates."""
    # Identical rows are joined first, so that thousands of them cost no more than one.
    same = first_with_same(torch.stack([content_keys(v) for v in (features, sketches) if v is not None]).sum(0))
    # Two rows have no third to be measured against.
    if len(rows := same.unique()) < 3:
        return Related(same, same, same, same)
    rows, neighbours = rows[random_order(len(rows))], None
    given = torch.full_like(rows, UNLABELLED) if given is None else given[rows]
    duplicates = groups = own = torch.arange(len(rows))
    if features is not None:
        points, found = search(features, rows, FEATURE_DAMPING)
        duplicates, groups = (without_whole_classes(sets, given) for sets in related_by_features(points, found))
        groups, neighbours = connect(groups, own, duplicates), found.rows
    turned = duplicates
    if sketches is not None:
        duplicates, turned = related_by_pixels(sketches, rows, neighbours)
        groups = connect(groups, own, turned)
    sets = (connect(same, rows, rows[each]) for each in (split_by_class(duplicates, given), turned, groups))
    return Related._make([*sets, same if neighbours is None else same.index_copy(0, rows, rows[neighbours[:, 0]])])
