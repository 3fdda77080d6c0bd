"""Generalised cross-entropy (Zhang and Sabuncu, 2018)."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from dmlp_cli.plugin import Method, Run
from dmlp_example import Options


def generalised_cross_entropy(logits: Tensor, labels: Tensor, q: float) -> Tensor:
    """(1 - p^q) / q for each row, where p is the probability of its label."""
    # Through log p, because the gradient of p^q is infinite once p underflows.
    return -(-q * cross_entropy(logits, labels, reduction="none")).expm1() / q


class GCE(Method):
    def __init__(self, options: Options, run: Run) -> None:
        super().__init__(options, run)
        self.learner = run.learner()

    def train_epoch(self) -> None:
        run, given = self.run, self.run.supervision
        for rows in run.batches():
            logits = self.learner(run.images(rows))
            loss = given.mean(generalised_cross_entropy(logits, given.labels[rows], self.options.q), rows)
            self.learner.update(loss)
            run.record(loss=loss)
