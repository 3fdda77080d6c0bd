"""SimCLR (Chen et al., 2020)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from dmlp_cli.plugin import Method, Run
from dmlp_plugins.contrastive import projector, strong_augmentation
from dmlp_plugins.simclr import Options


def contrastive_loss(own: Tensor, everyone: Tensor, rank: int, temperature: float) -> Tensor:
    """The mean loss of this process's views, against the views of all the processes.

    Args:
        own: (2n, width), unit length: the first views of n images, then their second ones.
        everyone: every process's `own`, joined in rank order.
    """
    places = rank * len(own) + torch.arange(len(own), device=own.device)
    similarity = (own @ everyone.T / temperature).scatter(1, places[:, None], -torch.inf)
    return cross_entropy(similarity, places.roll(len(own) // 2))


class SimCLR(Method):
    options: Options

    def __init__(self, options: Options, run: Run) -> None:
        super().__init__(options, run)
        self.learner = run.learner(projector(run.width))
        self.augmentation = strong_augmentation(options.least_area, options.jitter, run.image_size)

    def train_epoch(self) -> None:
        run = self.run
        for rows in run.batches():
            points = normalize(self.learner(run.images(rows, self.augmentation, views=2)))
            loss = contrastive_loss(points, run.gather(points), run.rank, self.options.temperature)
            self.learner.update(loss)
            run.record(loss=loss)
