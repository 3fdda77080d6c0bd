"""What the host lends a method: images, labels, networks, batches and a place for metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli import processes
from dmlp_cli.training.augmentation import Augmentation
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.learner import Follower, Learner
from dmlp_cli.training.optimisation import build_optimizer, rate_factor
from dmlp_cli.training.supervision import Supervision

HEAD_SPREAD = 0.005


class Run:
    """Rows are numbered from 0. Every process holds all of them, and trains on its share of each batch."""

    def __init__(self, driver: Driver) -> None:
        self._driver, encoder = driver, driver.encoder
        self.device, self.width, self.image_size = driver.store.device, encoder.width, encoder.preprocessing.size
        self.epochs, self._rows = driver.settings.epochs or 0, driver.rows.to(self.device)
        # Batch norm needs two images in each process.
        per_process = max(2, min(driver.settings.batch_size or 0, len(self)) // processes.count())
        self.batch_size = per_process * processes.count()

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def supervision(self) -> Supervision:
        if self._driver.supervision is None:
            raise TypeError("a pretrainer has no labels")
        return self._driver.supervision

    @property
    def epoch(self) -> int:
        return self._driver.clock.epoch

    @property
    def time(self) -> float:
        """In epochs, with the fraction of the current pass over the rows."""
        return self.epoch + self._driver.clock.share

    @property
    def progress(self) -> float:
        """The share of the run that is done."""
        return self.time / max(1, self.epochs)

    @property
    def total_steps(self) -> int:
        """For a network that makes one pass over all the rows in each epoch."""
        return max(1, self.epochs) * -(-len(self) // self.batch_size)

    def learner(self, head: nn.Module | None = None) -> Learner:
        """A copy of the encoder under `head`, by default a linear classifier. The first one is shipped."""
        if head is None and (head := deepcopy(self._driver.warm_head)) is None:
            head = nn.Linear(self.width, self.supervision.classes)
            nn.init.normal_(head.weight, std=HEAD_SPREAD)
            nn.init.zeros_(head.bias)
        driver, number, usual_steps = self._driver, len(self._driver.networks), -(-len(self) // self.batch_size)
        network = driver.new_network(head)

        def next_rate() -> float:
            factor = rate_factor(driver.settings.schedule, self.progress)
            driver.count_step(number, usual_steps)
            return factor

        is_static = driver.encoder.static and not driver.trunk
        learner = Learner(network, is_static, build_optimizer(network, driver.settings), next_rate)
        driver.networks.append(learner)
        return learner

    def follower(self, leader: Learner) -> Follower:
        self._driver.networks.append(follower := Follower(leader))
        return follower

    def batches(self, rows: Tensor | None = None, size: int | None = None) -> Iterator[Tensor]:
        """One shuffled pass over `rows` (all, by default). The last batch is filled up from the first."""
        rows = torch.arange(len(self), device=self.device) if rows is None else rows
        size, clock = self._even(size), self._driver.clock
        steps, clock.follows_batches = -(-len(rows) // size), True
        for step, batch in enumerate(self.draws(rows, steps, size)):
            clock.share = step / steps
            yield batch
            self._driver.on_progress(clock.passes + (step + 1) / steps)
        clock.passes += 1

    def draws(self, rows: Tensor, steps: int, size: int | None = None) -> Tensor:
        """(steps, this process's share of a batch) of `rows`, shuffled and cycled. Empty rows give empty batches."""
        self._driver.clock.steps_drawn = max(self._driver.clock.steps_drawn, steps)
        if not len(rows):
            return rows.new_empty(steps, 0)
        size = self._even(size)
        order = torch.randperm(len(rows), generator=self._driver.shuffler)[torch.arange(steps * size) % len(rows)]
        shares = rows[order.to(self.device)].view(steps, processes.count(), size // processes.count())
        return shares[:, processes.rank()]

    def images(self, rows: Tensor, augmentation: Augmentation | None = Augmentation(), views: int = 1) -> Tensor:
        """(views * rows, 3, size, size) from 0 to 1: all the rows' first views, then their second ones."""
        images = self._driver.store[self._rows[rows]]
        images = torch.cat([images] * views) if views > 1 else images
        return replace(augmentation, flip=augmentation.flip and self._driver.flip)(images) if augmentation else images

    def shared(self, images: Tensor) -> Tensor:
        """The images after the part of the network that is frozen, if any. Learners take these too, mixed or not."""
        return self._driver.trunk(images) if self._driver.trunk else images

    @property
    def is_warm(self) -> bool:
        """Whether a new learner starts from the purifier's classifier."""
        return self._driver.warm_head is not None

    def for_all_rows(self, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """`compute(batch of rows)` over every row in order, shared among the processes and known to all."""
        size = self.batch_size
        padded = torch.arange(-(-len(self) // size) * size, device=self.device) % len(self)
        mine = padded.view(processes.count(), -1, size // processes.count())[processes.rank()]
        return self.gather(torch.cat([compute(batch) for batch in mine]))[: len(self)]

    def gather(self, tensor: Tensor) -> Tensor:
        """Every process's tensor, joined along the first dimension. Gradients flow back to each."""
        return processes.gather(tensor)

    @property
    def rank(self) -> int:
        """Which part of a gathered tensor is this process's."""
        return processes.rank()

    def record(self, **values: Tensor | float) -> None:
        """The metrics file gets each name's mean over the epoch."""
        for name, value in values.items():
            recorded = self._driver.metrics.setdefault(name, [])
            recorded.append(value.detach().float() if isinstance(value, Tensor) else value)

    def _even(self, size: int | None) -> int:
        return max(1, (size or self.batch_size) // processes.count()) * processes.count()


class Method(ABC):
    """Owns the inside of an epoch. Make every network in `__init__`, so that checkpoints hold them."""

    passes = 1
    """How many times an epoch calls `run.batches`, for the estimate of the time left."""
    cost = 1.0
    """Each pass's work, as a multiple of plain training's. A costly method gets fewer epochs by default."""

    def __init__(self, options: Any, run: Run) -> None:
        self.options, self.run = options, run
        self.state: dict[str, Tensor] = {}
        """Tensors that must survive a resume. They must be the same in every process."""

    @abstractmethod
    def train_epoch(self) -> None: ...
