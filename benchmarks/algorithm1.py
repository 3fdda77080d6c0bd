"""Algorithm 1 of Tu et al. (2023), transcribed with autograd. The reference for the fast version."""

import torch
from torch.nn.functional import cross_entropy, normalize, one_hot

from dmlp_cli.purifier.paper import CENTRING_ROWS


def entropy(logits):
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()


def algorithm1(problem, settings, seed, dtype):
    """Soft labels, (rows, classes). Trusted rows take no part and are flat."""
    centre = problem.features[:: max(1, len(problem.given) // CENTRING_ROWS)].to(dtype).median(0).values
    features = normalize(problem.features[:].to(dtype) - centre)
    clean_features = normalize(problem.trusted.features.to(dtype) - centre)
    clean_labels = one_hot(problem.trusted.labels, problem.classes).to(dtype)
    given = (problem.given[:, None] == torch.arange(problem.classes)).to(dtype)
    ridge = settings.ridge * torch.eye(features.shape[1], dtype=dtype)

    rows = problem.untrusted.nonzero()[:, 0]
    batches = rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(seed))].split(settings.ipc_batch)
    labels = [given[batch].requires_grad_() for batch in batches]
    label_optimisers = [torch.optim.Adam([y], settings.ipc_rate) for y in labels]
    classifier = torch.nn.Linear(features.shape[1], problem.classes, dtype=dtype)
    torch.nn.init.zeros_(classifier.weight)
    torch.nn.init.zeros_(classifier.bias)
    classifier_optimiser = torch.optim.Adam(classifier.parameters(), settings.eac_rate)

    for epoch in range(1, settings.epochs + 1):
        for batch, y, label_optimiser in zip(batches, labels, label_optimisers, strict=True):
            f = features[batch]
            w = torch.linalg.solve(f.T @ f + ridge, f.T @ (settings.alpha * y).softmax(1))  # (6)
            predictions = clean_features @ w  # (7)
            loss = (predictions - clean_labels).square().sum(1).mean() + settings.entropy * entropy(predictions)  # (8)
            descend(label_optimiser, loss)  # (9)

            for part, targets in zip(f.split(settings.eac_batch), y.argmax(1).split(settings.eac_batch), strict=True):
                logits = classifier(part)
                descend(
                    classifier_optimiser, cross_entropy(logits, targets) + settings.entropy * entropy(logits)
                )  # (10)

        if epoch % settings.period == 0:
            with torch.no_grad():
                for batch, y in zip(batches, labels, strict=True):
                    y.lerp_(classifier(features[batch]).softmax(1), settings.substitution_rate)  # (11)

    result = torch.ones_like(given)
    for batch, y in zip(batches, labels, strict=True):
        result[batch] = y.detach().clamp(min=1e-9)
    return normalize(result, p=1)


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
