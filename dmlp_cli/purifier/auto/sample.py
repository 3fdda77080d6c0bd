"""The rows that the blend and the noise rate are fitted on: some trusted ones, and some unverified ones."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dmlp_cli.purifier.auto.blend import fit_blend
from dmlp_cli.purifier.auto.evidence import NEVER, Evidence, Sources, Weights
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.noise import NoiseModel, ease
from dmlp_cli.purifier.auto.rate import Rate, Signs
from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.problem import UNLABELLED

FEWEST_ROWS, MOST_ROWS, MOST_CELLS = 256, 4096, 1 << 18
HARDNESSES = 7
SOFTENINGS = (1.0, 0.96, 0.92, 0.88, 0.84, 0.8, 0.75, 0.7)
# As a share of the mean margin between the two likeliest classes.
CLOSE_CALL = 0.25
# Trusted rows may be harder or easier than the rest, so their errors are only a guide.
MOST_WORTH_OF_MISSES = 50


@dataclass(frozen=True)
class Sample:
    """Each row as one chain sees it. A trusted row's chain is the one that is blind to it."""

    sources: Tensor
    """(sources, rows, classes)."""
    offsets: Tensor
    chain: Tensor
    given: Tensor
    truth: Tensor
    """UNLABELLED for an unverified row."""
    fair: Tensor
    importance: Tensor

    @classmethod
    def draw(cls, evidence: Evidence, folds: Folds, unverified_worth: float, tuning: Tuning) -> "Sample":
        """The shard is in random order, so its first rows are a random sample, however the table was sorted."""
        shard, classes = evidence.shard, evidence.shares.shape[1]
        count = max(FEWEST_ROWS, min(MOST_ROWS, MOST_CELLS // classes))
        trusted = shard.trusted_at.argsort()[:count]
        others = (shard.untrusted & (shard.given != UNLABELLED)).nonzero()[: count if unverified_worth else 0, 0]
        rows, order = torch.cat([shard.trusted_at[trusted], others]).sort()

        def joined(of_trusted: Tensor, of_others: Tensor | float) -> Tensor:
            return torch.cat([of_trusted[trusted], of_trusted.new_empty(len(others)).copy_(of_others)])[order]  # type: ignore[arg-type]

        chain = joined(folds.blind_chain, others % folds.chains)
        each = torch.arange(len(rows), device=shard.device)
        importance = folds.importance(evidence.shares.mean(0) + 1 / len(shard), tuning.targeted_worth)
        return cls(
            sources=torch.stack([source[each, chain] for source in evidence.sources(rows)]),
            offsets=evidence.offsets[chain],
            chain=chain,
            given=shard.given[rows],
            truth=joined(folds.truth, UNLABELLED),
            fair=joined(folds.fair, False),
            importance=joined(importance, min(1, unverified_worth / max(1, len(others)))),
        )

    def log_probabilities(self, weights: Sources[float]) -> Tensor:
        return (torch.tensordot(self.sources.new_tensor(weights), self.sources, 1) + self.offsets).log_softmax(1)

    def fit_weights(self, noise: NoiseModel, start: Sources[float], mean: Tensor, precision: Tensor) -> Sources[float]:
        """A trusted row's class must be likely. An unverified row's given label must be, under the noise model."""
        is_trusted, ruled_out = self.truth != UNLABELLED, self._ruled_out

        def observed(prior: Tensor) -> Tensor:
            top = prior.max(1)
            likelihood = noise.log_likelihood(self.given, self.chain, top.indices, top.values.exp())
            return torch.where(is_trusted[:, None], ruled_out, likelihood)

        found = fit_blend(
            self.sources, self.offsets, observed, self.importance, mean, precision, mean.new_tensor(start)
        )
        return Sources(*found.tolist())

    def fit_hardness(self, noise: NoiseModel, weights: Sources[float], tuning: Tuning) -> NoiseModel:
        """How much likelier a label is to be wrong on a hard row. Only a fair sample can show it."""
        top, rows = self.log_probabilities(weights).max(1), self.fair & (self.given != UNLABELLED)
        powers = torch.linspace(0, 2 * tuning.hardness, HARDNESSES).tolist()

        def model(power: float) -> NoiseModel:
            sure = top.values.exp()
            mean = (sure * ease(sure, power) + 1 - sure).mean().nan_to_num(1) if len(sure) else 1.0
            return replace(noise, hardness=power, usual_ease=float(mean))

        def score(power: float) -> float:
            found = model(power).log_likelihood(
                self.given[rows], self.chain[rows], top.indices[rows], top.values[rows].exp()
            )
            return (
                float(found.gather(1, self.truth[rows, None]).sum())
                - ((power - tuning.hardness) / tuning.hardness_spread) ** 2 / 2
            )

        return model(max(powers, key=score) if rows.any() else tuning.hardness)

    def temper(self, noise: NoiseModel, weights: Sources[float], tuning: Tuning) -> Weights:
        """People and features err on the same rows, so together they are surer than fair rows bear out."""
        evidence, ruled_out = self._fair_evidence(noise, weights), self._ruled_out[self.fair]
        ones = evidence.new_ones(2)
        evidence[1] *= tuning.noise_model
        precision = ones * tuning.tempering_precision
        features, given_label = fit_blend(
            evidence, 0, lambda _: ruled_out, self.importance[self.fair], ones, precision, ones
        ).tolist()
        return Weights(weights, features, given_label * tuning.noise_model)

    def softening(self, noise: NoiseModel, weights: Weights, tuning: Tuning) -> float:
        """The factor on the final logits at which confidence matches the share of fair rows that are right."""
        prior, likelihood = self._fair_evidence(noise, weights.sources)
        logits = prior * weights.features + likelihood * weights.given_label
        right, factors = (logits.argmax(1) == self.truth[self.fair]).sum(), logits.new_tensor(SOFTENINGS)
        sure = torch.stack([(logits * factor).softmax(1).amax(1) for factor in SOFTENINGS])
        misfit = (sure.sum(1) - right).square() / (1 + (sure[0] * (1 - sure[0])).sum())
        return float(factors[(misfit + ((factors - 1) / tuning.softening_spread).square()).argmin()])

    def _fair_evidence(self, noise: NoiseModel, weights: Sources[float]) -> Tensor:
        """(2, fair rows, classes): log P(class | features) and log P(given | class)."""
        prior = self.log_probabilities(weights)[self.fair]
        top = prior.max(1)
        return torch.stack(
            [prior, noise.log_likelihood(self.given[self.fair], self.chain[self.fair], top.indices, top.values.exp())]
        )

    @property
    def _ruled_out(self) -> Tensor:
        return NEVER * (torch.arange(self.offsets.shape[1], device=self.truth.device) != self.truth[:, None])

    def lean(self, weights: Sources[float]) -> float:
        """How much more often fair rows than others have a label that is not the prediction, in standard errors."""
        differs = (self.log_probabilities(weights).argmax(1) != self.given).float()
        usual, drawn = differs[self.truth == UNLABELLED].mean(), differs[self.fair & (self.given != UNLABELLED)]
        return float((drawn.mean() - usual) / (usual * (1 - usual) / len(drawn) + 1e-9).sqrt())

    def read_rate(self, weights: Sources[float], has_few_dimensions: bool, tuning: Tuning) -> Rate:
        rows, predictions = self.truth == UNLABELLED, self.log_probabilities(weights)
        top, missed = predictions[rows].topk(2), (predictions.argmax(1) != self.truth)[~rows]
        margins = top.values[:, 0] - top.values[:, 1]
        linear = self.log_probabilities(Sources(*tuning.weight_means)._replace(votes=0)).argmax(1)
        worth = self.importance[~rows] * min(1, MOST_WORTH_OF_MISSES / float(self.importance[~rows].sum() + 1e-9))
        signs = Signs(
            close_calls=float((margins <= CLOSE_CALL * margins.mean()).float().mean().nan_to_num()),
            split_calls=float((linear != Sources(*self.sources).votes.argmax(1)).float().mean().nan_to_num()),
            has_few_dimensions=has_few_dimensions,
            trusted_wrong=float(worth[missed].sum()),
            trusted_right=float(worth[~missed].sum()),
        )
        differs = (top.indices[:, 0] != self.given[rows])[margins.argsort(descending=True, stable=True)]
        return Rate.of_curve(differs, signs, self.offsets.shape[1], tuning)
