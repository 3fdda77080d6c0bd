"""Choose the rows whose verdicts will help most."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.neighbours import nearest_cells
from dmlp_cli.purifier.problem import UNLABELLED, OnProgress, Problem
from dmlp_cli.purifier.whitening import WHITENING_ROWS, Whitening
from dmlp_cli.tensors import chunks

RANDOM_SHARE = 0.35
POOL_ROWS, POOL_ROWS_PER_PICK = 1 << 15, 8
CLUSTERING_STEPS = 6
# Even regions that look settled get a few rows, since a whole class may be confidently wrong.
LEAST_DOUBT = 0.02


def choose_rows(
    problem: Problem, count: int, device: torch.device, seed: int = 0, on_progress: OnProgress = lambda done: None
) -> tuple[Tensor, Tensor]:
    """Rows drawn at random, which keep the self-assessment fair, and targeted ones. None is already trusted."""
    generator = torch.Generator().manual_seed(seed + len(problem.trusted))
    candidates = problem.untrusted.nonzero()[:, 0]
    candidates = candidates[torch.randperm(len(candidates), generator=generator)]
    drawn = len(candidates) if count >= len(candidates) else round(RANDOM_SHARE * count)
    random, rest, wanted = candidates[:drawn], candidates[drawn:], min(count, len(candidates)) - drawn
    if not wanted:
        return random, rest[:0]

    # The purifier's doubts already reflect the earlier verdicts, so each round moves on from the last.
    posterior = purify_auto(problem, device, seed, on_progress=on_progress)
    doubt = 1 - posterior.top_probabilities[:, 0]
    covering = _cover_classes(problem, random, rest, posterior.given_probability)[:wanted]
    pool = rest[~torch.isin(rest, covering)][: max(POOL_ROWS, POOL_ROWS_PER_PICK * count)]
    weights = (doubt[pool] + LEAST_DOUBT).square()
    points = _points(problem, pool, device)
    picked = _cluster_centres(points, weights.to(device), wanted - len(covering), generator).cpu()
    return random, torch.cat([covering, pool[picked]])


def _cover_classes(problem: Problem, random: Tensor, rest: Tensor, given_probability: Tensor) -> Tensor:
    """The likeliest true example of each class that no verified or drawn row stands for, largest class first."""
    given = problem.given
    rest = rest[given[rest] != UNLABELLED]
    rest = rest[~torch.isin(given[rest], torch.cat([problem.trusted.labels, given[random]]))]
    rest = rest[given_probability[rest].argsort(descending=True, stable=True)]
    rest = rest[given[rest].argsort(stable=True)]
    sizes = given[rest].unique_consecutive(return_counts=True)[1]
    return rest[sizes.cumsum(0) - sizes][sizes.argsort(descending=True, stable=True)]


def _points(problem: Problem, pool: Tensor, device: torch.device) -> Tensor:
    whitening = Whitening.fit(problem.features[pool[:WHITENING_ROWS]].to(device))
    parts = chunks(len(pool), problem.features.shape[1], device)
    return torch.cat([whitening.for_search(whitening(problem.features[pool[part]], torch.float32)) for part in parts])


def _cluster_centres(points: Tensor, weights: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """`count` different rows, one from each cluster of a weighted k-means: a heavy row near its centre."""
    if not count:
        return torch.zeros(0, dtype=torch.long)
    starts = torch.multinomial(weights.cpu(), count, generator=generator).to(points.device)
    centres, weighted = points[starts], (points * weights[:, None]).cpu()
    for _ in range(CLUSTERING_STEPS):
        cells = nearest_cells(points, centres, 1)[:, 0]
        # Summed on the CPU, where the order is fixed, so that a seed gives the same rows.
        centres = normalize(
            1e-6 * centres + torch.zeros(centres.shape).index_add_(0, cells.cpu(), weighted).to(centres)
        )
    closeness = (points * centres[cells]).sum(1) * (weights / weights.max()).square()
    best = closeness.new_full((count,), -2).scatter_reduce_(0, cells, closeness, "amax")
    # Of duplicates that tie, only the first stands for its cluster. The next closest rows fill in for empty clusters.
    tied = (closeness == best[cells]).nonzero()[:, 0]
    first = tied.new_full((count,), len(points)).scatter_reduce_(0, cells[tied], tied, "amin")
    closeness[first[first < len(points)]] += 4
    return closeness.topk(count).indices
