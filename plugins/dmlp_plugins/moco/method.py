"""MoCo v2 (Chen et al., 2020).

The published code shuffles keys among GPUs so that batch statistics cannot give the pairing away.
Here the key encoder takes its statistics from a separate random draw of images. A key then says
nothing about its batch, on any number of devices.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.plugin import Method, Run
from dmlp_plugins.contrastive import PROJECTION_WIDTH, projector, strong_augmentation
from dmlp_plugins.moco import Options

PUBLISHED_MOMENTUM = 0.999
SMALLEST_HALVED = 256
# In a short run, the key encoder lags by at most this share of the steps.
LONGEST_LAG = 0.02
# Keys older than this share of the lag can be told apart by their age alone. The published settings have it too.
QUEUE_SHARE_OF_LAG, SHORTEST_QUEUE = 0.256, 256


def queue_loss(queries: Tensor, keys: Tensor, queue: Tensor, temperature: float) -> Tensor:
    """Cross-entropy of each query's own key against the queue's. All rows are unit length."""
    logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ queue.T], 1) / temperature
    return -logits.log_softmax(1)[:, 0].mean()


class MoCo(Method):
    options: Options

    def __init__(self, options: Options, run: Run) -> None:
        super().__init__(options, run)
        self.learner = run.learner(projector(run.width))
        self.key_encoder = run.follower(self.learner)
        self.augmentation = strong_augmentation(options.least_area, options.jitter, run.image_size)
        self.calibration_size = run.batch_size // 2 if run.batch_size >= SMALLEST_HALVED else run.batch_size
        usual = max(0.0, min(PUBLISHED_MOMENTUM, 1 - 1 / (LONGEST_LAG * run.total_steps)))
        self.momentum = usual if options.momentum is None else options.momentum
        # A queue as long as the data set would hold each image's own key among its negatives.
        fresh = max(SHORTEST_QUEUE, round(QUEUE_SHARE_OF_LAG * run.batch_size / max(1e-9, 1 - self.momentum)))
        length = max(1, min(options.queue, fresh, len(run) // 2))
        self.state["queue"] = normalize(torch.randn(length, PROJECTION_WIDTH)).to(run.device)

    def train_epoch(self) -> None:
        run = self.run
        everyone = torch.arange(len(run), device=run.device)
        others = run.draws(everyone, -(-len(run) // run.batch_size), self.calibration_size)
        for rows, other_rows in zip(run.batches(), others, strict=True):
            self.key_encoder.calibrate(run.images(other_rows, self.augmentation))
            first, second = run.images(rows, self.augmentation, views=2).chunk(2)
            queries, queue = normalize(self.learner(first)), self.state["queue"]
            keys = normalize(self.key_encoder.predict(second))
            loss = queue_loss(queries, keys, queue, self.options.temperature)
            self.learner.update(loss)
            self.key_encoder.follow(self.momentum)
            self.state["queue"] = torch.cat([run.gather(keys), queue])[: len(queue)]
            run.record(loss=loss)
