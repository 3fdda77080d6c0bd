"""How long to train by default, and how long that will take."""

import time
from typing import Literal

import torch
from torch import Tensor, nn

from dmlp_cli.settings import Optimisation
from dmlp_cli.specs import Encoder
from dmlp_cli.training.augmentation import Augmentation
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.optimisation import with_defaults
from dmlp_cli.training.supervision import Supervision

# The whole network sees this many images.
IMAGES_TO_SEE, FEWEST_EPOCHS, MOST_EPOCHS = 300_000, 6, 30
# The top alone sees this many pixels, which takes a few minutes on two cores.
PIXELS_TO_SEE, MOST_EPOCHS_FOR_TOP = 500_000_000, 4
# The default method sees at most this many times that, from a sample of the rows.
LONGEST_RUN = 4
# A method that costs more than this many plain passes gets fewer epochs.
MOST_COST = 2.5
IMAGES_TIMED = 16


def plan(asked: Optimisation, encoder: Encoder, rows: int, cost: float) -> Optimisation:
    size = encoder.preprocessing.size
    if asked.tune == "top":
        epochs = min(MOST_EPOCHS_FOR_TOP, PIXELS_TO_SEE / (rows * size**2)) * min(1, MOST_COST / cost)
        epochs = max(epochs, 2) if cost > 1 else epochs  # such methods often spend the first on warming up
    else:
        epochs = min(MOST_EPOCHS, max(FEWEST_EPOCHS, IMAGES_TO_SEE // rows))
    return with_defaults(asked, encoder.module, True, max(1, round(epochs)), rows, size)


def part_to_tune(device: torch.device) -> Literal["top", "all"]:
    return "all" if device.type == "cuda" else "top"


def sample_for_top(given: Supervision, encoder: Encoder, seed: int) -> Tensor:
    """As many rows as fit the longest run, in order. Trusted rows and those of small classes are taken first."""
    lots = torch.rand(len(given.labels), generator=torch.Generator().manual_seed(seed)) - given.trusted.float()
    order = (lots * torch.bincount(given.labels)[given.labels].sqrt()).argsort()
    return order[: LONGEST_RUN * PIXELS_TO_SEE // encoder.preprocessing.size**2].sort().values


def seconds_an_image(driver: Driver) -> float:
    """Of plain training, from a few steps of a network that is then thrown away."""
    network = driver.new_network(nn.Linear(driver.encoder.width, 2)).train()
    count = min(driver.settings.batch_size or 0, IMAGES_TIMED * (1 if driver.store.device.type == "cpu" else 8))
    rows, seconds = driver.rows[torch.arange(count) % len(driver.rows)], []
    for _ in range(3):
        started = time.perf_counter()
        network(Augmentation()(driver.store[rows])).sum().backward()
        next(network.head.parameters()).grad.sum().item()  # type: ignore[union-attr]  # waits for a GPU
        seconds.append(time.perf_counter() - started)
    return min(seconds) / count


def in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
