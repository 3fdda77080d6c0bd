"""A noise model for each annotator or supplier, shrunk toward the shared one."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.noise import CONCENTRATIONS, NoiseModel
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.problem import UNKNOWN, Opinions
from dmlp_cli.tensors import chunks

TINY = 1e-6


@dataclass(frozen=True)
class Habits:
    """A pair is a source and a label that it has given."""

    opinions: Opinions
    counts: Tensor
    """For each opinion, how many its row has."""
    pairs: Tensor
    """For each opinion, its pair."""
    keys: Tensor
    """(pairs, 2): the source, counting from UNKNOWN at 0, and the label."""
    ratios: Tensor | None = None
    """(pairs, chains, classes): the log of P(label | class, source) over the shared model's."""
    coverage: Tensor | None = None
    """(sources, chains, classes): the log of P(source | class) over P(source), since a supplier has its own range."""
    worth: Tensor | None = None
    """For each opinion."""
    evening: float = 0.0
    """How much more of a class's log share is taken off its logit."""

    @classmethod
    def unknown(cls, shard: Shard) -> "Habits | None":
        if not (opinions := shard.opinions) or not len(opinions.rows):
            return None
        size = int(opinions.labels.max()) + 1
        keys, pairs = ((opinions.sources - UNKNOWN) * size + opinions.labels).unique(return_inverse=True)
        counts = torch.bincount(opinions.rows)[opinions.rows].float()
        return cls(opinions, counts, pairs, torch.stack([keys // size, keys % size], 1))

    def replace_likelihoods(
        self, likelihood: Tensor, rows: slice, noise: NoiseModel, predicted: Tensor, sureness: Tensor
    ) -> None:
        """In (rows, chains, classes), put that of its opinions for each row that has any."""
        ends = torch.searchsorted(self.opinions.rows, self.opinions.rows.new_tensor([rows.start, rows.stop]))
        own, chains = slice(*ends.tolist()), torch.arange(likelihood.shape[1], device=likelihood.device)
        at, pairs, counts = self.opinions.rows[own] - rows.start, self.pairs[own], self.counts[own, None, None]
        each = noise.log_likelihood(self.opinions.labels[own, None], chains, predicted[at], sureness[at])
        if self.ratios is not None and self.coverage is not None and self.worth is not None:
            each = (each + self.ratios[pairs]) * self.worth[own, None, None] + self.coverage[
                self.keys[pairs, 0]
            ] / counts
        likelihood.index_fill_(0, at, 0).index_put_((at,), each, accumulate=True)

    def mean(self) -> "Habits":
        """Over the chains."""
        ratios, coverage = (
            None if each is None else each.mean(1, keepdim=True) for each in (self.ratios, self.coverage)
        )
        return replace(self, ratios=ratios, coverage=coverage)

    def lead_of(self, predicted: Beliefs, tuning: Tuning) -> Tensor:
        """For each opinion, from 0 to 1: how much better the features foretell others' votes than its source does."""
        (rows, labels, sources), size = self.opinions, predicted.class_count
        if self.counts.median() < 2:
            return torch.zeros_like(self.counts)
        cells, at, alike = (rows * size + labels).unique(return_inverse=True, return_counts=True)
        guess = rows * size + predicted.classes[0, 0, rows]
        found = torch.searchsorted(cells, guess).clamp(max=len(cells) - 1)
        foretold = alike[found] * (cells[found] == guess) - (cells[at] == guess).long()
        gains, several = (foretold - alike[at] + 1) / (self.counts - 1).clamp(min=1), (self.counts > 1).float()
        own, counted = (torch.bincount(sources.cpu() - UNKNOWN, each.cpu()).to(gains) for each in (gains, several))
        shared, own = (
            (each / tuning.full_lead).clamp(0, 1) for each in (own.sum() / counted.sum(), own / (counted + TINY))
        )
        return torch.lerp(shared, own, counted / (counted + tuning.lead_prior))[sources - UNKNOWN]

    def fitted(self, beliefs: Beliefs, anchors: Beliefs, noise: NoiseModel, tuning: Tuning) -> "Habits":
        """One EM step. A crowd that errs alike confirms itself, so where the features lead, they judge it."""
        lead = self.lead_of(anchors, tuning)
        (source, label), chains, classes = self.keys.T, len(beliefs.mass), beliefs.class_count
        seen = beliefs.mass.new_zeros(len(self.keys), chains, classes)
        for part in chunks(len(self.pairs), chains * classes, seen.device):
            mass = beliefs.dense(self.opinions.rows[part]).lerp_(anchors.dense(self.opinions.rows[part]), lead[part])
            seen.index_put_((self.pairs[part],), mass.permute(2, 0, 1), accumulate=True)

        def by_source(values: Tensor) -> Tensor:
            return values.new_zeros(int(source.max()) + 1, *values.shape[1:]).index_put_(
                (source,), values, accumulate=True
            )

        # A source's own habits are shrunk toward the shared model at that source's overall rate.
        totals, shared = by_source(seen), noise.table(label).clamp(min=TINY)
        is_right, wrong = (label[:, None] == torch.arange(classes, device=seen.device))[:, None], noise.odds.sigmoid()
        mistakes, expected = by_source(seen * ~is_right).sum(2, keepdim=True), (totals * wrong).sum(2, keepdim=True)
        rates = (wrong * (mistakes + tuning.source_prior) / (expected + tuning.source_prior)).clamp(max=0.95)[source]
        prior = (shared * torch.where(is_right, (1 - rates) / (1 - wrong + TINY), rates / (wrong + TINY))).clamp(
            min=TINY
        )
        ratios = (_shrunk(seen, totals, source, prior) / shared).log()

        everyone = totals.sum(0, keepdim=True)
        shares = (totals.sum(2, keepdim=True) / everyone.sum(2, keepdim=True)).clamp(min=TINY)
        coverage = (_shrunk(totals, everyone, source.new_zeros(len(totals)), shares) / shares).log()
        ratios[source == 0] = coverage[0] = 0
        # Differences in the classes' sizes that the crowd's own mistakes could have made are not believed.
        spread = (everyone.mean(1) + 1).log().std()
        evening = float(lead.mean()) ** tuning.evening_power * float(
            (mistakes.sum() / everyone.sum() / spread).nan_to_num().clamp(max=1) ** tuning.evening_power
        )
        # A few disputed copies say nothing of the other rows' classes.
        evening *= float(self.counts.reciprocal().sum()) / beliefs.mass.shape[2]
        worth = self.counts ** -(tuning.opinion_overlap + lead * tuning.further_overlap)
        return replace(self, ratios=ratios, coverage=coverage, worth=worth, evening=tuning.evening * evening)


def _shrunk(counts: Tensor, totals: Tensor, group: Tensor, prior: Tensor) -> Tensor:
    """Counts as shares of their group's totals, under the Dirichlet prior whose strength explains them best."""

    def evidence(strength: float) -> float:
        seen, whole, expected = counts[:, 0].double(), totals[:, 0].double(), strength * prior[:, 0].double()
        cells = ((seen + expected).lgamma() - expected.lgamma()).sum()
        return float(cells + (whole.new_tensor(strength).lgamma() - (whole + strength).lgamma()).sum())

    strength = max(CONCENTRATIONS, key=evidence)
    return (counts + strength * prior) / (totals[group] + strength)
