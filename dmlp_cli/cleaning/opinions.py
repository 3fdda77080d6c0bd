"""Gather the labels of copies and the votes of annotators into opinions on the rows that are fitted."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.tables.repeats import Vote
from dmlp_cli.purifier.problem import UNKNOWN, UNLABELLED, Opinions

# Each source's habits take a number for each label that it gives, and class.
MOST_CELLS = 1 << 24
MOST_COPIES, GROUPS_ASSUMED, DISAGREEMENT_APART = 16, 30, 0.2


def gather_opinions(
    ids: Sequence[str], given: Tensor, votes: Sequence[Vote], place: Tensor, standing: Tensor, classes: Classes
) -> tuple[Tensor, Opinions | None]:
    """The commonest label of each fitted row, and the opinions on those that have more than their given label.

    Args:
        given: each row's class number.
        votes: on training rows.
        place: each row's number among the fitted ones, or -1.
        standing: the rows that are fitted.
    """
    source_of, consensus = _number_sources(votes, len(classes)), given[standing]
    cast: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for vote, label in zip(votes, classes.codes([vote.label for vote in votes]).tolist(), strict=True):
        cast[vote.row].append((label, source_of.get(vote.annotator, UNKNOWN)))
    is_disputed = torch.zeros(len(standing) + 1, dtype=torch.bool)
    is_disputed[place[given != consensus[place]]] = is_disputed[place[list(cast)]] = True
    independence = _independence(given, place)
    is_disputed[:-1] |= torch.bincount(place[place >= 0]).clamp(max=MOST_COPIES) ** independence >= 1.5
    rows = (is_disputed[place] & (place >= 0)).nonzero()[:, 0]

    by_image: dict[tuple[int, str], Counter[tuple[int, int]]] = defaultdict(Counter)
    for row, at, label in zip(rows.tolist(), place[rows].tolist(), given[rows].tolist(), strict=True):
        by_image[at, ids[row]].update(cast.get(row) or [(label, UNKNOWN)] * (label != UNLABELLED))
    copies: dict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
    by_group: dict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
    for (at, _), counts in by_image.items():
        copies[at].update(counts.keys())
        for each, count in counts.items():
            worth = max(by_group[at][each], count, round(min(copies[at][each], MOST_COPIES) ** independence))
            by_group[at][each] = worth if each[1] == UNKNOWN else 1  # an annotator does not count twice

    opinions, commonest = [], consensus.tolist()
    for at, counts in by_group.items():
        own = list(counts.elements())
        labels = Counter(label for label, _ in own)
        # Ties go round, or the first annotator in the table would decide them all.
        tied = [label for label, count in labels.items() if count == max(labels.values())]
        commonest[at] = tied[hash((at, 1)) % len(tied)] if tied else UNLABELLED
        opinions += [(at, *each) for each in own if len(own) > 1 or each[1] != UNKNOWN]
    return torch.tensor(commonest), Opinions(*torch.tensor(opinions).T.contiguous()) if opinions else None


def with_sources(opinions: Opinions | None, given: Tensor, sources: Tensor) -> Opinions:
    """With each other labelled row's given label as the opinion of its source."""
    opinions, is_new = opinions or Opinions(*torch.zeros(3, 0, dtype=torch.long)), given != UNLABELLED
    is_new[opinions.rows] = False
    taken = int(opinions.sources.max()) + 1 if len(opinions.rows) else 0
    added = (is_new.nonzero()[:, 0], given[is_new], sources[is_new] + taken)
    return Opinions(*(torch.cat(pair) for pair in zip(opinions, added, strict=True)))


def _independence(given: Tensor, place: Tensor) -> float:
    """From 0 where a label travels with every copy, to 1 where copies were labelled apart, and so often disagree."""
    rows = ((place >= 0) & (given != UNLABELLED)).nonzero()[:, 0]
    sizes, size = torch.bincount(place[rows]), int(given.max()) + 1
    cells, counts = (place[rows] * size + given[rows]).unique(return_counts=True)
    agreeing = torch.bincount(cells // size, counts * (counts - 1.0), len(sizes))
    differing = (1 - agreeing / (sizes * (sizes - 1)))[sizes > 1]
    return min(1.0, float(differing.sum()) / (len(differing) + GROUPS_ASSUMED) / DISAGREEMENT_APART)


def _number_sources(votes: Sequence[Vote], classes: int) -> dict[str, int]:
    """The busiest annotators, as far as memory allows. The others follow the shared noise model."""
    numbers, cells = dict[str, int](), 0
    for name, count in Counter(vote.annotator for vote in votes if vote.annotator).most_common():
        if (cells := cells + min(count, classes) * classes) <= MOST_CELLS:
            numbers[name] = len(numbers)
    return numbers
