"""Meta Label Correction (Zheng et al., AAAI 2021): a network turns a row and its given label into a soft label."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from benchmarks.baselines.linear import Classifier, Snapshot, descend, loss_gradient

EMBEDDING = 128
HIDDEN = 64
META_RATE = 3e-3
# Added to the given label's logit. From flat labels, a short run does not learn to copy a hundred classes.
HEAD_START = 2.0


class Corrector(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.scale = width**0.5  # gives unit-length rows the entries of size 1 that the layers expect
        self.embedding = nn.Embedding(classes, EMBEDDING)
        nn.init.xavier_uniform_(self.embedding.weight)
        # The first layer is in two parts, so that the label's part is worked out once for each class.
        self.of_features, self.of_label = nn.Linear(width, HIDDEN), nn.Linear(EMBEDDING, HIDDEN, bias=False)
        self.rest = nn.Sequential(nn.Tanh(), nn.Linear(HIDDEN, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, classes))

    def forward(self, features: Tensor, given: Tensor) -> Tensor:
        of_label = self.of_label(self.embedding.weight).index_select(0, given)
        logits = self.rest(self.of_features(features * self.scale) + of_label)
        return logits.scatter_add(1, given[:, None], logits.new_full((len(given), 1), HEAD_START)).softmax(1)


def mlc(classifier: Classifier) -> Iterator[Snapshot]:
    classes, width = classifier.weights.shape
    corrector = Corrector(width, classes).to(classifier.weights.device)
    optimiser = torch.optim.Adam(corrector.parameters(), META_RATE)
    for _ in range(classifier.schedule.epochs):
        for rows, features in classifier.batches():
            # Half of each trusted batch joins the classifier's batch, and the other half judges the step.
            (joining, judging), (joining_truth, judging_truth) = (
                part.tensor_split(2) for part in classifier.trusted_batch()
            )
            targets = torch.cat([corrector(features, classifier.given[rows]), classifier.one_hot(joining_truth)])
            joined = torch.cat([features, joining])
            gradient = loss_gradient(joined, classifier.logits(joined), targets)
            descend(optimiser, classifier.loss_ahead(gradient, judging, judging_truth))
            classifier.step(gradient)
        with torch.no_grad():
            labels = corrector(classifier.features, classifier.given).argmax(1)
        yield classifier.snapshot(labels)
