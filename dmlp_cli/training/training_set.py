"""The rows of a purified folder that take part in training, and their labels."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.stored.purified import Purified, read_soft_labels
from dmlp_cli.errors import DmlpError
from dmlp_cli.tensors import mask_of
from dmlp_cli.training.supervision import Supervision, soft_labels_of


@dataclass(frozen=True)
class TrainingSet:
    rows: Tensor
    classes: list[str]
    supervision: Supervision

    @classmethod
    def of(cls, purified: Purified, folder: Path, classes: Classes, given_labels: bool) -> TrainingSet:
        chosen = purified.given_labels if given_labels else purified.labels
        weights = torch.ones_like(purified.weights) if given_labels else purified.weights
        counts = (weights > 0).tolist()
        if not (rows := [row for row in purified.training_rows if chosen[row] and counts[row]]):
            raise DmlpError("No row has a label to train on.")
        labels, at = classes.codes([chosen[row] for row in rows]), torch.tensor(rows)
        given = classes.codes_or_blank([purified.given_labels[row] for row in rows])
        trusted = torch.tensor([purified.actions[row] == "trusted" and not given_labels for row in rows])
        is_set = trusted | mask_of(len(purified.ids), list(purified.relabelled))[at]
        # A label that was set in bulk may be dmlp's own guess, so no network is scored on it.
        trusted &= torch.tensor([purified.rules[row] != "verified_in_bulk" for row in rows])
        sizes = torch.tensor(purified.summary["rows_after"] + [0] * len(classes.added)).float()
        noise_rate = purified.summary["noise_rate" if given_labels else "remaining_noise_rate"]

        likeliest, mass = (values[at] for values in read_soft_labels(folder, purified))
        is_fit_unused = given_labels or purified.summary["assessment"]["verdict"] == "harmful"
        likeliest, mass = soft_labels_of(labels, likeliest, mass, is_set | is_fit_unused)
        prior = (sizes + 1) / (sizes + 1).sum()
        return cls(
            at, classes.names, Supervision(labels, weights[at], prior, noise_rate, given, trusted, likeliest, mass)
        )
