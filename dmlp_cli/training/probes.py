"""How well features separate classes. These scores are monitors: nothing is chosen by them."""

import math
import warnings

from torch import Tensor
from torch.nn.functional import normalize

NEIGHBOURS = 20
TEMPERATURE = 0.1
PROBE_TESTS_ONE_IN = 5


def neighbour_accuracy(features: Tensor, labels: Tensor) -> float:
    """Each row is labelled by a weighted vote of the others nearest to it, by cosine."""
    points = normalize(features)
    nearest = (points @ points.T).fill_diagonal_(-2).topk(min(NEIGHBOURS, len(points) - 1))
    votes = points.new_zeros(len(points), int(labels.max()) + 1)
    votes.scatter_add_(1, labels[nearest.indices], (nearest.values / TEMPERATURE).exp())
    return float((votes.argmax(1) == labels).double().mean())


def probe_accuracy(features: Tensor, labels: Tensor) -> float:
    """Of a logistic regression, on the fifth of the rows that it was not fitted to. Rows are in random order."""
    from sklearn.linear_model import LogisticRegression

    standard = (features - features.mean(0)) / features.std(0).clamp(min=1e-6)
    held_out = math.ceil(len(labels) / PROBE_TESTS_ONE_IN)
    if len(labels[held_out:].unique()) < 2:
        return float((labels[:held_out] == labels[-1]).double().mean())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        probe = LogisticRegression(C=0.05, max_iter=200).fit(standard[held_out:].numpy(), labels[held_out:].numpy())
    return float(probe.score(standard[:held_out].numpy(), labels[:held_out].numpy()))
