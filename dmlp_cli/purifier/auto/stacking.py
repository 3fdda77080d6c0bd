"""Stacking: how much each scorer counts, by the likelihood of the trusted labels and of the given ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dmlp_cli.purifier.auto.chains import Chains
from dmlp_cli.purifier.auto.noise import NoiseModel, ease
from dmlp_cli.purifier.auto.scorers import Scorer
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.problem import NEVER, UNLABELLED

FEWEST_ROWS, MOST_ROWS, MOST_CELLS = 256, 4096, 1 << 18
MOST_STEPS, LINE_SEARCH, GOOD_ENOUGH = 20, (1.0, 0.4, 0.1), 0.05

TEMPERATURE_SPREAD = 0.12

Observed = Callable[[Tensor], Tensor]
"""From (rows, classes) log-probabilities to the log-likelihood, under each class, of what is known of each row."""


@dataclass(frozen=True)
class Sample:
    """Some trusted and some unverified rows, each as one chain sees it. A trusted row's is blind to it."""

    scores: Tensor
    """(scorers, rows, classes)."""
    offsets: Tensor
    chain: Tensor
    given: Tensor
    truth: Tensor
    """UNLABELLED for an unverified row."""
    is_random: Tensor
    weights: Tensor

    @classmethod
    def draw(
        cls, shard: Shard, scorers: Sequence[Scorer], offsets: Tensor, chains: Chains, unverified_weight: float
    ) -> Sample:
        """The unverified rows together count as `unverified_weight` rows. The shard is in random order."""
        count = max(FEWEST_ROWS, min(MOST_ROWS, MOST_CELLS // offsets.shape[1]))
        trusted = shard.trusted_at.argsort()[:: 1 + (len(shard.trusted_at) - 1) // count or 1]
        others = (shard.given != UNLABELLED).index_fill_(0, shard.trusted_at, False).nonzero()[:, 0]
        others = others[:: max(1, len(others) // count)][: count if unverified_weight else 0]
        places, order = torch.cat([shard.trusted_at[trusted], others]).sort()

        def joined(of_trusted: Tensor, of_others: Tensor | float) -> Tensor:
            return torch.cat([of_trusted[trusted], of_trusted.new_empty(len(others)).copy_(of_others)])[order]  # type: ignore[arg-type]

        chain, each = joined(chains.blind_chain, others % len(chains)), torch.arange(len(places), device=shard.device)
        batches = list(shard.batches_at(places))
        return cls(
            scores=torch.stack([torch.cat(list(map(scorer, batches)))[each, chain] for scorer in scorers]),
            offsets=offsets[chain],
            chain=chain,
            given=shard.given[places],
            truth=joined(chains.truth, UNLABELLED),
            is_random=joined(chains.is_random, False),
            weights=joined(chains.weights, min(1, unverified_weight / max(1, len(others)))),
        )

    def log_probabilities(self, weights: Tensor) -> Tensor:
        return (torch.tensordot(weights, self.scores, 1) + self.offsets).log_softmax(1)

    def likelihood(self, noise: NoiseModel, prior: Tensor) -> Tensor:
        """log P(given | class)."""
        top = prior.max(1)
        return noise.log_likelihood(self.given, self.chain, top.indices, top.values.exp())

    def fit(self, noise: NoiseModel, start: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
        """A trusted row's class must be likely. An unverified row's given label must be, under the noise model."""
        truth = self.truth[:, None]
        ruled_out = NEVER * (torch.arange(self.offsets.shape[1], device=truth.device) != truth)

        def observed(prior: Tensor) -> Tensor:
            return torch.where(truth != UNLABELLED, ruled_out, self.likelihood(noise, prior))

        return fit_weights(self.scores, self.offsets, observed, self.weights, mean, spread.clamp(min=1e-6) ** -2, start)

    def with_hardness(self, noise: NoiseModel, weights: Tensor, usual: float) -> NoiseModel:
        """How much likelier a label is to be wrong on a hard row. Only a random sample can show it."""
        prior, rows = self.log_probabilities(weights), self.is_random & (self.given != UNLABELLED)
        sure = prior.amax(1).exp()

        def model(power: float) -> NoiseModel:
            return replace(
                noise, hardness=power, usual_ease=float((sure * ease(sure, power) + 1 - sure).mean().nan_to_num(1))
            )

        def score(ratio: float) -> float:
            found = self.likelihood(model(ratio * usual), prior)[rows].gather(1, self.truth[rows, None])
            return float(found.sum()) - (ratio - 1) ** 2

        return model(usual * (max((0, 0.5, 1, 1.5, 2), key=score) if rows.any() else 1))

    def temperature(self, noise: NoiseModel, weights: Tensor) -> float:
        """At which the posterior's confidence matches the share of randomly sampled rows that it has right."""
        prior, factors = self.log_probabilities(weights), torch.linspace(1, 0.6, 11).tolist()
        logits = (prior + self.likelihood(noise, prior))[self.is_random]
        sure = torch.stack([(logits * factor).softmax(1).amax(1) for factor in factors])
        right = (logits.argmax(1) == self.truth[self.is_random]).sum()
        misfit = (sure.sum(1) - right).square() / (1 + (sure[0] * (1 - sure[0])).sum())
        return 1 / factors[int((misfit + ((sure.new_tensor(factors) - 1) / TEMPERATURE_SPREAD).square()).argmin())]


def fit_weights(
    scores: Tensor,
    offsets: Tensor | float,
    observed: Observed,
    row_weights: Tensor,
    mean: Tensor,
    precision: Tensor,
    start: Tensor,
) -> Tensor:
    """The likeliest w >= 0 for the logits `offsets + sum_s w[s] * scores[s]`, under a Gaussian prior on w."""

    def assess(weights: Tensor) -> tuple[float, Tensor, Tensor]:
        prior = (torch.tensordot(weights, scores, 1) + offsets).log_softmax(1)
        joint = prior + observed(prior)
        return float(joint.logsumexp(1) @ row_weights - precision @ (weights - mean).square() / 2), prior, joint

    weights, (score, prior, joint) = start, assess(start)
    for _ in range(MOST_STEPS):
        # The spread of the rows' gradients stands in for the curvature, which need not be positive here.
        gradients = (scores * (joint.softmax(1) - prior.exp())).sum(2)
        slope = gradients @ row_weights - precision * (weights - mean)
        free = (weights > 0) | (slope > 0)
        gradients, slope = gradients * free[:, None], slope * free
        curvature = (gradients * row_weights @ gradients.T).double() + precision.diag()
        step = torch.linalg.solve(curvature, slope.double()).float()
        if float(step @ slope) < GOOD_ENOUGH:
            break
        trials = ((weights + size * step).clamp(min=0) for size in LINE_SEARCH)
        if not (better := next(((trial, found) for trial in trials if (found := assess(trial))[0] > score), None)):
            break
        weights, (score, prior, joint) = better
    return weights
