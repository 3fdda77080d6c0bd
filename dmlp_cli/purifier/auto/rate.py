"""The noise rate, from how often the labels and the predictions differ at each level of confidence.

A classifier's own mistakes die out among the rows that it is surest of, and wrong labels do not. How many
mistakes it makes in all is read from signs that do not depend on the labels.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.problem import CLEAN_BELOW

RATES = torch.cat([torch.logspace(-3.7, -1, 28), torch.linspace(0.11, 0.99, 89)]).double()
WIDTHS = RATES.diff(append=RATES.new_ones(1))
VAGUE = WIDTHS / (RATES + 0.02) / (WIDTHS / (RATES + 0.02)).sum()
# The ends of the levels of confidence, as shares of the rows. The surest rows tell most.
LEVELS = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
# The classifier's possible error rates, as shares of guessing's.
ERRORS = torch.cat([torch.logspace(-2.5, -0.6, 20), torch.linspace(0.29, 0.98, 16)]).double()
# Its error rate on the rows that it is least sure of: at least the first, and the second of the way to guessing's.
WORST_ERRORS = ((0.45, 0.3), (0.6, 0.45), (0.8, 0.6))
# Whole classes may be mislabelled in a way that the features cannot show, so trusted rows can overrule them.
DOUBT_OF_CURVE = 0.1
ASSUMED_SPREAD = 0.3
MOST_DOUBT, SOFTNESS = 0.7, 0.04


class Signs(NamedTuple):
    """Of how often the classifier itself is wrong. Wrong labels hardly change any of them."""

    close_calls: float
    """The share of rows whose two likeliest classes are close."""
    split_calls: float
    """The share on which the linear models and the neighbours differ."""
    has_few_dimensions: bool
    """If so, those two agree however much the classes overlap."""
    trusted_wrong: float
    trusted_right: float


@dataclass(frozen=True)
class Rate:
    """A distribution over RATES."""

    chances: Tensor

    @classmethod
    def assumed(cls, rate: float) -> "Rate":
        chances = (-0.5 * ((RATES / rate).log() / ASSUMED_SPREAD).square()).exp() * WIDTHS / RATES
        return cls(chances / chances.sum())

    @classmethod
    def of_curve(cls, differs: Tensor, signs: Signs, classes: int, tuning: Tuning) -> "Rate":
        """`differs` says for each unverified row, surest first, whether its label is not the prediction."""
        ends = (RATES.new_tensor(LEVELS) * len(differs)).round().long().unique()
        counts = ends.diff()
        seen = pad(differs.double().cpu().cumsum(0), (1, 0))[ends].diff() / counts
        # The curve's shape is only roughly right, so no number of rows pins it down.
        worth = 1 / (1 / counts + 10 * (seen.minimum(1 - seen) + 0.01) / tuning.curve_worth)
        expected = _expected_curves(ends.double() / max(1, len(differs)), classes, tuning)
        fit = (expected.log() @ (seen * worth) + (-expected).log1p() @ ((1 - seen) * worth)).logsumexp((2, 3))
        fit += _error_prior(signs, classes, tuning)
        prior = torch.cat([VAGUE[:1] + tuning.clean_odds, VAGUE[1:]])
        return cls((fit.logsumexp(1) + prior.log()).softmax(0))

    def given(self, mistakes: Tensor) -> "Rate":
        """After a fair sample of rows, each right or wrong."""
        if not len(mistakes):
            return self
        return Rate(((self.chances + DOUBT_OF_CURVE * VAGUE).log() + _log_chance(mistakes)).softmax(0))

    def chance_of(self, mistakes: Tensor) -> float:
        """Of exactly this run of verdicts."""
        return float(self.chances @ _log_chance(mistakes).exp())

    def to_act_on(self, caution: float) -> float:
        """The median, or less if the data may be clean: spoiling a right label is worse than missing a wrong one."""
        return max(self.quantile(0.5) * float(self.chances[RATES > CLEAN_BELOW].sum()) ** caution, float(RATES[0]))

    def quantile(self, share: float) -> float:
        return float(RATES[min(int((self.chances.cumsum(0) < share).sum()), len(RATES) - 1)])


def _expected_curves(ends: Tensor, classes: int, tuning: Tuning) -> Tensor:
    """By noise rate, error rate, worst error rate, the noise's slope and level: how often the two should differ."""
    guessing, (least, share) = 1 - 1 / classes, RATES.new_tensor(WORST_ERRORS).T[..., None, None]
    rate, error = RATES.view(-1, 1, 1, 1, 1), (guessing * ERRORS).view(-1, 1, 1, 1)
    worst = (error + share * (guessing - error)).maximum(least * min(1, guessing / 0.75))
    errors = error * (ends ** (worst / error)).diff() / ends.diff() + tuning.sure_mistakes
    tilt = RATES.new_tensor(tuning.noise_slopes)[:, None] * (ends[1:] + ends[:-1] - 1 - tuning.hidden_noise)
    noise = (rate + rate * (1 - rate) * tilt).clamp(min=0.1 * rate)
    return (noise + errors - noise * errors / guessing).clamp(1e-5, 1 - 1e-5)


def _error_prior(signs: Signs, classes: int, tuning: Tuning) -> Tensor:
    """The log-chance of each of ERRORS."""
    guessing, widths = 1 - 1 / classes, ERRORS.diff(append=ERRORS.new_ones(1))
    closeness = max(signs.close_calls, 0.01) / (tuning.shapeless_calls - tuning.fewer_for_two * 2 / classes)
    usual = max(tuning.errors_if_shapeless * closeness**tuning.error_power, tuning.errors_per_split * signs.split_calls)
    errors = ERRORS * guessing
    near = (-0.5 * ((errors / usual).log() / tuning.error_spread).square() + (widths / ERRORS).log()).softmax(0)
    # If the rows form one shapeless cloud, in which neighbours say little, the features may be next to useless.
    is_split = 1.0 if signs.has_few_dimensions else _past(signs.split_calls / guessing, tuning.split_above)
    doubt = MOST_DOUBT * _past(closeness, tuning.shapeless_above) * is_split
    prior = torch.lerp(near, normalize(widths * (tuning.useless_above < ERRORS), p=1, dim=0), doubt)
    prior += DOUBT_OF_CURVE * widths * bool(signs.trusted_wrong + signs.trusted_right)
    return prior.log() + signs.trusted_wrong * errors.log() + signs.trusted_right * (-errors).log1p()


def _past(value: float, threshold: float) -> float:
    return 1 / (1 + math.exp((1 - value / threshold) / SOFTNESS))


def _log_chance(mistakes: Tensor) -> Tensor:
    wrong = int(mistakes.sum())
    return wrong * RATES.log() + (len(mistakes) - wrong) * (-RATES).log1p()
