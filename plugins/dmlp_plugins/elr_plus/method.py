"""ELR+: early-learning regularisation with two networks (Liu et al., 2020)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from dmlp_cli.plugin import Method, Run, mix_up
from dmlp_plugins.elr_plus import Options
from dmlp_plugins.mixing import concentration_for

AVERAGE_MOMENTUM = 0.997
# The published averaging ramps up over about half of the run.
AVERAGE_RAMP_SHARE = 0.5
# In a short run, the average reaches back over at most this share of the steps.
LONGEST_AVERAGE = 0.05


def ramp(progress: float, length: float) -> float:
    return math.exp(-5 * (1 - min(progress / length, 1)) ** 2) if length else 1.0


def update_targets(targets: Tensor, rows: Tensor, probabilities: Tensor, momentum: float) -> None:
    targets[rows] = momentum * targets[rows] + (1 - momentum) * probabilities


def early_learning_term(logits: Tensor, targets: Tensor) -> Tensor:
    """log(1 - <p, t>) for each row. It is negative, and falls as the prediction nears its target."""
    return (1 - (logits.softmax(1).clamp(1e-4, 1 - 1e-4) * targets).sum(1)).clamp(min=1e-5).log()


class ELRPlus(Method):
    """Both networks take the same batches, so that they share the decoding and any frozen layers."""

    options: Options
    cost = 2.2

    def __init__(self, options: Options, run: Run) -> None:
        super().__init__(options, run)
        self.learners = (run.learner(), run.learner())
        self.averages = [run.follower(learner) for learner in self.learners]
        self.momentum = max(0.0, min(AVERAGE_MOMENTUM, 1 - 1 / (LONGEST_AVERAGE * run.total_steps)))
        self.state["targets"] = torch.zeros(2, len(run), run.supervision.classes, device=run.device)

    def train_epoch(self) -> None:
        run, given, options = self.run, self.run.supervision, self.options
        concentration = concentration_for(run, options.mix_alpha)
        for rows in run.batches():
            images = run.shared(run.images(rows))
            # A row's weight rides on its label, so that it follows the label through the mixing.
            labels = one_hot(given.labels[rows], given.classes) * given.weights[rows, None]
            for own, (learner, targets) in enumerate(zip(self.learners, self.state["targets"], strict=True)):
                from_peer = self.averages[1 - own].predict(images).softmax(1)
                update_targets(targets, run.gather(rows), run.gather(from_peer), options.target_momentum)
                mixed, mixed_labels, mixed_targets = mix_up(concentration, images, labels, targets[rows])
                logits = learner(mixed)
                early = early_learning_term(logits, mixed_targets).mean()
                strength = ramp(run.progress, options.ramp_share) * options.strength
                learner.update(loss := cross_entropy(logits, mixed_labels) + strength * early)
                self.averages[own].follow(self.momentum * ramp(run.progress, AVERAGE_RAMP_SHARE))
                run.record(loss=loss, early_learning_term=early)
        run.record(target_agreement=(self.state["targets"].argmax(2) == given.labels).float().mean())
