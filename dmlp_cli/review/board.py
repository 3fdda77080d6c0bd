"""A purified result as arrays, which can be filtered and ordered quickly."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from dmlp_cli.data import splits
from dmlp_cli.data.stored.matrix import Array
from dmlp_cli.data.stored.purified import ACTIONS, REASONS, Purified

EXAMPLES, SURENESS = 4, 20


@dataclass(frozen=True)
class Board:
    """Arrays have one entry for each row. Classes are numbers into `classes`, with -1 for none."""

    summary: dict[str, Any]
    classes: list[str]
    given: Array
    label: Array
    predicted: Array
    confidence: Array
    outlier_score: Array
    action: Array
    reasons: Array
    """A bit for each of REASONS."""
    standing: Array
    """The copy that stands for the row, or the row itself."""
    held_out: Array
    likeliest: Array
    probabilities: Array
    typicality: Array

    @classmethod
    def of(cls, purified: Purified, soft_labels: dict[str, Tensor]) -> Board:
        columns, size = (purified.given_labels, purified.labels, purified.predicted_labels), len(purified.ids)
        known = purified.summary["classes"]
        classes = [*known, *sorted(set(columns[0]).union(columns[1]) - {"", *known})]
        code = {name: number for number, name in enumerate(classes)} | {"": -1}
        bits = {mix: sum(1 << REASONS.index(name) for name in mix.split()) for mix in set(purified.reasons)}
        copies, standing = [row for row, first in enumerate(purified.duplicate_of) if first], np.arange(size)
        row_of = dict(zip(purified.ids, range(size), strict=True)) if copies else {}
        standing[copies] = [row_of[purified.duplicate_of[row]] for row in copies]
        held_out = np.zeros(size, bool)
        held_out[splits.held_out(purified.listing.splits)] = True

        def numbered(numbers: dict[str, int], column: list[str]) -> Array:
            return np.fromiter(map(numbers.__getitem__, column), np.int64, size)

        given, label, predicted = (numbered(code, column) for column in columns)
        return cls(
            purified.summary,
            classes,
            given,
            label,
            predicted,
            purified.confidence.numpy(),
            purified.outlier_score.nan_to_num().numpy(),
            numbered({name: number for number, name in enumerate(ACTIONS)}, purified.actions),
            numbered(bits, purified.reasons),
            standing,
            held_out,
            *(soft_labels[name].numpy() for name in ("classes", "probabilities", "typicality")),
        )

    def __len__(self) -> int:
        return len(self.given)

    def has(self, *reasons: str) -> Array:
        return self.reasons & sum(1 << REASONS.index(reason) for reason in reasons) != 0

    def does(self, *actions: str) -> Array:
        return np.isin(self.action, [ACTIONS.index(action) for action in actions])

    def name(self, code: int) -> str:
        return self.classes[code] if code >= 0 else ""

    @cached_property
    def group_sizes(self) -> Array:
        """For a row that stands for a group, its size. 0 for the other copies."""
        return np.bincount(self.standing, minlength=len(self))

    @cached_property
    def examples(self) -> dict[int, list[int]]:
        """Each class's most typical rows, of those with nothing against them."""
        rows = np.flatnonzero((self.reasons == 0) & ~self.held_out & self.does("trusted", "keep") & (self.label >= 0))
        rows = rows[np.lexsort((-self.typicality[rows] * self.confidence[rows] ** SURENESS, self.label[rows]))]
        codes, starts, sizes = np.unique(self.label[rows], return_index=True, return_counts=True)
        return {
            code: rows[start : start + min(size, EXAMPLES)].tolist()
            for code, start, size in zip(codes.tolist(), starts.tolist(), sizes.tolist(), strict=True)
        }
