"""A look before any fit, at how far each row's neighbours share its given label."""

import math

import torch
from torch import Tensor

from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.problem import UNLABELLED, Problem, Trusted

# A label that is often a placeholder, such as -1, is taken for one at this many times the usual cohesion.
SUSPICION = 3


def find_placeholders(problem: Problem, shard: Shard) -> Tensor:
    """(classes,): labels that are named as placeholders, or scattered at random while the others cluster."""
    labelled, size, constants = shard.given != UNLABELLED, problem.classes, shard.constants
    given, others = shard.given[labelled].cpu(), shard.given[shard.found.rows[labelled]].cpu()
    # Mutual neighbours count twice, so only half the pairs are independent.
    pairs = torch.bincount(given, (others != UNLABELLED).sum(1), size).clamp(min=1) / 2
    agreement = torch.bincount(given, (others == given[:, None]).sum(1), size) / (2 * pairs)
    chance = torch.bincount(given, minlength=size) / max(1, len(given))
    cohesion = (agreement - chance) / (1 - chance).clamp(min=1e-9)
    cut = constants.placeholder_cohesion * (cohesion[chance > 0].median() if len(given) else 0)
    # A rare class may hold mostly wrong labels, but its right ones agree many times as often as chance.
    at_most = agreement + constants.significance * (agreement.maximum(chance) / pairs).sqrt()
    scattered = (
        (at_most < SUSPICION * chance) & ((at_most - chance) / (1 - chance) < SUSPICION * cut) & (cohesion < cut)
    )
    scattered[problem.trusted.labels] = False
    scattered[list(problem.suspects)] |= (cohesion < SUSPICION * cut)[list(problem.suspects)]
    scattered[list(problem.placeholders)] = True
    scattered[list(problem.sure_classes)] = False
    return (scattered & (int((~scattered).sum()) >= 2)).to(shard.device)


def unfair_because(trusted: Trusted, shard: Shard, classes: int) -> str:
    """A two-sample test of the rows that are said to be randomly sampled against all rows. Blank if they pass.

    It compares the given labels, and how often each row's neighbours share its label.
    """
    drawn, level = shard.trusted_at[trusted.is_random.to(shard.device)], shard.constants.significance
    if len(drawn) < 2:
        return ""
    agreement = ((shard.given[shard.found.rows] == shard.given[:, None]) * shard.own_nearness).sum(1)
    z = float((agreement[drawn].mean() - agreement.mean()) / (agreement.std() / len(drawn) ** 0.5 + 1e-6))
    if abs(z) > level:
        return f"have {'fewer' if z > 0 else 'more'} doubtful labels than the rest of the data"
    is_spread = _chi_squared_test(shard.given[drawn].cpu(), shard.given.cpu(), classes) > math.erfc(level) / 2
    return "" if is_spread else "have given labels that are not spread like the data set's"


def _chi_squared_test(sample: Tensor, population: Tensor, classes: int) -> float:
    """The p-value that the sample's labels were drawn from the population's."""
    seen, sizes = (torch.bincount(each - UNLABELLED, minlength=classes + 1).double() for each in (sample, population))
    # Classes too rare for the test are pooled with their neighbours in size, five expected rows to a pool.
    expected, order = (sizes * (len(sample) / len(population))).sort()
    pools = (expected.cumsum(0) // 5).unique(return_inverse=True)[1]
    seen, expected = (torch.bincount(pools, counts) for counts in (seen[order], expected))
    seen, expected = seen[expected >= 1], expected[expected >= 1]
    freedom, statistic = expected.new_tensor(max(1, len(expected) - 1)), ((seen - expected).square() / expected).sum()
    return float(torch.special.gammaincc(freedom / 2, statistic / 2))


def class_of_each_label(given: Tensor, truth: Tensor, classes: int, prior: float) -> Tensor:
    """The one-to-one map from labels to classes that agrees most with these pairs. Each label starts with `prior`.

    Every model learns exchanged labels as they are, and a few trusted rows are too weak to turn it round later.
    """
    named, codes = torch.stack([given, truth])[:, given != UNLABELLED].cpu().unique(return_inverse=True)
    counts = (torch.eye(len(named)) * (prior + 0.01)).index_put_(tuple(codes), torch.tensor(1.0), accumulate=True)
    meant = torch.arange(classes)
    if (counts > counts.diagonal()[:, None]).any():
        from scipy.optimize import linear_sum_assignment  # slow to import

        meant[named] = named[torch.from_numpy(linear_sum_assignment(counts.numpy(), maximize=True)[1])]
    return meant.to(given.device)
