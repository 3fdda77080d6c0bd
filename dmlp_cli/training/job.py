"""What one `dmlp train` run is given, and what it makes."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli import registry
from dmlp_cli.audit.outliers import Typicality
from dmlp_cli.data.images.locating import locate_images
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.matrix import Matrix
from dmlp_cli.data.stored.purified import CLASSIFIER, Purified
from dmlp_cli.data.stored.purified_features import purified_features
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import for_purifier
from dmlp_cli.networks.models import Model, model_header, model_writers
from dmlp_cli.networks.provenance import describe_labels
from dmlp_cli.networks.trained_on import hash_images, hash_rows
from dmlp_cli.purifier.auto.loop import fit_classifier
from dmlp_cli.purifier.problem import Rows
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
    moved_features: Path | None
    images: Path | None

    def features(self) -> Matrix:
        """Of the training rows."""
        return purified_features(self.source, self.source_folder, self.moved_features).keeping(self.data.rows)

    @property
    def width(self) -> int:
        """Of the encoder's own outputs, which come first in the features."""
        return (self.source.encoder and self.source.encoder.width) or self.source.summary["inputs"]["width"]

    def embeddings(self) -> Matrix:
        """The part of the features that a head takes."""
        return self.features().leading(self.width)

    def fitted_head(self, rows: Tensor | slice = slice(None)) -> nn.Linear:
        """A linear classifier on the frozen features of some training rows."""
        given, features = self.data.supervision, self.embeddings()
        features = features.keeping(torch.arange(len(given.labels))[rows])
        return linear_layer(
            *fit_classifier(
                features, given.labels[rows], given.classes, for_purifier(self.device), self.seed, given.weights[rows]
            )
        )

    def typicality(self, embeddings: Rows, rows: Tensor | slice = slice(None)) -> Typicality:
        given = self.data.supervision
        return Typicality.fit(embeddings, given.labels[rows], given.weights[rows].clamp(min=1e-3))

    def purifier_head(self) -> nn.Linear:
        """The purifier's classifier. It is fitted again if it has seen labels or rows that training must not."""
        source, stored = self.source, formats.read_tensors(self.source_folder / CLASSIFIER)
        summary, is_edited = source.summary, bool(source.edits) or len(source.ids) != source.summary["rows"]
        # Where labels overrule the purifier's fit, so must the head.
        is_rejected = summary["assessment"]["verdict"] in ("harmful", "withheld")
        is_needed = is_edited or is_rejected or self.width != stored["weight"].shape[1]
        withheld = (summary.get("rules", {}).get(name) for name in ("one_class", "indistinct_classes"))
        if is_needed or summary.get("reasons", {}).get("outlier") or any(withheld):
            with nullcontext() if is_needed else suppress(DmlpError):  # without the features, the stored one will do
                return self.fitted_head()
        return linear_layer(stored["weight"], stored["bias"])

    def record(self, settings: dict[str, Any], *inputs: object) -> dict[str, Any]:
        """The run's settings as its model stores them, with a fingerprint of them and of the inputs."""
        settings, data, given = self.settings | settings, self.data, self.data.supervision
        telling = {name: value for name, value in settings.items() if (name, value) != ("tune", "all")}  # as in 0.1.0
        parts = (telling, data.classes, data.rows, given.labels, given.weights, given.noise_rate, *inputs)
        labels = describe_labels(self.source, self.source_folder, self.out.path)
        boxes = {"on_boxes": True} if self.source.listing.has_boxes else {}
        return settings | {"fingerprint": formats.fingerprint(*parts), "purified": labels} | boxes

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

    def ship(self, model: Model, trained: bool) -> formats.Header:
        header = model_header(model)
        self.out.finish(lambda: model_writers(model, header, self._trained_on()), trained)
        return header

    def _trained_on(self) -> Tensor:
        hashes = [torch.zeros(0, dtype=torch.long)]
        with suppress(DmlpError):
            hashes.append(hash_rows(self.features()))
        with suppress(DmlpError):
            folder, files = locate_images(self.source.listing, self.source.images, self.images)
            hashes.append(hash_images(folder, [files[row] for row in self.data.rows.tolist()]))
        return torch.cat(hashes)
