"""Check held-out rows against the cleaned training rows. They teach nothing, and only a person changes their labels."""

from collections import Counter
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.decisions import ACTIONS, flag_threshold
from dmlp_cli.purifier.job import Job
from dmlp_cli.purifier.problem import UNLABELLED, Posterior, Problem, Rows, summarise
from dmlp_cli.tensors import chunks

MOST_VOTERS, MOST_CELLS = 20_000, 1 << 18
RATES = torch.cat([torch.logspace(-3, -1, 9), torch.linspace(0.13, 0.7, 20)])


@torch.inference_mode()
def with_held_out(purified: Purified, job: Job, posterior: Posterior, seed: int) -> tuple[Purified, Tensor]:
    """The result with the held-out rows filled in, and each row's likeliest classes."""
    data, rows, known = job.data, job.data.held_out, len(job.classes)
    likeliest = data.spread(posterior.top_classes, UNLABELLED)
    if not len(rows):
        return purified, likeliest
    numbers = rows.tolist()
    spelled = [data.listing.labels[row] for row in numbers]
    verdicts = [job.held_out_verdicts.get(row, "") for row in numbers]
    classes = Classes.extending(job.classes.names, spelled, verdicts)
    given, truth = classes.codes(spelled), classes.codes(verdicts)
    # No training row speaks for or against a class that only held-out rows have.
    checkable = given.masked_fill(given >= known, UNLABELLED)
    top, _, quality = _judge(job.problem, posterior, data.matrix.keeping(rows), checkable, seed)

    is_checked, is_trusted = checkable != UNLABELLED, truth != UNLABELLED
    quality = torch.where(is_trusted, (given == truth).float(), quality)
    has_quality = is_checked | (is_trusted & (given != UNLABELLED))
    is_issue = (1 - quality > flag_threshold(1 - quality[is_checked])) & has_quality
    is_issue &= is_trusted | (top[:, 0] != given)
    quality[~has_quality] = torch.nan
    is_suspect = is_issue & ~is_trusted

    def filled(column: list[str], values: list[str]) -> list[str]:
        by_row = dict(zip(numbers, values, strict=True))
        return [by_row.get(row, old) for row, old in enumerate(column)]

    states = zip(is_trusted.tolist(), is_suspect.tolist(), strict=True)
    actions = filled(purified.actions, ["trusted" if sure else "review" if doubt else "keep" for sure, doubt in states])
    counts = Counter(actions)
    overview = {"rows": len(rows), "suspect": int(is_suspect.sum()), "unknown_classes": classes.names[known:]}
    return replace(
        purified,
        labels=filled(purified.labels, classes.spell(torch.where(is_trusted, truth, given))),
        given_labels=filled(purified.given_labels, classes.spell(given)),
        predicted_labels=filled(purified.predicted_labels, classes.spell(torch.where(is_trusted, truth, top[:, 0]))),
        confidence=purified.confidence.index_copy(0, rows, quality.masked_fill(is_trusted, 1)),
        label_quality=purified.label_quality.index_copy(0, rows, quality),
        is_label_issue=purified.is_label_issue.index_copy(0, rows, is_issue),
        actions=actions,
        summary=purified.summary | {"actions": {name: counts[name] for name in ACTIONS}, "held_out": overview},
    ), likeliest.index_copy(0, rows, top)


def _judge(problem: Problem, posterior: Posterior, features: Rows, given: Tensor, seed: int) -> tuple[Tensor, ...]:
    """As `summarise`, from the classifier and the neighbours' votes, at the held-out labels' own noise rate."""
    generator, tuning, labels = torch.Generator().manual_seed(seed), Tuning(), posterior.top_classes[:, 0]
    voters = torch.randperm(len(labels), generator=generator)[:MOST_VOTERS].sort().values
    points = problem.features[voters].float()
    centre = points.mean(0)
    points = normalize(points - centre)

    def logits(rows: slice | Tensor) -> Tensor:
        own = features[rows].float()
        near = (normalize(own - centre) @ points.T).topk(min(tuning.neighbours, len(points)))
        votes = own.new_full((len(own), problem.classes), tuning.vote_floor)
        votes.scatter_add_(1, labels[voters[near.indices]], (tuning.vote_sharpness * near.values).softmax(1))
        return (
            tuning.held_out_classifier * (own @ posterior.weight.T + posterior.bias)
            + tuning.held_out_votes * votes.log()
        )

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
        for part in chunks(len(given), max(len(points), problem.classes), torch.device("cpu"))
    ]
    return tuple(torch.cat(column) for column in zip(*parts, strict=True))


def _destinations(given: Tensor, labels: Tensor, classes: int) -> Tensor:
    """(given, true): where a class's wrong labels went among the training rows, smoothed."""
    wrong = (given != labels) & (given != UNLABELLED)
    counts = torch.full((classes, classes), 10 / classes)
    counts.index_put_((given[wrong], labels[wrong]), torch.tensor(1.0), accumulate=True)
    return normalize(counts.fill_diagonal_(0), p=1, dim=0)
