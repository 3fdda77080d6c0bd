"""Rotation prediction (Gidaris et al., 2018)."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from dmlp_cli.plugin import Method, Run

TURNS = 4


class Rotation(Method):
    def __init__(self, options: object, run: Run) -> None:
        super().__init__(options, run)
        self.learner = run.learner(nn.Linear(run.width, TURNS))

    def train_epoch(self) -> None:
        run = self.run
        for rows in run.batches():
            images = run.images(rows)
            turned = torch.cat([images.rot90(turns, (2, 3)) for turns in range(TURNS)])
            answers = torch.arange(TURNS, device=run.device).repeat_interleave(len(rows))
            loss = cross_entropy(self.learner(turned), answers)
            self.learner.update(loss)
            run.record(loss=loss)
