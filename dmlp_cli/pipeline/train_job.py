"""What one `dmlp train` run is given: its rows and labels, its method, and its output folder."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dmlp_cli import registry
from dmlp_cli.data import stored
from dmlp_cli.data.classes import Classes
from dmlp_cli.data.purified import Purified
from dmlp_cli.errors import DmlpError
from dmlp_cli.models import TRAINED_ON
from dmlp_cli.pipeline.fitting import OutputFolder
from dmlp_cli.progress import Reporter

REVIEW_WEIGHT = 0.5


@dataclass(frozen=True)
class TrainingSet:
    """The rows of a purified folder that take part, with one entry for each in the tensors."""

    rows: Tensor
    classes: list[str]
    labels: Tensor
    weights: Tensor
    class_prior: Tensor
    noise_rate: float

    @classmethod
    def of(cls, purified: Purified, classes: Classes, given_labels: bool) -> "TrainingSet":
        chosen = purified.given_labels if given_labels else purified.labels
        rows = [row for row, action in enumerate(purified.actions) if action != "skipped" and chosen[row]]
        if not rows:
            raise DmlpError("No row has a label to train on.")
        names = [chosen[row] for row in rows]
        labels, at = classes.codes(names), torch.tensor(rows)
        in_review = torch.tensor([purified.actions[row] == "review" and not given_labels for row in rows])
        weights = torch.where(in_review, REVIEW_WEIGHT * purified.confidence[at].nan_to_num(1), 1.0)
        sizes = torch.tensor(purified.summary["rows_after"] + [0] * len(classes.added)).float()
        noise_rate = purified.summary["noise_rate" if given_labels else "remaining_noise_rate"]
        return cls(at, classes.names, labels, weights, (sizes + 1) / (sizes + 1).sum(), noise_rate)


@dataclass(frozen=True)
class TrainingJob:
    offer: registry.Offer
    options: Any
    source: Purified
    data: TrainingSet
    training: dict[str, Any]
    out: OutputFolder
    seed: int
    device: torch.device

    def is_done(self, reporter: Reporter, *inputs: object) -> bool:
        data = self.data
        self.training["fingerprint"] = stored.fingerprint(
            self.training, data.classes, data.rows, data.labels, data.weights, data.noise_rate, *inputs
        )
        if done := self.out.holds(self.training["fingerprint"], [TRAINED_ON]):
            reporter.note(f"{self.out.path} is up to date.")
        return done
