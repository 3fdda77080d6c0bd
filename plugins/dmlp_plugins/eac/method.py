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

    features = task.read_features()
    centre = features.mean(0)
    length = (features - centre).norm(dim=1).mean().clamp(min=1e-30)
    probe = LogisticRegression(max_iter=300).fit((features - centre) / length, task.labels, task.weights)
    # With two classes, scikit-learn keeps only the second one's scores.
    present, fitted = torch.tensor(probe.classes_), torch.tensor(probe.classes_[-len(probe.coef_) :])
    weight, bias = torch.zeros(task.classes, len(centre)), torch.full((task.classes,), NEVER).index_fill_(0, present, 0)
    weight[fitted] = torch.tensor(probe.coef_).float() / length
    bias[fitted] = torch.tensor(probe.intercept_).float() - weight[fitted] @ centre
    return linear_layer(weight, bias)
