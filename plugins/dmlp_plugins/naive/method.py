"""DMLP-Naive: equation 12 of Tu et al. (2023)."""

from torch.nn.functional import cross_entropy

from dmlp_cli.plugin import Method, Run


class Naive(Method):
    def __init__(self, options: object, run: Run) -> None:
        super().__init__(options, run)
        self.learner = run.learner()

    def train_epoch(self) -> None:
        run, given = self.run, self.run.supervision
        for rows in run.batches():
            loss = given.mean(cross_entropy(self.learner(run.images(rows)), given.labels[rows], reduction="none"), rows)
            self.learner.update(loss)
            run.record(loss=loss)
