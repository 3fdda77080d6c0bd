"""The host's side of a run: what it trains on, where it has got to, and the start and end of each epoch."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli import processes
from dmlp_cli.networks.network import Network
from dmlp_cli.settings import Optimisation
from dmlp_cli.specs import Encoder
from dmlp_cli.training.image_store import ImageStore
from dmlp_cli.training.learner import Predictor
from dmlp_cli.training.optimisation import has_batch_norm
from dmlp_cli.training.supervision import Supervision
from dmlp_cli.training.top import TopOnly, Trunk


@dataclass
class Clock:
    """The place in the current epoch. `Run.batches` sets it; a method that never calls that is timed by its steps."""

    epoch: int = 0
    share: float = 0.0
    """Of the current pass over the rows."""
    passes: int = 0
    follows_batches: bool = False
    steps_drawn: int = 0
    steps_taken: Counter[int] = field(default_factory=Counter)
    """By each learner."""


@dataclass
class Driver:
    encoder: Encoder
    store: ImageStore
    rows: Tensor
    """The store's rows that take part."""
    settings: Optimisation
    supervision: Supervision | None = None
    flip: bool = True
    head: nn.Linear | None = None
    """The linear classifier on the frozen features."""
    networks: list[Predictor] = field(default_factory=list)
    clock: Clock = field(default_factory=Clock)
    shuffler: torch.Generator = field(default_factory=torch.Generator)
    metrics: dict[str, list[Tensor | float]] = field(default_factory=dict)
    on_progress: Callable[[float], None] = lambda passes: None

    @property
    def warm_head(self) -> nn.Linear | None:
        """What new classifiers start from. Once batch norm learns, the features are no longer those that it knows."""
        return self.head if self.settings.tune == "top" or not has_batch_norm(self.encoder.module) else None

    @cached_property
    def trunk(self) -> Trunk | None:
        return (
            Trunk(self.encoder, self.store.device) if self.settings.tune == "top" and self.encoder.shortcuts else None
        )

    def new_network(self, head: nn.Module) -> Network:
        encoder = self.encoder.with_module(deepcopy(self.encoder.module))
        network = TopOnly(encoder, head, self.trunk) if self.settings.tune == "top" else Network(encoder, head)
        return network.on(self.store.device)

    def begin_epoch(self, epoch: int, seed: int) -> None:
        """Random draws depend only on the seed and the epoch, so a resumed run repeats an unbroken one."""
        self.clock, self.metrics = Clock(epoch), {}
        base = seed * 1_000_003 + epoch * 4099
        self.shuffler.manual_seed(base)
        torch.manual_seed(base + 1 + processes.rank())

    def count_step(self, learner: int, usual_steps: int) -> None:
        """An epoch is as long as the method's longest draw or, if it draws step by step, as a pass over the rows."""
        clock = self.clock
        if not clock.follows_batches:
            taken = clock.steps_taken[learner] = clock.steps_taken[learner] + 1
            clock.share = min(1.0, taken / (clock.steps_drawn if clock.steps_drawn > 1 else usual_steps))
            self.on_progress(clock.share)

    def end_epoch(self) -> dict[str, float]:
        # Each process has kept batch-norm statistics of its own images.
        for predictor in self.networks:
            processes.average(predictor.network.buffers())
        means = {name: _mean(values).to(self.store.device) for name, values in self.metrics.items()}
        processes.average(means.values())
        return {name: round(float(mean), 6) for name, mean in means.items()}


def _mean(values: list[Any]) -> Tensor:
    return (torch.stack(values) if isinstance(values[0], Tensor) else torch.tensor(values)).float().mean()
