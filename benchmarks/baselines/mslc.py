"""Meta Soft Label Corrector (Wu et al., AAAI 2021): learnt shares of the given, previous and predicted labels."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from benchmarks.baselines.linear import Classifier, Snapshot, descend, loss_gradient
from benchmarks.baselines.probe import plain_epoch

HIDDEN = 100
META_RATE = 1e-2
PLAIN_SHARE = 2 / 3


class Share(nn.Module):
    """A label's share of the target, from the classifier's loss on that label."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1), nn.Sigmoid())

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.layers(cross_entropy(logits, labels, reduction="none")[:, None])


class Corrector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.of_given, self.of_previous = Share(), Share()

    def forward(self, logits: Tensor, given: Tensor, previous: Tensor) -> Tensor:
        """All three labels are hard, as in the authors' code."""
        a, b = self.of_given(logits, given), self.of_previous(logits, previous)
        labels = torch.stack([given, previous, logits.argmax(1)], 1)
        return torch.zeros_like(logits).scatter_add(1, labels, torch.cat([a, (1 - a) * b, (1 - a) * (1 - b)], 1))


def mslc(classifier: Classifier) -> Iterator[Snapshot]:
    plain_epochs = int(PLAIN_SHARE * classifier.schedule.epochs)
    for _ in range(plain_epochs):
        plain_epoch(classifier)
        yield classifier.snapshot(classifier.given)

    corrector = Corrector().to(classifier.weights.device)
    optimiser = torch.optim.Adam(corrector.parameters(), META_RATE)
    labels = classifier.logits(classifier.features).argmax(1)
    for _ in range(plain_epochs, classifier.schedule.epochs):
        for rows, features in classifier.batches():
            logits, given, previous = classifier.logits(features), classifier.given[rows], labels[rows]
            trial = loss_gradient(features, logits, corrector(logits, given, previous))
            descend(optimiser, classifier.loss_ahead(trial, *classifier.trusted_batch()))
            with torch.no_grad():
                targets = corrector(logits, given, previous)
            classifier.step(loss_gradient(features, logits, targets))
            labels[rows] = targets.argmax(1)
        yield classifier.snapshot(labels)
