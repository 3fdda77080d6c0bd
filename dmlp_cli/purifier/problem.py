"""What a purifier is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from dmlp_cli.tensors import all_except

UNLABELLED = -1
OUTSIDE = -1
ANONYMOUS = -1
SOFT_LABELS_KEPT = 5
# The logit of a class that is ruled out.
NEVER = -1e4

OnProgress = Callable[[float], None]
"""Called with the share of the work that is done."""


class Rows(Protocol):
    """A matrix read a few rows at a time: a tensor, or a file on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice | Tensor, /) -> Tensor: ...


@dataclass(frozen=True)
class Subset:
    whole: Rows
    rows: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), self.whole.shape[1]

    def __getitem__(self, rows: slice | Tensor, /) -> Tensor:
        return self.whole[self.rows[rows]]


@dataclass(frozen=True)
class Trusted:
    """Verified examples. Each field has one entry for each."""

    features: Tensor
    labels: Tensor
    rows: Tensor
    """The example's row in the problem, or OUTSIDE."""
    is_random: Tensor
    """Whether it was randomly sampled from the data set. Estimates use only those that were."""

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def sampled_from(cls, features: Rows, rows: Tensor, labels: Tensor) -> Trusted:
        return cls(features[rows], labels, rows, torch.ones(len(rows), dtype=torch.bool))


class Annotations(NamedTuple):
    """Labels that stand in for some rows' given ones: several for a row, or from a known annotator, or both."""

    rows: Tensor
    labels: Tensor
    annotators: Tensor
    """A number for each annotator or supplier, or ANONYMOUS."""

    def keeping(self, chosen: Tensor) -> Annotations:
        return Annotations(*(each[chosen] for each in self))


@dataclass(frozen=True)
class Problem:
    features: Rows
    given: Tensor
    """A class number for each row, or UNLABELLED. Where a row has annotations, it is the commonest."""
    classes: int
    trusted: Trusted
    placeholders: tuple[int, ...] = ()
    """Classes whose names, such as Skip, say that they are none."""
    suspects: tuple[int, ...] = ()
    """Classes, such as -1, that are placeholders unless they cluster as the others do."""
    sure_classes: tuple[int, ...] = ()
    """Classes that are never taken for placeholders."""
    annotations: Annotations | None = None
    groups: Tensor | None = None
    """A number that related rows share. They never judge one another."""
    unfitted: Tensor | None = None
    """A mask of the rows of weight 0, such as held-out ones, which are judged and teach nothing."""
    scores: tuple[Tensor, ...] = ()
    """Further scorers' out-of-fold logits, each (rows, classes)."""

    @property
    def trusted_given(self) -> Tensor:
        """The given label of each trusted example; UNLABELLED for one from outside."""
        return torch.where(self.trusted.rows == OUTSIDE, UNLABELLED, self.given[self.trusted.rows])

    @property
    def untrusted(self) -> Tensor:
        return all_except(len(self.given), self.trusted.rows[self.trusted.rows != OUTSIDE])

    @property
    def fitted(self) -> Tensor:
        return torch.ones_like(self.given, dtype=torch.bool) if self.unfitted is None else ~self.unfitted

    @property
    def fitted_given(self) -> Tensor:
        """The given labels, with none for a row that is not fitted."""
        return self.given.masked_fill(~self.fitted, UNLABELLED)

    def fitting_only(self, is_kept: Tensor) -> Problem:
        """With the other rows at weight 0, and without their trusted labels."""
        stays = is_kept[self.trusted.rows] | (self.trusted.rows == OUTSIDE)
        trusted = Trusted(*(each[stays] for each in vars(self.trusted).values()))
        return replace(self, trusted=trusted, unfitted=~(self.fitted & is_kept))

    def without_unfitted(self) -> Problem:
        """Only the features and labels of the fitted rows, as the paper's preset takes them."""
        rows, place = self.fitted.nonzero()[:, 0], torch.cat([self.fitted.cumsum(0) - 1, torch.tensor([OUTSIDE])])
        trusted = replace(self.trusted, rows=place[self.trusted.rows])
        return Problem(Subset(self.features, rows), self.given[rows], self.classes, trusted)


class Validation(NamedTuple):
    """For each trusted example: its likeliest class in a fit that did not see its trusted label."""

    labels: Tensor
    confidence: Tensor
    given: Tensor
    """Its given label. For an example from outside, the label that the data set was found to use for its class."""
    unfair_because: str = ""
    """Why the rows that were said to be randomly sampled cannot have been."""


@dataclass(frozen=True)
class Posterior:
    """A purifier's soft label for each row, on the CPU. The paper's preset has only the first five fields."""

    top_classes: Tensor
    """(rows, k), most likely first."""
    top_probabilities: Tensor
    given_probability: Tensor
    """(rows,): that the given label is right."""
    weight: Tensor
    """(classes, width): with `bias`, the EAC classifier on the raw features."""
    bias: Tensor
    validation: Validation | None = None
    change_confidence: Tensor | None = None
    """(rows,): that the likeliest class is right, if it is not the given label. The posterior overstates that."""
    label_quality: Tensor | None = None
    """(rows,): that the given label is right, allowing for the errors that look like the scorers' own."""
    noise_range: tuple[float, float] | None = None
    """A 95% interval on the share of wrong labels among the rows that were not hand-picked."""
    placeholders: Tensor | None = None
    """(classes,): labels that were taken to mean "no label"."""
    separation: Tensor | None = None
    """(classes, classes): in standard errors, how well the scorers tell the rows of two given labels apart."""
    neighbours: Tensor | None = None
    """(rows, count), nearest first."""
    stacking_weights: tuple[float, ...] = ()

    def pin(self, rows: Tensor, labels: Tensor) -> Posterior:
        """Make these the rows' soft labels."""
        rows, labels = rows[rows != OUTSIDE], labels[rows != OUTSIDE]
        self.top_classes[rows] = (labels[:, None] + torch.arange(self.top_classes.shape[1])) % len(self.bias)
        self.top_probabilities[rows] = torch.eye(self.top_classes.shape[1])[0]
        return self


def summarise(probabilities: Tensor, given: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Dense (rows, classes) probabilities as the first three fields of a Posterior."""
    top = probabilities.topk(min(SOFT_LABELS_KEPT, probabilities.shape[1]), dim=1)
    of_given = probabilities.gather(1, given.clamp(min=0)[:, None])[:, 0] * (given != UNLABELLED)
    return top.indices.cpu(), top.values.cpu(), of_given.cpu()
