"""The annotations on a row of the problem: its votes, and the labels of near-duplicates that disagree."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.tables.repeats import Vote
from dmlp_cli.purifier.problem import ANONYMOUS, UNLABELLED, Annotations
from dmlp_cli.tensors import mask_of, tensor_of

# Each annotator's confusion matrix takes a number for each label that they give, and class.
MOST_CELLS = 1 << 24


def annotations_of(votes: Sequence[Vote], classes: Classes) -> Annotations:
    """The busiest annotators are told apart, as far as memory allows. The others follow the shared noise model."""
    numbers, cells = dict[str, int](), 0
    for name, count in Counter(vote.annotator for vote in votes if vote.annotator).most_common():
        if (cells := cells + min(count, len(classes)) * len(classes)) <= MOST_CELLS:
            numbers[name] = len(numbers)
    annotators = tensor_of(numbers.get(vote.annotator, ANONYMOUS) for vote in votes)
    return Annotations(tensor_of(vote.row for vote in votes), classes.codes([vote.label for vote in votes]), annotators)


def with_disputed_duplicates(votes: Annotations, given: Tensor, duplicate_of: Tensor) -> Annotations:
    """By representative. Where near-duplicates agree, one label has travelled with them, and counts once."""
    is_disputed = mask_of(len(given), duplicate_of[(given != given[duplicate_of]) & (given != UNLABELLED)])
    is_disputed[duplicate_of[votes.rows]] = True
    rows = (is_disputed[duplicate_of] & (given != UNLABELLED) & ~mask_of(len(given), votes.rows)).nonzero()[:, 0]
    cast = torch.stack(votes._replace(rows=duplicate_of[votes.rows]))
    copied = torch.stack([duplicate_of[rows], given[rows], torch.full_like(rows, ANONYMOUS)])
    is_named = votes.annotators != ANONYMOUS  # an annotator does not count twice
    named = cast[:, is_named].unique(dim=1) if is_named.any() else cast[:, :0]
    return Annotations(*torch.cat([named, cast[:, ~is_named], copied], 1))


def commonest(annotations: Annotations, others: Tensor) -> Tensor:
    """Each row's commonest label, or its entry in `others` if it has no annotations."""
    if not len(annotations.rows):
        return others
    size = int(annotations.labels.max()) + 1
    cells, counts = (annotations.rows * size + annotations.labels).unique(return_counts=True)
    # Ties go round, or the lowest class would win them all.
    rank = counts * size + (cells // size + cells) % size
    best = rank == torch.zeros_like(others).scatter_reduce(0, cells // size, rank, "amax")[cells // size]
    return others.index_copy(0, cells[best] // size, cells[best] % size)


def with_suppliers(annotations: Annotations | None, given: Tensor, suppliers: Tensor) -> Annotations:
    """With each other labelled row's given label as the annotation of its supplier."""
    annotations, is_new = annotations or Annotations(*torch.zeros(3, 0, dtype=torch.long)), given != UNLABELLED
    is_new[annotations.rows] = False
    taken = int(annotations.annotators.max()) + 1 if len(annotations.rows) else 0
    added = (is_new.nonzero()[:, 0], given[is_new], suppliers[is_new] + taken)
    return Annotations(*(torch.cat(pair) for pair in zip(annotations, added, strict=True)))
