"""What the purifier has learned so far, and the steps of one round."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dmlp_cli.purifier.auto import classifier, labels
from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.evidence import Evidence, Sources, Weights
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.habits import Habits
from dmlp_cli.purifier.auto.noise import NoiseModel
from dmlp_cli.purifier.auto.rate import Rate
from dmlp_cli.purifier.auto.ridge import Ridge
from dmlp_cli.purifier.auto.sample import Sample
from dmlp_cli.purifier.auto.screening import find_swaps
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.problem import UNLABELLED
from dmlp_cli.purifier.whitening import FEW_DIMENSIONS

# A table with one kind of verdict is no fair sample if the features make it this unlikely, and show this much noise.
ONE_SIDED_LEVEL, LEAST_CLEAR_NOISE, LEAST_LEAN = 0.01, 0.015, 1.5


@dataclass(frozen=True)
class Setting:
    """What stays the same while a shard is purified."""

    shard: Shard
    ridge: Ridge
    penalty: Tensor
    placeholders: Tensor
    tuning: Tuning
    generator: torch.Generator


@dataclass
class State:
    folds: Folds
    beliefs: Beliefs
    classifier: Tensor
    """(row folds, chains, classes, width + 1)."""
    weights: Weights
    noise: NoiseModel
    rate: Rate
    habits: Habits | None
    shares: Tensor | None = None
    """(chains, classes): the classes' true shares, if trusted rows show them."""

    @classmethod
    def start(cls, folds: Folds, setting: Setting) -> "State":
        shard, classes, tuning = setting.shard, len(setting.placeholders), setting.tuning
        verified = Beliefs(folds.truth.expand(folds.chains, 1, -1), (folds.sees & folds.fair)[:, None].float(), classes)
        # A table that may yet prove one-sided must not set the rate at which that is judged.
        mistakes = folds.mistakes if len(folds.mistakes.unique()) > 1 else folds.mistakes[:0]
        return cls(
            folds=folds,
            beliefs=given_beliefs(folds, setting),
            classifier=setting.penalty.new_zeros(len(shard.fold_ends) - 1, folds.chains, classes, len(setting.penalty)),
            weights=Weights(Sources(*tuning.weight_means)),
            noise=NoiseModel.of_counts(verified.counts_by_given(folds.given)),
            rate=Rate.assumed(_starting_rate(shard, tuning)).given(mistakes),
            habits=Habits.unknown(shard),
        )

    def joined(self, setting: Setting) -> "State":
        """The chains' mean, as one chain that sees every trusted label."""
        folds = self.folds.joined()
        return replace(
            self,
            folds=folds,
            beliefs=folds.pinned(self.beliefs.mean(), setting.shard.trusted_at),
            classifier=self.classifier.mean(1, keepdim=True),
            noise=self.noise.mean(),
            habits=self.habits and self.habits.mean(),
            shares=labels.estimate_shares(self.beliefs, self.folds, folds.sees, setting.shard, setting.tuning),
        )


def _starting_rate(shard: Shard, tuning: Tuning) -> float:
    """Wrong labels make neighbours disagree. Where none do, planes must not overrule clusters that they cannot part."""
    own, nearby = shard.given[:, None], shard.given[shard.neighbours]
    differs = (own != nearby)[(own != UNLABELLED) & (nearby != UNLABELLED)]
    return min(tuning.assumed_rate, tuning.rate_per_disagreement * (int(differs.sum()) + 1) / (len(differs) + 1))


def given_beliefs(folds: Folds, setting: Setting) -> Beliefs:
    shard, classes = setting.shard, len(setting.placeholders)
    beliefs = Beliefs.of_labels(shard.given, folds.chains, classes)
    meant = torch.stack([find_swaps(shard, folds.truth, sees & folds.fair, classes) for sees in folds.sees])
    return folds.pinned(beliefs.renamed(meant), shard.trusted_at)


def fit_models(state: State, setting: Setting, round_: int | None) -> Evidence:
    """EAC, IPC's regression and the votes, on the current labels. Without a round, EAC stays as it is."""
    shard, tuning, targets = setting.shard, setting.tuning, state.beliefs.sharpened(setting.tuning.sharpness)
    if round_ is not None:
        worth = torch.ones(state.folds.chains, len(shard), device=shard.device)
        worth[:, shard.trusted_at] = torch.where(state.folds.sees, tuning.trusted_worth, 1.0)
        state.classifier = classifier.train(
            state.classifier, targets, worth, shard, setting.penalty, round_, tuning, setting.generator
        )
    if state.habits:
        tuning = replace(tuning, size_damping=tuning.size_damping + state.habits.evening)
    evidence = Evidence.gather(
        shard, state.classifier, setting.ridge, state.beliefs, targets, state.folds, setting.placeholders, tuning
    )
    state.noise = state.noise.at_rate(state.rate.to_act_on(tuning.caution), evidence.shares)
    return evidence


def estimate_rate(state: State, sample: Sample, evidence: Evidence, tuning: Tuning) -> None:
    has_few_dimensions = evidence.shard.points.shape[1] < FEW_DIMENSIONS
    rate, mistakes = sample.read_rate(state.weights.sources, has_few_dimensions, tuning), state.folds.mistakes
    is_unlikely = rate.chance_of(mistakes) < ONE_SIDED_LEVEL and rate.quantile(0.05) > LEAST_CLEAR_NOISE
    # Where the features are what is wrong, a fair sample is at odds with them as often as the rest.
    if len(mistakes.unique()) == 1 and is_unlikely and abs(sample.lean(state.weights.sources)) > LEAST_LEAN:
        state.folds, state.shares = state.folds.biased("corrections" if mistakes[0] else "confirmations"), None
    state.rate = rate.given(state.folds.mistakes)
    state.noise = state.noise.at_rate(state.rate.to_act_on(tuning.caution), evidence.shares)


def blend(state: State, sample: Sample, tuning: Tuning, is_first: bool) -> None:
    precisions = tuning.first_precisions if is_first else tuning.weight_precisions
    mean, precision = (sample.sources.new_tensor(each) for each in (tuning.weight_means, precisions))
    state.noise = sample.fit_hardness(state.noise, state.weights.sources, tuning)
    sources = sample.fit_weights(state.noise, state.weights.sources._replace(ipc_step=0), mean, precision)
    state.weights = sample.temper(state.noise, sources, tuning)


def substitute(state: State, evidence: Evidence, setting: Setting) -> Tensor:
    """Replace the labels with their balanced posteriors, and refit the noise. Returns the offsets that balance them."""
    shard, folds, tuning = setting.shard, state.folds, setting.tuning
    power = tuning.anchor_power * (len(shard) / len(setting.placeholders) / tuning.anchor_rows) ** 0.5
    beliefs, anchors = labels.substitute(evidence, state.weights, state.noise, state.habits, power)
    offsets = torch.zeros_like(evidence.shares)
    if folds.chains > 1:
        state.shares = labels.estimate_shares(beliefs, folds, folds.sees, shard, tuning)
    if state.shares is not None:
        beliefs, offsets = beliefs.balanced(state.shares * len(shard))
    state.beliefs = folds.pinned(beliefs, shard.trusted_at)
    counts = folds.pinned(anchors, shard.trusted_at).counts_by_given(shard.given)
    if state.habits:
        state.habits = state.habits.fitted(
            state.beliefs, replace(anchors, mass=anchors.mass ** (1 / power)), state.noise, tuning
        )
    refitted = NoiseModel.of_counts(counts, tuning.destination_power)
    state.noise = replace(state.noise, destinations=refitted.destinations, odds=refitted.odds)
    return offsets
