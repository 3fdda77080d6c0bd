"""A purified result as arrays, which can be filtered and ordered quickly."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from dmlp_cli.data import splits
from dmlp_cli.data.stored.matrix import Array
from dmlp_cli.data.stored.purified import ACTIONS, LEFT_OUT, REASONS, Purified
from dmlp_cli.terms import RULE_MEANINGS

EXAMPLES, SURENESS = 4, 20
RULES = tuple(RULE_MEANINGS)


@dataclass(frozen=True)
class Board:
    """Arrays have one entry for each row. Classes are numbers into `classes`, with -1 for none."""

    summary: dict[str, Any]
    classes: list[str]
    given: Array
    label: Array
    predicted: Array
    confidence: Array
    label_quality: Array
    outlier_score: Array
    action: Array
    rule: Array
    reasons: Array
    """A bit for each of REASONS."""
    representative: Array
    """Of the row's near-duplicates. For a dropped leak, the held-out image."""
    group: Array
    """The first row of its group."""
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
        is_related = any(purified.groups) or any(purified.duplicate_of)
        row_of = dict(zip(purified.ids, range(size), strict=True)) if is_related else {}
        held_out = np.zeros(size, bool)
        held_out[splits.held_out(purified.listing.splits)] = True

        def numbered(numbers: dict[str, int], column: list[str]) -> Array:
            return np.fromiter(map(numbers.__getitem__, column), np.int64, size)

        def rows_named(column: list[str]) -> Array:
            return (
                np.fromiter(map(row_of.get, column, range(size), strict=True), np.int64, size)
                if row_of
                else np.arange(size)
            )

        given, label, predicted = (numbered(code, column) for column in columns)
        return cls(
            purified.summary,
            classes,
            given,
            label,
            predicted,
            purified.confidence.numpy(),
            purified.label_quality.numpy(),
            purified.outlier_score.nan_to_num().numpy(),
            numbered({name: number for number, name in enumerate(ACTIONS)}, purified.actions),
            numbered({name: number for number, name in enumerate(RULES)}, purified.rules),
            numbered(bits, purified.reasons),
            rows_named(purified.duplicate_of),
            rows_named(purified.groups),
            held_out,
            *(soft_labels[name].numpy() for name in ("classes", "probabilities", "typicality")),
        )

    def __len__(self) -> int:
        return len(self.given)

    def has(self, *reasons: str) -> Array:
        return self.reasons & sum(1 << REASONS.index(reason) for reason in reasons) != 0

    def does(self, *actions: str) -> Array:
        return np.isin(self.action, [ACTIONS.index(action) for action in actions])

    def follows(self, *rules: str) -> Array:
        return np.isin(self.rule, [RULES.index(rule) for rule in rules])

    def name(self, code: int) -> str:
        return self.classes[code] if code >= 0 else ""

    @cached_property
    def is_training(self) -> Array:
        return ~self.held_out & ~self.does(*LEFT_OUT)

    @cached_property
    def first_choice(self) -> Array:
        """The class that a card offers first: the best guess, unless a guard has kept the given label."""
        is_guarded = self.follows("outlier", "one_class", "indistinct_classes")
        return np.where(is_guarded | (self.predicted < 0), self.label, self.predicted)

    @cached_property
    def is_disputed(self) -> Array:
        return self.has("label") | (self.first_choice != self.given)

    @cached_property
    def duplicate_counts(self) -> Array:
        """For a representative, the size of its set of near-duplicates. 0 for the others of the set."""
        return np.bincount(self.representative, minlength=len(self))

    @cached_property
    def group_sizes(self) -> Array:
        return np.bincount(self.group)[self.group]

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
