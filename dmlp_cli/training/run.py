"""What the host lends a method: images, labels, networks, batches and a place for metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli import processes
from dmlp_cli.encoders import Network
from dmlp_cli.settings import Optimisation
from dmlp_cli.specs import Encoder
from dmlp_cli.training.augmentation import Augmentation
from dmlp_cli.training.image_store import ImageStore
from dmlp_cli.training.learner import Follower, Learner, Predictor
from dmlp_cli.training.optimisation import build_optimizer, rate_factor
from dmlp_cli.training.small_maps import speed_up_small_maps

HEAD_SPREAD = 0.005


@dataclass(frozen=True)
class Supervision:
    """One entry for each row, on the device."""

    labels: Tensor
    weights: Tensor
    """Below 1 for rows that the purifier left for review."""
    class_prior: Tensor
    """(classes,): each class's estimated true share of the rows."""
    noise_rate: float
    """The estimated share of `labels` that are wrong."""

    @property
    def classes(self) -> int:
        return len(self.class_prior)

    def mean(self, losses: Tensor, rows: Tensor) -> Tensor:
        """The mean of each row's loss times its weight."""
        return (losses * self.weights[rows]).mean()


class Run:
    """Rows are numbered from 0. Every process holds all of them, and trains on its share of each batch."""

    def __init__(
        self,
        encoder: Encoder,
        store: ImageStore,
        rows: Tensor,
        settings: Optimisation,
        supervision: Supervision | None = None,
        flip: bool = True,
    ) -> None:
        self.device, self.width, self.image_size = store.device, encoder.width, encoder.preprocessing.size
        self.epochs, self.epoch, self.time = settings.epochs or 0, 0, 0.0
        """`time` counts epochs too, with the fraction of the current pass over the rows."""
        # Batch norm needs two images in each process.
        per_process = max(2, min(settings.batch_size or 0, len(rows)) // processes.count())
        self.batch_size = per_process * processes.count()
        self.networks: list[Predictor] = []
        self.on_batch: Callable[[float], None] = lambda passes: None
        self._encoder, self._store, self._rows, self._settings = encoder, store, rows.to(self.device), settings
        self._supervision, self._flip = supervision, flip
        self._shuffler, self._passes = torch.Generator(), 0
        self._metrics: dict[str, list[Tensor | float]] = {}

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def supervision(self) -> Supervision:
        if self._supervision is None:
            raise TypeError("a pretrainer has no labels")
        return self._supervision

    @property
    def progress(self) -> float:
        """The share of the run that is done."""
        return self.time / max(1, self.epochs)

    @property
    def total_steps(self) -> int:
        """For a network that makes one pass over all the rows in each epoch."""
        return max(1, self.epochs) * -(-len(self) // self.batch_size)

    def learner(self, head: nn.Module | None = None) -> Learner:
        """A copy of the encoder under `head`, by default a new linear classifier. The first one is shipped."""
        if head is None:
            head = nn.Linear(self.width, self.supervision.classes)
            nn.init.normal_(head.weight, std=HEAD_SPREAD)
            nn.init.zeros_(head.bias)
        network = Network(replace(self._encoder, module=deepcopy(self._encoder.module)), head).on(self.device)
        speed_up_small_maps(network)
        optimizer, schedule = build_optimizer(network, self._settings), self._settings.schedule
        learner = Learner(network, self._encoder.static, optimizer, lambda: rate_factor(schedule, self.progress))
        self.networks.append(learner)
        return learner

    def follower(self, leader: Learner) -> Follower:
        self.networks.append(follower := Follower(leader))
        return follower

    def batches(self, rows: Tensor | None = None, size: int | None = None) -> Iterator[Tensor]:
        """One shuffled pass over `rows` (all, by default). The last batch is filled up from the first."""
        rows = torch.arange(len(self), device=self.device) if rows is None else rows
        size = self._even(size)
        steps = -(-len(rows) // size)
        for step, batch in enumerate(self.draws(rows, steps, size)):
            self.time = self.epoch + step / steps
            yield batch
            self.on_batch(self._passes + (step + 1) / steps)
        self._passes += 1

    def draws(self, rows: Tensor, steps: int, size: int | None = None) -> Tensor:
        """(steps, this process's share of a batch) of `rows`, shuffled and cycled. Empty rows give empty batches."""
        if not len(rows):
            return rows.new_empty(steps, 0)
        size = self._even(size)
        order = torch.randperm(len(rows), generator=self._shuffler)[torch.arange(steps * size) % len(rows)]
        shares = rows[order.to(self.device)].view(steps, processes.count(), size // processes.count())
        return shares[:, processes.rank()]

    def images(self, rows: Tensor, augmentation: Augmentation | None = Augmentation(), views: int = 1) -> Tensor:
        """(views * rows, 3, size, size) from 0 to 1: all the rows' first views, then their second ones."""
        images = self._store[self._rows[rows]]
        images = torch.cat([images] * views) if views > 1 else images
        return replace(augmentation, flip=augmentation.flip and self._flip)(images) if augmentation else images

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
            self._metrics.setdefault(name, []).append(value.detach().float() if isinstance(value, Tensor) else value)

    def begin_epoch(self, epoch: int, seed: int) -> None:
        """Random draws depend only on the seed and the epoch, so a resumed run repeats an unbroken one."""
        self.epoch, self.time, self._passes, self._metrics = epoch, float(epoch), 0, {}
        base = seed * 1_000_003 + epoch * 4099
        self._shuffler.manual_seed(base)
        torch.manual_seed(base + 1 + processes.rank())

    def end_epoch(self) -> dict[str, float]:
        # Each process has kept batch-norm statistics of its own images.
        for predictor in self.networks:
            processes.average(predictor.network.buffers())
        means = {name: _mean(values).to(self.device) for name, values in self._metrics.items()}
        processes.average(means.values())
        return {name: round(float(mean), 6) for name, mean in means.items()}

    def _even(self, size: int | None) -> int:
        return max(1, (size or self.batch_size) // processes.count()) * processes.count()


class Method(ABC):
    """Owns the inside of an epoch. Make every network in `__init__`, so that checkpoints hold them."""

    passes = 1
    """How many times an epoch calls `run.batches`, for the estimate of the time left."""

    def __init__(self, options: Any, run: Run) -> None:
        self.options, self.run = options, run
        self.state: dict[str, Tensor] = {}
        """Tensors that must survive a resume. They must be the same in every process."""

    @abstractmethod
    def train_epoch(self) -> None: ...


def _mean(values: list[Any]) -> Tensor:
    return (torch.stack(values) if isinstance(values[0], Tensor) else torch.tensor(values)).float().mean()
