"""Split the rows into clean and noisy by their losses."""

import warnings

import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor

from dmlp_cli.plugin import rank_within_class

ROWS_TO_FIT = 1 << 14


def rescaled(losses: Tensor) -> Tensor:
    """From 0 to 1 along the last dimension."""
    excess = losses - losses.amin(-1, keepdim=True)
    return excess / excess.amax(-1, keepdim=True).clamp(min=1e-30)


def clean_probability(losses: Tensor) -> Tensor:
    """Each row's posterior for the lower of two Gaussians fitted to the losses. Equal losses are all clean."""
    scaled = rescaled(losses).cpu().double()[:, None]
    if not scaled.max() > 0:
        return torch.ones_like(losses)
    # Evenly spaced order statistics stand for all the rows, and hold both ends.
    ranks = torch.linspace(0, len(scaled) - 1, min(len(scaled), ROWS_TO_FIT), dtype=torch.float64).round().long()
    mixture = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=5e-4, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        mixture.fit(scaled.sort(0).values[ranks].numpy())
    return torch.from_numpy(mixture.predict_proba(scaled.numpy())[:, mixture.means_.argmin()]).to(losses)


def with_sure_rows(probability: Tensor, losses: Tensor, labels: Tensor, sure_share: float) -> Tensor:
    """Count the easiest `sure_share` of each class as clean, whatever the mixture says.

    Two Gaussians always find two groups. With few wrong labels, the upper one is just the harder classes.
    """
    return torch.where(rank_within_class(-losses, labels) > 1 - sure_share, 1.0, probability)


def is_clean(probability: Tensor, threshold: float) -> Tensor:
    """If no row is clean enough, the cleaner half stands in."""
    clean = probability > threshold
    return clean if clean.any() else probability >= probability.median()
