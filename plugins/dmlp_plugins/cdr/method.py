"""CDR: robust early learning (Xia et al., 2021)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dmlp_cli.plugin import Method, Run
from dmlp_plugins.cdr import Options

# Ranking millions of scores would take longer than the step, so a large network's threshold comes from a sample.
EXACT_UP_TO = 1 << 16
# A prime shares no factor with a layer's width, so the sample meets every channel.
STRIDES = (1, 7, 31, 127, 509, 2039, 8191, 32749)


@torch.no_grad()
def keep_critical(weights: Sequence[Tensor], gradients: Sequence[Tensor], masked_share: float) -> Tensor:
    """Zero the gradients with the lowest |gradient * weight| in the whole network, and shrink the rest.

    Returns the share left without a gradient, which idle units can raise above `masked_share`.
    """
    if not masked_share:  # a sample's lowest score is not the lowest of all
        return weights[0].new_zeros(())
    scores = torch._foreach_mul(list(weights), list(gradients))
    torch._foreach_abs_(scores)
    total = sum(score.numel() for score in scores)
    stride = next((stride for stride in STRIDES if total <= stride * EXACT_UP_TO), STRIDES[-1])
    sample = torch.cat([score.as_strided([-(-score.numel() // stride)], [stride]) for score in scores])
    threshold = sample.sort(descending=True).values[max(1, int((1 - masked_share) * len(sample))) - 1]
    torch._foreach_mul_(list(gradients), [score.ge_(threshold) for score in scores])
    torch._foreach_mul_(list(gradients), 1 - masked_share)
    return ((sample < threshold) | (sample == 0)).float().mean()


class CDR(Method):
    def __init__(self, options: Options, run: Run) -> None:
        super().__init__(options, run)
        self.learner = run.learner()
        self.masked_share = run.supervision.noise_rate if options.masked_share is None else options.masked_share

    def train_epoch(self) -> None:
        run, given, learner = self.run, self.run.supervision, self.learner
        for rows in run.batches():
            loss = given.mean(cross_entropy(learner(run.images(rows)), given.labels[rows], reduction="none"), rows)
            learner.backward(loss)
            pairs = [
                (weight, weight.grad)
                for weight in learner.parameters
                if weight.ndim in (2, 4) and weight.grad is not None
            ]
            weights, gradients = zip(*pairs, strict=True)
            masked = keep_critical(weights, gradients, self.masked_share)
            learner.step()
            run.record(loss=loss, masked_share=masked)
