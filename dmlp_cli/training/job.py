"""What one `dmlp train` run is given, and what it makes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli import registry
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.models import Model, model_header, model_writers
from dmlp_cli.networks.provenance import describe_labels
from dmlp_cli.tensors import linear_layer
from dmlp_cli.training.output import OutputFolder
from dmlp_cli.training.training_set import TrainingSet


@dataclass(frozen=True)
class TrainingJob:
    offer: registry.Offer
    options: Any
    source: Purified
    source_folder: Path
    data: TrainingSet
    settings: dict[str, Any]
    out: OutputFolder
    seed: int
    device: torch.device

    def record(self, settings: dict[str, Any], *inputs: object) -> dict[str, Any]:
        """The run's settings as its model stores them, with a fingerprint of them and of the inputs."""
        settings, data, given = self.settings | settings, self.data, self.data.supervision
        parts = (settings, data.classes, data.rows, given.labels, given.weights, given.noise_rate, *inputs)
        labels = describe_labels(self.source, self.source_folder, self.out.path)
        return settings | {"fingerprint": formats.fingerprint(*parts), "purified": labels}

    def shippable(self, head: object, width: int) -> nn.Linear:
        """The head as the plain linear layer that a model folder holds."""
        shape = (len(self.data.classes), width)
        if not isinstance(head, nn.Linear) or type(head).forward is not nn.Linear.forward or head.weight.shape != shape:
            raise DmlpError(
                f"The head of the {self.offer.plugin.owner} cannot be shipped. "
                f"Its author must make the first one an nn.Linear({width}, {shape[0]})."
            )
        weight = head.weight.detach().cpu()
        return linear_layer(weight, weight.new_zeros(len(weight)) if head.bias is None else head.bias.detach().cpu())

    def ship(self, model: Model, trained_on: Callable[[], Tensor], trained: bool) -> formats.Header:
        header = model_header(model)
        self.out.finish(lambda: model_writers(model, header, trained_on()), trained)
        return header
