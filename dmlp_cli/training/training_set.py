"""The rows of a purified folder that take part in training, and their labels."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.stored.purified import Purified, read_soft_labels
from dmlp_cli.errors import DmlpError
from dmlp_cli.tensors import mask_of
from dmlp_cli.training.supervision import Supervision

REVIEW_WEIGHT = 0.5


@dataclass(frozen=True)
class TrainingSet:
    rows: Tensor
    classes: list[str]
    supervision: Supervision

    @classmethod
    def of(cls, purified: Purified, folder: Path, classes: Classes, given_labels: bool) -> "TrainingSet":
        chosen = purified.given_labels if given_labels else purified.labels
        rows = [row for row in purified.training_rows if chosen[row]]
        rows = rows if given_labels else _without_junk_and_copies(purified, rows)
        if not rows:
            raise DmlpError("No row has a label to train on.")
        labels, at = classes.codes([chosen[row] for row in rows]), torch.tensor(rows)
        given = classes.codes_or_blank([purified.given_labels[row] for row in rows])
        in_review, trusted = (
            torch.tensor([purified.actions[row] == action and not given_labels for row in rows])
            for action in ("review", "trusted")
        )
        is_set = mask_of(len(purified.ids), list(purified.relabelled))[at]
        weights = torch.where(in_review & ~is_set, REVIEW_WEIGHT * purified.confidence[at].nan_to_num(1), 1.0)
        sizes = torch.tensor(purified.summary["rows_after"] + [0] * len(classes.added)).float()
        noise_rate = purified.summary["noise_rate" if given_labels else "remaining_noise_rate"]

        likeliest, mass = (values[at] for values in read_soft_labels(folder, purified))
        # A label that a person has set, or that the purifier did not make, is its own soft label.
        is_hard = ((likeliest[:, 0] != labels) | (mass[:, 0] == 0) | trusted | is_set | given_labels)[:, None]
        mass = torch.where(is_hard, torch.eye(mass.shape[1])[0], normalize(mass, p=1))
        likeliest = torch.where(is_hard, labels[:, None], likeliest)
        prior = (sizes + 1) / (sizes + 1).sum()
        return cls(at, classes.names, Supervision(labels, weights, prior, noise_rate, given, trusted, likeliest, mass))


def _without_junk_and_copies(purified: Purified, rows: list[int]) -> list[int]:
    """An outlier has no weight, and copies count once. A row that a person has edited counts in any case."""
    junk = {reasons for reasons in set(purified.reasons) if "outlier" in reasons.split()}
    seen, kept = set[tuple[str, str]](), []
    grouped = set(purified.duplicate_of) - {""}
    for row in sorted(rows, key=lambda row: bool(purified.duplicate_of[row])) if grouped else rows:
        if purified.reasons[row] in junk and row not in purified.edits:
            continue
        if (group := purified.duplicate_of[row] or purified.ids[row]) in grouped:
            if purified.duplicate_of[row] and (group, purified.labels[row]) in seen:
                continue
            seen.add((group, purified.labels[row]))
        kept.append(row)
    return sorted(kept)
