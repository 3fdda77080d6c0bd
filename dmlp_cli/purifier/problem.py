"""What a purifier is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

import torch
from torch import Tensor

from dmlp_cli.tensors import all_except

UNLABELLED = -1
OUTSIDE = -1
UNKNOWN = -1
SOFT_LABELS_KEPT = 5
# A noise rate that cannot be told from none.
CLEAN_BELOW = 0.005

Bias = Literal["corrections", "confirmations", "doubtful", "easy"]
"""How rows that were said to be drawn at random differ from a fair sample."""
OnProgress = Callable[[float], None]
"""Called with the share of the work that is done."""


class Rows(Protocol):
    """A matrix read a few rows at a time: a tensor, or a file on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice | Tensor, /) -> Tensor: ...


@dataclass(frozen=True)
class _Some:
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
    """The example's row in the data set, or OUTSIDE."""
    fair: Tensor
    """Whether it was drawn at random from the data set. Estimates use only those that were."""

    def __len__(self) -> int:
        return len(self.labels)

    @classmethod
    def sampled_from(cls, features: Rows, rows: Tensor, labels: Tensor) -> "Trusted":
        return cls(features[rows], labels, rows, torch.ones(len(rows), dtype=torch.bool))


class Opinions(NamedTuple):
    """Labels that stand in for some rows' given ones: several for a row, or from a known source, or both."""

    rows: Tensor
    labels: Tensor
    sources: Tensor
    """A number for each annotator or supplier, or UNKNOWN."""


@dataclass(frozen=True)
class Problem:
    features: Rows
    given: Tensor
    """A class number for each row, or UNLABELLED."""
    classes: int
    trusted: Trusted
    placeholders: tuple[int, ...] = ()
    """Classes whose names, such as Skip, say that they are none."""
    suspects: tuple[int, ...] = ()
    """Classes, such as -1, that are placeholders unless they cluster as the others do."""
    sure_classes: tuple[int, ...] = ()
    """Classes that are never taken for placeholders."""
    opinions: Opinions | None = None
    """Where a row has any, `given` is the commonest."""

    @property
    def trusted_given(self) -> Tensor:
        """The given label of each trusted example; UNLABELLED for one from outside."""
        rows = self.trusted.rows
        return torch.where(rows == OUTSIDE, UNLABELLED, self.given[rows])

    def keeping(self, is_kept: Tensor) -> "Problem":
        """Only these rows, and the trusted examples from outside."""
        rows, place = is_kept.nonzero()[:, 0], torch.cat([is_kept.cumsum(0) - 1, torch.tensor([OUTSIDE])])
        trusted, opinions = self.trusted, self.opinions
        stays = is_kept[trusted.rows] | (trusted.rows == OUTSIDE)
        trusted = Trusted(
            trusted.features[stays], trusted.labels[stays], place[trusted.rows[stays]], trusted.fair[stays]
        )
        if opinions:
            opinions = Opinions(
                *(each[is_kept[opinions.rows]] for each in opinions._replace(rows=place[opinions.rows]))
            )
        return replace(
            self, features=_Some(self.features, rows), given=self.given[rows], trusted=trusted, opinions=opinions
        )

    @property
    def untrusted(self) -> Tensor:
        return all_except(len(self.given), self.trusted.rows[self.trusted.rows != OUTSIDE])


@dataclass(frozen=True)
class Posterior:
    """A purifier's belief about each row, on the CPU."""

    top_classes: Tensor
    """(rows, k), most likely first."""
    top_probabilities: Tensor
    given_probability: Tensor
    """(rows,): that the given label is right."""
    weight: Tensor
    """(classes, width): with `bias`, the EAC classifier on the raw features."""
    bias: Tensor
    held_out: Tensor | None
    """For each trusted example, the label from a fit that did not see its trusted label."""
    trusted_bias: Bias | None = None
    noise_range: tuple[float, float] | None = None
    """A 95% interval on the share of wrong labels among the rows that were not hand-picked."""
    placeholders: Tensor | None = None
    """(classes,): labels that were taken to mean "no label"."""
    in_core: Tensor | None = None
    """(rows,): whether most of the row's neighbours were given its label, far beyond chance."""
    neighbours: Tensor | None = None
    """(rows, count), nearest first."""

    def pin(self, trusted: Trusted) -> "Posterior":
        """Make each trusted row's soft label its trusted one."""
        inside = trusted.rows != OUTSIDE
        rows, labels = trusted.rows[inside], trusted.labels[inside]
        self.top_classes[rows] = (labels[:, None] + torch.arange(self.top_classes.shape[1])) % len(self.bias)
        self.top_probabilities[rows] = torch.eye(self.top_classes.shape[1])[0]
        return self

    def agreeing_with(self, labels: Tensor, confidence: Tensor, is_rejected: bool) -> "Posterior":
        """Where the labels overrule this fit, a row's soft label is its label alone, at its confidence."""
        overruled = (self.top_classes[:, 0] != labels) | is_rejected
        classes, probabilities = self.top_classes.clone(), self.top_probabilities * ~overruled[:, None]
        # The old first class takes the label's place, if the label had one.
        classes = torch.where(classes == labels[:, None], classes[:, :1], classes)
        classes[:, 0], probabilities[:, 0] = labels, confidence
        return replace(self, top_classes=classes, top_probabilities=probabilities)


def summarise(probabilities: Tensor, given: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Dense (rows, classes) probabilities as the first three fields of a Posterior."""
    top = probabilities.topk(min(SOFT_LABELS_KEPT, probabilities.shape[1]), dim=1)
    of_given = probabilities.gather(1, given.clamp(min=0)[:, None])[:, 0] * (given != UNLABELLED)
    return top.indices.cpu(), top.values.cpu(), of_given.cpu()
