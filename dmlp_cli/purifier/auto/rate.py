"""The noise rate, from how often the labels and the predictions differ at each level of confidence.

A classifier's own mistakes die out among the rows that it is surest of, and wrong labels do not. How many
mistakes it makes in all is read from how often its scorers disagree, which wrong labels hardly change.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from dmlp_cli.purifier.auto.stacking import Sample
from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.problem import UNLABELLED
from dmlp_cli.purifier.whitening import FEW_DIMENSIONS

# The grids that the distributions are held on: noise rates, and the classifier's error rates as shares of guessing's.
RATES = torch.cat([torch.logspace(-3.7, -1, 28), torch.linspace(0.11, 0.99, 89)]).double()
ERRORS = torch.cat([torch.logspace(-2.5, -0.6, 20), torch.linspace(0.29, 0.98, 16)]).double()
WIDTHS = RATES.diff(append=RATES.new_ones(1))
VAGUE = WIDTHS / (RATES + 0.02) / (WIDTHS / (RATES + 0.02)).sum()
# The ends of the levels of confidence, as shares of the rows. The surest rows tell most.
LEVELS = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
# Neither curve's steepness is known, so each is averaged over these shares of its range.
SHAPES = torch.linspace(0.1, 1, 4).double()
CLEAN_BELOW = 0.005
# The share of a prior that is vague, so that trusted rows can overrule it.
DOUBT, MOST_MISSES_COUNTED = 0.1, 50


@dataclass(frozen=True)
class Rate:
    """A distribution over RATES."""

    chances: Tensor

    @classmethod
    def assumed(cls, rate: float, constants: Constants) -> Rate:
        return cls(_log_normal(RATES, rate, constants.error_spread))

    @classmethod
    def of_curve(cls, differs: Tensor, error_prior: Tensor, classes: int, constants: Constants) -> Rate:
        """`differs` says for each unverified row, surest first, whether its label is not the prediction."""
        ends = (RATES.new_tensor(LEVELS) * len(differs)).round().long().unique()
        counts = ends.diff()
        seen = pad(differs.double().cpu().cumsum(0), (1, 0))[ends].diff() / counts
        # The curve's shape is only roughly right, so no number of rows pins it down.
        worth = 1 / (1 / counts + (seen.minimum(1 - seen) + 0.01) / constants.curve_weight)
        expected = _expected_curves(ends.double() / max(1, len(differs)), classes, constants)
        fit = (expected.log() @ (seen * worth) + (-expected).log1p() @ ((1 - seen) * worth)).logsumexp((2, 3))
        prior = torch.cat([VAGUE[:1] + 1, VAGUE[1:]])  # even odds that no label is wrong
        return cls(((fit + error_prior.log()).logsumexp(1) + prior.log()).softmax(0))

    def given(self, mistakes: Tensor) -> Rate:
        """After a random sample of rows, each right or wrong. It can overrule the curve, which misses whole classes."""
        if not len(mistakes):
            return self
        return Rate(_updated(self.chances + DOUBT * VAGUE, RATES, mistakes.double().cpu()))

    def widened(self, disagreement: float, constants: Constants) -> Rate:
        """At even odds, some or all of what the curve takes for the scorers' mistakes are people's, on hard images."""
        most = max(float(RATES[0]), disagreement / (1 - constants.hidden_noise * (1 - disagreement)))
        between = WIDTHS * (min(self.mean, most) - WIDTHS <= RATES) * (most + WIDTHS >= RATES)
        return Rate((self.chances + between / between.sum()) / 2)

    @property
    def mean(self) -> float:
        return float(self.chances @ RATES)

    @property
    def interval(self) -> tuple[float, float]:
        """Of 95%."""
        low, high = RATES[torch.searchsorted(self.chances.cumsum(0), RATES.new_tensor([0.025, 0.975]))].tolist()
        return low, high

    def to_act_on(self) -> float:
        """The mean, or less if the data may be clean: spoiling a right label is worse than missing a wrong one."""
        return max(self.mean * float(self.chances[RATES > CLEAN_BELOW].sum()), float(RATES[0]))


def read_rate(sample: Sample, weights: Tensor, dimensions: int, constants: Constants) -> tuple[Rate, Rate]:
    """The rate that the curve shows, and a wider one that allows for errors which it cannot show."""
    is_open, logits, classes = sample.truth == UNLABELLED, sample.log_probabilities(weights), sample.offsets.shape[1]
    top, (eac, ridge, knn, *_) = logits[is_open].topk(2), sample.scores
    differs = (top.indices[:, 0] != sample.given[is_open])[top.values.diff()[:, 0].argsort(stable=True)]
    linear, guessing = constants.eac_weight * eac + constants.ridge_weight * ridge, 1 - 1 / classes
    disagreement = (int((linear.argmax(1) != knn.argmax(1)).sum()) + 1) / (len(knn) + 1) / guessing
    # In few dimensions the linear scorers and k-NN agree, however much the classes overlap.
    factor = (1 + FEW_DIMENSIONS / dimensions) ** 0.5
    prior = _log_normal(ERRORS, min(1, factor * disagreement) ** constants.error_power, factor * constants.error_spread)
    if len(missed := (logits.argmax(1) != sample.truth)[~is_open].double().cpu()):
        # Trusted rows may be harder or easier than the rest, so their errors are only a guide.
        counted = sample.weights[~is_open].double().cpu()
        counted *= min(1, MOST_MISSES_COUNTED / float(counted.sum()))
        prior = _updated(prior + DOUBT * ERRORS.diff(append=ERRORS.new_ones(1)), ERRORS * guessing, missed, counted)
    rate, of_given = Rate.of_curve(differs, prior, classes, constants), logits[is_open, sample.given[is_open]]
    return rate, rate.widened(float(1 - of_given.exp().mean().nan_to_num(1)), constants)


def _expected_curves(ends: Tensor, classes: int, constants: Constants) -> Tensor:
    """By noise rate, error rate, the two curves' shapes and level: how often label and prediction should differ."""
    guessing = 1 - 1 / classes
    rate, error = RATES.view(-1, 1, 1, 1, 1), (guessing * ERRORS).view(-1, 1, 1, 1)
    # Errors rise as a power of the rank, up to this rate on the rows that the classifier is least sure of.
    worst = guessing - (1 - constants.worst_error) * SHAPES[:, None, None] * (guessing - error)
    errors = error * (ends ** (worst / error)).diff() / ends.diff() + constants.sure_mistakes
    tilt = constants.noise_slope * SHAPES[:, None] * (ends[1:] + ends[:-1] - 1 - constants.hidden_noise)
    noise = (rate + rate * (1 - rate) * tilt).clamp(min=0.1 * rate)
    return (noise + errors - noise * errors / guessing).clamp(1e-5, 1 - 1e-5)


def _log_normal(grid: Tensor, median: float, spread: float) -> Tensor:
    widths = grid.diff(append=grid.new_ones(1)) / grid
    return (widths.log() - 0.5 * ((grid / median).log() / spread).square()).softmax(0)


def _updated(prior: Tensor, rates: Tensor, failures: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    failed, passed = (failures * weights).sum(), ((1 - failures) * weights).sum()
    return (prior.log() + failed * rates.log() + passed * (-rates).log1p()).softmax(0)
