"""DivideMix's targets and loss."""

from torch import Tensor
from torch.nn.functional import cross_entropy


def sharpen(probabilities: Tensor, temperature: float) -> Tensor:
    return (probabilities.log() / temperature).softmax(-1)


def refine_labels(labels: Tensor, clean: Tensor, views: Tensor, temperature: float) -> Tensor:
    """Targets for clean rows, from one-hot labels, clean probabilities and (views, rows, classes) predictions."""
    return sharpen(views.mean(0).lerp(labels, clean[:, None]), temperature)


def guess_labels(views: Tensor, temperature: float) -> Tensor:
    """Targets for noisy rows, from both networks' (views, rows, classes) predictions."""
    return sharpen(views.mean(0), temperature)


def mixmatch_loss(logits: Tensor, targets: Tensor, labelled: Tensor, weights: Tensor, lambda_u: float) -> Tensor:
    """The mean cross-entropy of the rows in the mask `labelled`, and the others' mean squared error."""
    supervised = _mean_over(cross_entropy(logits, targets, reduction="none") * weights, labelled)
    return supervised + lambda_u * _mean_over((logits.softmax(1) - targets).square().mean(1), ~labelled)


def prior_penalty(logits: Tensor, prior: Tensor, recent: Tensor, own_share: float) -> Tensor:
    """KL(prior, mean prediction), with the batch as `own_share` of the mean. `recent` holds the rest, and is updated.

    By chance a batch lacks some classes, and a penalty on its own mean would push its rows into those.
    """
    mean = logits.softmax(1).mean(0)
    recent.lerp_(mean.detach(), own_share)
    return (prior * (prior.log() - (recent + (mean - mean.detach())).clamp(min=1e-12).log())).sum()


def _mean_over(losses: Tensor, rows: Tensor) -> Tensor:
    return (losses * rows).sum() / rows.sum().clamp(min=1)


def default_lambda_u(noise_rate: float, classes: int) -> float:
    """Follows the published settings: 0 at low noise, where it does harm, and 25 from about 45% on ten classes.

    The unlabelled loss is a mean over classes, so more classes need a larger weight.
    """
    return 25 * min(1.0, max(0.0, (noise_rate - 0.2) / 0.25)) * (classes / 10) ** 0.75
