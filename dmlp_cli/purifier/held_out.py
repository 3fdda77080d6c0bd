"""Judge rows that took no part in the fit, such as held-out ones, against the cleaned training rows."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.problem import UNLABELLED, Posterior, Problem, Rows, summarise
from dmlp_cli.tensors import CPU, chunks

MOST_VOTERS, MOST_CELLS = 20_000, 1 << 18
RATES = torch.cat([torch.logspace(-3, -1, 9), torch.linspace(0.13, 0.7, 20)])


def judge_others(
    problem: Problem, posterior: Posterior, features: Rows, given: Tensor, seed: int
) -> tuple[Tensor, ...]:
    """As `summarise`, from the classifier and the neighbours' votes, at the held-out labels' own noise rate."""
    generator, tuning, labels = torch.Generator().manual_seed(seed), Tuning(), posterior.top_classes[:, 0]
    voters = torch.randperm(len(labels), generator=generator)[:MOST_VOTERS].sort().values
    dtype = posterior.weight.dtype  # float64 for float64 features
    points = problem.features[voters].to(dtype)
    centre = points.mean(0)
    points = normalize(points - centre)

    def logits(rows: slice | Tensor) -> Tensor:
        own = features[rows].to(dtype)
        near = (normalize(own - centre) @ points.T).topk(min(tuning.neighbours, len(points)))
        votes = own.new_full((len(own), problem.classes), tuning.vote_floor)
        votes.scatter_add_(1, labels[voters[near.indices]], (tuning.vote_sharpness * near.values).softmax(1))
        return (
            tuning.held_out_classifier * (own @ posterior.weight.T + posterior.bias)
            + tuning.held_out_votes * votes.log()
        ).float()

    destinations = _destinations(problem.given, labels, problem.classes)

    def likelihood(of_rows: Tensor, rate: Tensor) -> Tensor:
        right = (of_rows[:, None] == torch.arange(problem.classes)).float()
        return torch.where(of_rows[:, None] == UNLABELLED, 1, torch.lerp(right, destinations[of_rows], rate))

    labelled = (given != UNLABELLED).nonzero()[:, 0]
    drawn = labelled[torch.randperm(len(labelled), generator=generator)[: max(256, MOST_CELLS // problem.classes)]]
    priors = logits(drawn).softmax(1)
    if_right, if_wrong = ((priors * likelihood(given[drawn], torch.tensor(rate))).sum(1) for rate in (0.0, 1.0))
    rate = RATES[torch.lerp(if_right[:, None], if_wrong[:, None], RATES).log().sum(0).argmax()]
    parts = [
        summarise((logits(part) + likelihood(given[part], rate).log()).softmax(1), given[part])
        for part in chunks(len(given), max(len(points), problem.classes), CPU)
    ]
    return tuple(torch.cat(column) for column in zip(*parts, strict=True))


def _destinations(given: Tensor, labels: Tensor, classes: int) -> Tensor:
    """(given, true): where a class's wrong labels went among the training rows, smoothed."""
    wrong = (given != labels) & (given != UNLABELLED)
    counts = torch.full((classes, classes), 10 / classes)
    counts.index_put_((given[wrong], labels[wrong]), torch.tensor(1.0), accumulate=True)
    return normalize(counts.fill_diagonal_(0), p=1, dim=0)
