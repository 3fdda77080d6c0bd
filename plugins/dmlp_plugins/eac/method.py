"""DMLP-EAC."""

import torch
from torch import nn

from dmlp_cli.plugin import FeatureTask, linear_layer

NEVER = -1e4


def fit(options: object, task: FeatureTask) -> nn.Linear:
    return _probe(task) if task.purifier_head is None else task.purifier_head


def _probe(task: FeatureTask) -> nn.Linear:
    """The same kind of classifier, fitted to labels that the purifier did not make."""
    from sklearn.linear_model import LogisticRegression

    features, present = task.read_features(), task.labels.unique()
    weight = torch.zeros(task.classes, features.shape[1])
    bias = torch.full((task.classes,), NEVER).index_fill_(0, present, 0)
    if len(present) == 1:
        return linear_layer(weight, bias)
    centre = features.mean(0)
    length = (features - centre).norm(dim=1).mean().clamp(min=1e-30)
    probe = LogisticRegression(max_iter=300).fit((features - centre) / length, task.labels, task.weights)
    # With two classes, scikit-learn keeps only the second one's scores.
    fitted = present[-len(probe.coef_) :]
    weight[fitted] = torch.tensor(probe.coef_).float() / length
    bias[fitted] = torch.tensor(probe.intercept_).float() - weight[fitted] @ centre
    return linear_layer(weight, bias)
