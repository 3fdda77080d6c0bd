"""Optimizers, their defaults, and the learning-rate schedule."""

import math
from dataclasses import replace

import torch
from torch import nn

from dmlp_cli.networks.network import Network
from dmlp_cli.settings import Optimisation

# By (optimizer, has batch norm, is pretrained). Pretrained transformers are wrecked by rates that suit the others.
PEAK_RATES = {
    ("adamw", True, True): 2e-3,
    ("adamw", True, False): 2e-3,
    ("adamw", False, True): 2e-5,
    ("adamw", False, False): 5e-4,
    ("sgd", True, True): 0.02,
    ("sgd", True, False): 0.06,
    ("sgd", False, True): 2e-4,
    ("sgd", False, False): 0.01,
}
WEIGHT_DECAYS = {"adamw": 0.05, "sgd": 5e-4}
# The top of a pretrained network alone, with or without batch norm.
BATCH_FOR_TOP, RATE_FOR_TOP = 64, {False: 2.5, True: 0.25}
LEAST_HEAD_RATE = 1e-3
WARM_UP_SHARE = 0.05
FEWEST_IN_A_BATCH, FEWEST_STEPS = 16, 16


def has_batch_norm(backbone: nn.Module) -> bool:
    return any(isinstance(module, nn.modules.batchnorm._BatchNorm) for module in backbone.modules())


def with_defaults(
    asked: Optimisation, backbone: nn.Module, pretrained: bool, epochs: int, rows: int, size: int, batch_factor: int = 1
) -> Optimisation:
    # A small data set needs small batches to get enough steps.
    batch_size = max(FEWEST_IN_A_BATCH, min(batch_factor * (128 if size <= 128 else 64), rows // FEWEST_STEPS))
    peak = PEAK_RATES[asked.optimizer, has_batch_norm(backbone), pretrained]
    if asked.tune == "top" and pretrained:
        batch_size, peak = min(batch_size, BATCH_FOR_TOP), peak * RATE_FOR_TOP[has_batch_norm(backbone)]
    return replace(
        asked,
        epochs=epochs if asked.epochs is None else asked.epochs,
        batch_size=asked.batch_size or batch_size,
        learning_rate=asked.learning_rate or peak,
        weight_decay=WEIGHT_DECAYS[asked.optimizer] if asked.weight_decay is None else asked.weight_decay,
    )


def build_optimizer(network: Network, settings: Optimisation) -> torch.optim.Optimizer:
    """A new head may learn faster than its backbone. AdamW leaves biases and norms undecayed."""
    rate, groups = settings.learning_rate or 0.0, []
    for part, peak in ((network.backbone, rate), (network.head, max(rate, LEAST_HEAD_RATE))):
        for is_matrix in (True, False):
            decay = settings.weight_decay if is_matrix or settings.optimizer == "sgd" else 0.0
            if parameters := [p for p in part.parameters() if p.requires_grad and (p.ndim > 1) == is_matrix]:
                groups.append({"params": parameters, "peak": peak, "weight_decay": decay})
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, rate, momentum=0.9, fused=True)
    return torch.optim.AdamW(groups, rate, fused=True)


def rate_factor(schedule: str, progress: float) -> float:
    """The share of the peak rate to use when `progress` of the run is done."""
    if schedule == "step":
        return 1.0 if progress < 0.5 else 0.1
    return min(1.0, 0.05 + progress / WARM_UP_SHARE) * (1 + math.cos(math.pi * progress)) / 2
