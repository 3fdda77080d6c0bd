"""What the purifier has learned so far, and the steps of one round."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from dmlp_cli.purifier.auto import class_prior
from dmlp_cli.purifier.auto.chains import Chains
from dmlp_cli.purifier.auto.classifier import Eac
from dmlp_cli.purifier.auto.dawid_skene import Annotators
from dmlp_cli.purifier.auto.filling import fill_blanks
from dmlp_cli.purifier.auto.noise import NoiseModel
from dmlp_cli.purifier.auto.rate import Rate, read_rate
from dmlp_cli.purifier.auto.ridge import IpcStep, Ridge
from dmlp_cli.purifier.auto.scorers import Knn, Scorer, Stored
from dmlp_cli.purifier.auto.screening import class_of_each_label
from dmlp_cli.purifier.auto.separation import Separation
from dmlp_cli.purifier.auto.shard import Batch, Shard
from dmlp_cli.purifier.auto.soft_labels import SoftLabels, Targets
from dmlp_cli.purifier.auto.stacking import Sample
from dmlp_cli.purifier.problem import NEVER, OUTSIDE, SOFT_LABELS_KEPT, UNLABELLED, Problem

# A scorer with less weight than this is not worth computing for every row.
NEGLIGIBLE = 0.02
# Rounds in which each chain is blind to its trusted rows, those of them under an assumed noise rate, and later ones.
ROUNDS, ASSUMED_ROUNDS, LAST_ROUNDS = 5, 2, 2


class Prediction(NamedTuple):
    """From the scorers alone."""

    logits: Tensor
    """(rows, chains, classes)."""
    classes: Tensor
    """(rows, chains), with their `probability`."""
    probability: Tensor


class State:
    def __init__(self, problem: Problem, shard: Shard, chains: Chains, placeholders: Tensor, eac: Eac) -> None:
        constants, classes = shard.constants, problem.classes
        self.problem, self.chains, self.placeholders, self.constants = problem, chains, placeholders, constants
        self.take(shard, eac)
        own = constants.eac_weight, constants.ridge_weight, constants.knn_weight, 0.0
        stored = [constants.stored_weight] * len(problem.scores)
        self.usual_weights = self.weights = eac.weights.new_tensor([*own, *stored])
        is_counted = (chains.sees & chains.is_random)[:, None]
        sampled = SoftLabels(chains.truth.expand(len(chains), 1, -1), is_counted.float(), classes)
        self.noise = NoiseModel.of_counts(sampled.counts_by_given(chains.given))
        # Wrong labels make neighbours disagree. Where none do, a linear scorer must not overrule the clusters.
        given, near = shard.given[:, None], shard.given[shard.found.rows]
        differs = (given != self.meant[0, near])[(given != UNLABELLED) & (near != UNLABELLED)]
        rate = min(constants.assumed_rate, 2 * (int(differs.sum()) + 1) / (len(differs) + 1))
        self.rate = Rate.assumed(rate, constants).given(chains.mistakes)
        self.prior: Tensor | None = None

    def take(self, shard: Shard, eac: Eac) -> None:
        """Start on a shard, from its given labels."""
        chains, classes, constants = self.chains, self.problem.classes, self.constants
        self.shard, self.eac, self.annotators = shard, eac, Annotators.unknown(shard)
        own: list[Scorer] = [eac, Ridge(shard), Knn(constants.sure_mistakes), IpcStep(shard)]
        self.scorers = [*own, *map(Stored, self.problem.scores)]
        # An example from outside has no given label, so its nearest neighbour's stands in.
        is_outside, nearest = (shard.rows == OUTSIDE).to(shard.device)[shard.trusted_at], shard.found.rows[:, 0]
        given = torch.where(is_outside, shard.given[nearest[shard.trusted_at]], chains.given)
        pairs = ((given[seen], chains.truth[seen]) for seen in chains.sees & (chains.is_random | is_outside))
        self.meant = torch.stack([class_of_each_label(*each, classes, constants.verdict_prior) for each in pairs])
        labels = SoftLabels.of_labels(shard.given, len(chains), classes).renamed(self.meant)
        self.labels = fill_blanks(labels.pinned(chains, shard.trusted_at), shard)

    def fit_scorers(self) -> None:
        targets = Targets(self.labels, self.chains, self.shard)
        for scorer in self.scorers:
            scorer.fit(targets)
        self.shares = targets.shares
        # A crowd's shared mistakes skew the classes' sizes, so its scorers give a likelihood, without those sizes.
        crowd = self.annotators.crowd if self.annotators else 0
        self.offsets = NEVER * self.placeholders - crowd * (self.shares + 1 / len(self.shard)).log()
        self._set_rate()

    def stack(self, round_: int) -> Sample:
        """Fit the scorers' weights. Given labels count only once the noise rate is no longer assumed."""
        constants = self.constants
        unverified = constants.unverified_weight * (round_ >= ASSUMED_ROUNDS)
        sample = Sample.draw(self.shard, self.scorers, self.offsets, self.chains, unverified)
        if round_ == ASSUMED_ROUNDS:
            rates = read_rate(sample, self.weights, self.shard.points.shape[1], constants)
            self.rate, self.wide_rate = (rate.given(self.chains.mistakes) for rate in rates)
            self._set_rate()
        self.noise = sample.with_hardness(self.noise, self.weights, constants.hardness)
        growth = (1 + float(self.chains.weights.sum()) / constants.unverified_weight) ** 0.5
        spread = self.usual_weights * constants.stacking_spread * growth
        # The first IPC step may have whole classes to put right. Later ones only memorise the trusted rows.
        spread[3] = constants.ipc_spread * (round_ == 0)
        self.weights = sample.fit(self.noise, self.weights * (self.usual_weights > 0), self.usual_weights, spread)
        return sample

    def scores(self, batch: Batch) -> Iterator[tuple[Tensor, float]]:
        """Each scorer's logits, with their weight."""
        weighted = zip(self.scorers, self.weights.tolist(), strict=True)
        return ((scorer(batch), weight) for scorer, weight in weighted if weight > NEGLIGIBLE)

    def predict(self, batch: Batch, scores: Iterable[tuple[Tensor, float]] | None = None) -> Prediction:
        logits = self.offsets.repeat(len(batch.rows), 1, 1)
        for own, weight in self.scores(batch) if scores is None else scores:
            logits.add_(own, alpha=weight)
        top = logits.max(2)
        odds = logits.sub_(top.values[..., None]).exp_()
        total = odds.sum(2, keepdim=True)
        # No scorer is ever surer than this, however far a row lies from the other classes.
        floor = self.constants.sure_mistakes / self.problem.classes * ~self.placeholders + 1e-30
        return Prediction(odds.addcmul_(total, floor).log_(), top.indices, total[..., 0].reciprocal())

    def posterior_logits(self, batch: Batch, predicted: Prediction, given: Tensor, noise: NoiseModel) -> Tensor:
        chain = torch.arange(len(self.chains), device=given.device)
        logits, classes, probability = predicted
        likelihood = noise.log_likelihood(given[:, None], chain, classes, probability)
        if self.annotators and isinstance(batch.places, slice):
            self.annotators.replace_likelihoods(likelihood, batch.places, noise, classes, probability)
        return likelihood.add_(logits)

    def substitute(self, separation: Separation | None = None) -> None:
        """Each label becomes its posterior, and the transition matrix is fitted again."""
        shard, chains, constants, classes = self.shard, self.chains, self.constants, self.problem.classes
        scores = self.shares.new_empty(len(chains), min(SOFT_LABELS_KEPT, classes), len(shard))
        top_classes = torch.empty_like(scores, dtype=torch.long)
        predictions = SoftLabels(torch.empty_like(top_classes[:, :1]), torch.empty_like(scores[:, :1]), classes)
        for batch in shard.batches(self.shares.numel()):
            at, predicted = batch.places, self.predict(batch)
            if separation:
                started_as = self.labels.classes[0, 0, at].masked_fill(shard.given[at] == UNLABELLED, UNLABELLED)
                separation.add(predicted.logits[:, 0], started_as)
            top = self.posterior_logits(batch, predicted, shard.given[at], self.noise).topk(scores.shape[1], dim=2)
            scores[..., at], top_classes[..., at] = top.values.permute(1, 2, 0), top.indices.permute(1, 2, 0)
            predictions.classes[:, 0, at], predictions.mass[:, 0, at] = predicted.classes.T, predicted.probability.T
        labels = SoftLabels(top_classes, scores.softmax(1), classes)
        prior = class_prior.estimate_prior(labels, chains, chains.sees, shard) if self.prior is None else self.prior
        labels, self.adjustment = class_prior.adjusted(labels, prior)
        self.labels, self.used = labels.pinned(chains, shard.trusted_at), (self.noise, self.annotators)
        if self.annotators:
            self.annotators = self.annotators.fitted(self.labels, predictions, self.noise, constants)
        # Anchors, the rows whose class the scorers are surest of, show how each class is mislabelled.
        power = constants.anchor_power * (len(shard) / classes) ** 0.5
        anchors = replace(predictions, mass=predictions.mass**power).pinned(chains, shard.trusted_at)
        refitted = NoiseModel.of_counts(anchors.counts_by_given(shard.given))
        self.noise = replace(self.noise, transitions=refitted.transitions, odds=refitted.odds)

    def join_chains(self) -> None:
        """Their mean becomes one chain that sees every trusted label."""
        chains = self.chains.joined()
        if self.chains.is_random.any():
            self.prior = class_prior.estimate_prior(self.labels, self.chains, chains.sees, self.shard)
        self.chains, self.labels = chains, self.labels.mean().pinned(chains, self.shard.trusted_at)
        self.eac.weights, self.noise = self.eac.weights.mean(1, keepdim=True), self.noise.mean()
        self.annotators = self.annotators and self.annotators.mean()

    def _set_rate(self) -> None:
        self.noise = self.noise.at_rate(self.rate.to_act_on(), self.shares)
