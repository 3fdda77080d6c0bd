"""Dawid-Skene: a confusion matrix for each annotator or supplier, shrunk toward the shared transition matrix."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dmlp_cli.purifier.auto.noise import CONCENTRATIONS, NoiseModel
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.soft_labels import SoftLabels
from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.problem import ANONYMOUS, Annotations
from dmlp_cli.tensors import chunks

TINY = 1e-6


@dataclass(frozen=True)
class Annotators:
    """A pair is an annotator and a label that it has given."""

    annotations: Annotations
    counts: Tensor
    """For each annotation, how many its row has."""
    pairs: Tensor
    """For each annotation, its pair."""
    keys: Tensor
    """(pairs, 2): the annotator, counting from ANONYMOUS at 0, and the label."""
    crowd: float
    """The share of rows that have several annotations."""
    ratios: Tensor | None = None
    """(pairs, chains, classes): the log of P(label | class, annotator) over the shared model's."""
    coverage: Tensor | None = None
    """(annotators, chains, classes): log P(annotator | class) / P(annotator), as a supplier has its own range."""

    @classmethod
    def unknown(cls, shard: Shard) -> Annotators | None:
        if not (annotations := shard.annotations) or not len(annotations.rows):
            return None
        size = int(annotations.labels.max()) + 1
        keys, pairs = ((annotations.annotators - ANONYMOUS) * size + annotations.labels).unique(return_inverse=True)
        counts = torch.bincount(annotations.rows)[annotations.rows].float()
        crowd = float(((counts > 1) / counts).sum()) / len(shard)
        return cls(annotations, counts, pairs, torch.stack([keys // size, keys % size], 1), crowd)

    def replace_likelihoods(
        self, likelihood: Tensor, rows: slice, noise: NoiseModel, predicted: Tensor, sureness: Tensor
    ) -> None:
        """In (rows, chains, classes), put that of its annotations for each row that has any."""
        ends = torch.searchsorted(self.annotations.rows, self.annotations.rows.new_tensor([rows.start, rows.stop]))
        own, chains = slice(*ends.tolist()), torch.arange(likelihood.shape[1], device=likelihood.device)
        at, pairs, counts = self.annotations.rows[own] - rows.start, self.pairs[own], self.counts[own, None, None]
        each = noise.log_likelihood(self.annotations.labels[own, None], chains, predicted[at], sureness[at])
        if self.ratios is not None and self.coverage is not None:
            each += self.ratios[pairs] + self.coverage[self.keys[pairs, 0]] / counts
        likelihood.index_fill_(0, at, 0).index_put_((at,), each, accumulate=True)

    def mean(self) -> Annotators:
        """Over the chains."""
        if self.ratios is None or self.coverage is None:
            return self
        return replace(self, ratios=self.ratios.mean(1, keepdim=True), coverage=self.coverage.mean(1, keepdim=True))

    def fitted(self, labels: SoftLabels, predicted: SoftLabels, noise: NoiseModel, constants: Constants) -> Annotators:
        """One EM step. A crowd that errs alike would confirm itself, so the scorers have half the say on it."""
        (annotator, label), chains, classes = self.keys.T, len(labels.mass), labels.class_count
        seen = labels.mass.new_zeros(len(self.keys), chains, classes)
        for part in chunks(len(self.pairs), chains * classes, seen.device):
            rows = self.annotations.rows[part]
            mass = labels.dense(rows).lerp_(predicted.dense(rows), self.crowd / 2)
            seen.index_put_((self.pairs[part],), mass.permute(2, 0, 1), accumulate=True)

        def by_annotator(values: Tensor) -> Tensor:
            zeros = values.new_zeros(int(annotator.max()) + 1, *values.shape[1:])
            return zeros.index_put_((annotator,), values, accumulate=True)

        # An annotator's own confusions are shrunk toward the shared model at that annotator's overall rate.
        totals, shared = by_annotator(seen), noise.table(label).clamp(min=TINY)
        is_right, wrong = (label[:, None] == torch.arange(classes, device=seen.device))[:, None], noise.odds.sigmoid()
        mistakes, expected = by_annotator(seen * ~is_right).sum(2, keepdim=True), (totals * wrong).sum(2, keepdim=True)
        factor = (mistakes + constants.verdict_prior) / (expected + constants.verdict_prior)
        rates = (wrong * factor).clamp(max=0.95)[annotator]
        prior = shared * torch.where(is_right, (1 - rates) / (1 - wrong + TINY), rates / (wrong + TINY))
        ratios = (_shrunk(seen, totals, annotator, prior.clamp(min=TINY)) / shared).log()

        everyone = totals.sum(0, keepdim=True)
        shares = (totals.sum(2, keepdim=True) / everyone.sum(2, keepdim=True)).clamp(min=TINY)
        coverage = (_shrunk(totals, everyone, annotator.new_zeros(len(totals)), shares) / shares).log()
        ratios[annotator == 0] = coverage[0] = 0

        return replace(self, ratios=ratios, coverage=coverage)


def _shrunk(counts: Tensor, totals: Tensor, group: Tensor, prior: Tensor) -> Tensor:
    """Counts as shares of their group's totals, under the Dirichlet prior whose strength explains them best."""

    def evidence(strength: float) -> float:
        seen, whole, expected = counts[:, 0].double(), totals[:, 0].double(), strength * prior[:, 0].double()
        cells = ((seen + expected).lgamma() - expected.lgamma()).sum()
        return float(cells + (whole.new_tensor(strength).lgamma() - (whole + strength).lgamma()).sum())

    strength = max(CONCENTRATIONS, key=evidence)
    return (counts + strength * prior) / (totals[group] + strength)
