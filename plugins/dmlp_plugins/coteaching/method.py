"""Co-teaching (Han et al., 2018)."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from dmlp_cli.plugin import Method, Run
from dmlp_plugins.coteaching import Options


def exchange(first: Tensor, second: Tensor, forget_rate: float) -> tuple[Tensor, Tensor]:
    """From two networks' losses on one batch, the rows that each trains on: those the other finds easiest."""
    kept = max(1, int((1 - forget_rate) * len(first) + 1e-9))  # 1 - 0.9 falls just short of 0.1
    return second.topk(kept, largest=False).indices, first.topk(kept, largest=False).indices


class CoTeaching(Method):
    options: Options
    cost = 1.6

    def __init__(self, options: Options, run: Run) -> None:
        super().__init__(options, run)
        self.learners = (run.learner(), run.learner())
        self.final_rate = run.supervision.noise_rate if options.forget_rate is None else options.forget_rate

    def train_epoch(self) -> None:
        run, given = self.run, self.run.supervision
        for rows in run.batches():
            ramp = self.options.ramp_share
            forget_rate = self.final_rate * (min(1.0, run.progress / ramp) if ramp else 1.0)
            images, labels = run.images(rows), given.labels[rows]
            first, second = (cross_entropy(learner(images), labels, reduction="none") for learner in self.learners)
            picks = exchange(first.detach(), second.detach(), forget_rate)
            for learner, losses, picked in zip(self.learners, (first, second), picks, strict=True):
                loss = given.mean(losses[picked], rows[picked])
                learner.update(loss)
                run.record(loss=loss, forget_rate=forget_rate, kept_share=len(picked) / len(rows))
