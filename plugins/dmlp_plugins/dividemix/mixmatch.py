"""DivideMix's targets and loss."""

from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss


def sharpen(probabilities: Tensor, temperature: float) -> Tensor:
    return (probabilities.log() / temperature).softmax(-1)


def refine_labels(labels: Tensor, clean: Tensor, views: Tensor, temperature: float) -> Tensor:
    """Targets for clean rows, from one-hot labels, clean probabilities and (views, rows, classes) predictions."""
    return sharpen(views.mean(0).lerp(labels, clean[:, None]), temperature)


def guess_labels(views: Tensor, temperature: float) -> Tensor:
    """Targets for noisy rows, from both networks' (views, rows, classes) predictions."""
    return sharpen(views.mean(0), temperature)


def mixmatch_loss(logits: Tensor, targets: Tensor, weights: Tensor, unlabelled_weight: float, prior: Tensor) -> Tensor:
    """The first `len(weights)` rows are labelled, and any others are not."""
    labelled, probabilities = len(weights), logits.softmax(1)
    loss = (cross_entropy(logits[:labelled], targets[:labelled], reduction="none") * weights).mean()
    if labelled < len(logits):
        loss = loss + unlabelled_weight * mse_loss(probabilities[labelled:], targets[labelled:])
    return loss + (prior * (prior.log() - probabilities.mean(0).clamp(min=1e-12).log())).sum()


def default_lambda_u(noise_rate: float, classes: int) -> float:
    """Follows the published settings: 0 at low noise, where it does harm, and 25 from about 45% on ten classes.

    The unlabelled loss is a mean over classes, so more classes need a larger weight.
    """
    return 25 * min(1.0, max(0.0, (noise_rate - 0.2) / 0.25)) * (classes / 10) ** 0.75
