"""A look before any fit, at how far each row's neighbours share its given label."""

from collections import Counter

import torch
from torch import Tensor

from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.problem import UNLABELLED, Bias, Problem

# In standard errors. A table of one kind of verdict is suspect already, so less is enough for it.
UNFAIR_Z, ONE_SIDED_Z, PLACEHOLDER_Z = 4.0, 2.8, 4.0
MOST_LIFT, MOST_COHESION = 3.0, 0.2
FEWEST_FOR_A_PLACEHOLDER, SUSPECT_COHESION = 20, 0.6
CORE_Z, FEWEST_IN_A_CORE, MOST_CHANCE_CORE = 5.0, 3, 0.005
# Trusted rows must speak for a swap of two classes this many times as often as against it.
SWAP_ODDS = 4


def find_cores(shard: Shard, classes: int) -> Tensor:
    """Rows whose given label most of their neighbours share, far beyond chance."""
    count, agreeing = shard.neighbours.shape[1], (shard.given[shard.neighbours] == shard.given[:, None]).sum(1)
    expected = (
        count * torch.bincount(shard.given - UNLABELLED, minlength=classes + 1)[shard.given - UNLABELLED] / len(shard)
    )
    return (2 * agreeing >= count) & (agreeing - expected > CORE_Z * expected.sqrt()) & (shard.given != UNLABELLED)


def find_placeholders(problem: Problem, shard: Shard) -> Tensor:
    """(classes,): labels that are named as placeholders, or scattered at random while the others cluster."""
    labelled, size = shard.given != UNLABELLED, problem.classes
    given, others = shard.given[labelled].cpu(), shard.given[shard.neighbours[labelled]].cpu()
    pairs = torch.bincount(given, (others != UNLABELLED).sum(1), size).clamp(min=1)
    agreement = torch.bincount(given, (others == given[:, None]).sum(1), size) / pairs
    rows = torch.bincount(given, minlength=size)
    chance = rows / max(1, len(given))
    cohesion = (agreement - chance) / (1 - chance).clamp(min=1e-9)
    usual = cohesion[rows > 0].median() if len(given) else 0.0
    # Mutual neighbours count twice, which doubles the variance.
    error = (2 * (chance + MOST_COHESION * usual).clamp(min=0) / (1 - chance) / pairs).sqrt()
    scattered = (cohesion < MOST_COHESION * usual) & (
        agreement + 2 * (2 * agreement.maximum(chance) / pairs).sqrt() < MOST_LIFT * chance
    )
    scattered &= (usual - cohesion > PLACEHOLDER_Z * error) & (rows >= FEWEST_FOR_A_PLACEHOLDER)
    # A rare class may hold mostly wrong labels, but its right ones still form a core.
    in_core = find_cores(shard, size)[labelled].cpu()
    scattered &= torch.bincount(given[in_core], minlength=size) < FEWEST_IN_A_CORE + MOST_CHANCE_CORE * rows
    scattered[problem.trusted.labels] = False
    scattered[list(problem.suspects)] |= (cohesion < SUSPECT_COHESION * usual)[list(problem.suspects)]
    scattered[list(problem.placeholders)] = True
    scattered[list(problem.sure_classes)] = False
    return (scattered & (int((~scattered).sum()) >= 2)).to(shard.device)


def find_bias(problem: Problem, shard: Shard) -> Bias | None:
    """Rows drawn at random agree with their neighbours as often as the rest. Corrections and confirmations do not."""
    fair = problem.trusted.fair.to(shard.device) & (shard.given[shard.trusted_at] != UNLABELLED)
    agreement = ((shard.given[shard.neighbours] == shard.given[:, None]) * shard.nearness).sum(1)
    drawn, stands_for = shard.trusted_at[fair], shard.stood_for_by.to(shard.device)
    everyone = agreement[stands_for[shard.given[stands_for] != UNLABELLED]]
    if len(drawn) < 2:
        return None
    z = float((agreement[drawn].mean() - everyone.mean()) / (everyone.std() / len(drawn) ** 0.5 + 1e-6))
    wrong = shard.given[drawn] != problem.trusted.labels.to(shard.device)[fair]
    if z < -ONE_SIDED_Z and wrong.all():
        return "corrections"
    if z > ONE_SIDED_Z and not wrong.any():
        return "confirmations"
    return None if abs(z) < UNFAIR_Z else "doubtful" if z < 0 else "easy"


def find_swaps(shard: Shard, truth: Tensor, counted: Tensor, class_count: int) -> Tensor:
    """The class that each label stands for: its own, unless the `counted` trusted rows show two to be exchanged.

    Every model learns such labels as they are, and a few trusted rows are too weak to turn it round later.
    """
    nearby = shard.given[shard.neighbours[shard.trusted_at[counted]]].cpu()
    meant, usual = torch.arange(class_count), nearby.median(1).values
    is_clear = (nearby == usual[:, None]).float().mean(1) > 0.5
    seen = Counter(zip(usual[is_clear].tolist(), truth[counted].cpu()[is_clear].tolist(), strict=True))
    for (first, second), rows in seen.most_common():
        needed = SWAP_ODDS * max(1, seen[first, first] + seen[second, second])
        is_free = first != second and meant[first] == first and meant[second] == second
        if is_free and seen[second, first] and rows + seen[second, first] >= needed:
            meant[first], meant[second] = second, first
    return meant.to(shard.device)
