"""The settings of each budget.

The paper does not give its settings for pretraining or for DMLP-Naive. Here SimCLR has SupContrast's, as C2D does,
MoCo v2 has its own, and DMLP-Naive has DivideMix's optimizer.
"""

from dataclasses import dataclass, replace
from typing import Any

from benchmarks.reproduce.datasets import CLOTHING
from benchmarks.reproduce.labels import Noise
from dmlp_cli import Optimisation, PaperSettings

BUDGETS = ("paper", "short", "tiny")
CLOTHING_PURIFIER = PaperSettings(ipc_batch=10_000, ipc_rate=0.02, eac_rate=0.03)


@dataclass(frozen=True)
class Recipe:
    budget: str
    pretrainer: str
    encoder: str
    image_size: int
    pretraining: Optimisation
    purifier: PaperSettings
    naive: Optimisation
    dividemix: Optimisation

    def with_epochs(self, pretrain: int | None, train: int | None) -> Recipe:
        def lasting(settings: Optimisation, epochs: int | None) -> Optimisation:
            return settings if epochs is None else replace(settings, epochs=epochs)

        return replace(
            self,
            pretraining=lasting(self.pretraining, pretrain),
            naive=lasting(self.naive, train),
            dividemix=lasting(self.dividemix, train),
        )


def choose(dataset: str, budget: str) -> Recipe:
    is_clothing = dataset == CLOTHING
    pretrainer, purifier = ("moco", CLOTHING_PURIFIER) if is_clothing else ("simclr", PaperSettings())
    if budget == "tiny":
        # A few images give the purifier's classifier one step an epoch, too few for the published rate.
        brief, purifier = Optimisation(epochs=2, batch_size=16), replace(purifier, eac_rate=0.1)
        return Recipe(budget, pretrainer, "test_resnet", 16, brief, purifier, brief, brief)
    if budget == "short":
        pretraining, naive, dividemix = (Optimisation(epochs=epochs) for epochs in (400, 10, 10))
        size = 64 if is_clothing else 32
        return Recipe(budget, pretrainer, "resnet18", size, pretraining, purifier, naive, dividemix)
    if is_clothing:
        # DivideMix's 80 epochs of 1,000 batches come to under three passes. An epoch here is a whole pass,
        # and four of them let the rate drop halfway.
        training = Optimisation(4, 64, "sgd", 0.002, 1e-3, "step")
        pretraining = Optimisation(200, 256, "sgd", 0.03, 1e-4)
        return Recipe(budget, pretrainer, "resnet50", 224, pretraining, purifier, training, training)
    pretraining = Optimisation(1000, 1024, "sgd", 0.5, 1e-4)
    training = Optimisation(300, 128, "sgd", 0.02, 5e-4, "step")
    return Recipe(budget, pretrainer, "resnet18", 32, pretraining, purifier, training, training)


def dividemix_options(dataset: str, budget: str, noise: Noise) -> dict[str, Any]:
    """DivideMix's own options at the paper budget, from the nearest published noise level. Otherwise dmlp's."""
    if budget != "paper":
        return {"confidence_penalty": noise.kind != "sym"}
    if dataset == CLOTHING:
        return {
            "sure_share": 0.0,
            "warm_up_share": 1 / 80,
            "lambda_u": 0.0,
            "mix_alpha": 0.5,
            "confidence_penalty": True,
        }
    weights = (
        {20: 0.0, 50: 25.0, 80: 25.0, 90: 50.0} if dataset == "cifar10" else {20: 25.0, 50: 150.0, 80: 150.0, 90: 150.0}
    )
    level = min(weights, key=lambda level: abs(level - noise.percent)) if noise.kind == "sym" else 20
    return {
        "sure_share": 0.0,
        "warm_up_share": (10 if dataset == "cifar10" else 30) / 300,
        "lambda_u": weights[level],
        "clean_threshold": 0.6 if level == 90 else 0.5,
        "confidence_penalty": noise.kind == "asym",
    }
