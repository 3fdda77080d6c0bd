"""Two probabilities that the posterior overstates, because each round is fitted to the last round's labels."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from dmlp_cli.purifier.auto.noise import NoiseModel
from dmlp_cli.purifier.auto.stacking import Sample, fit_weights
from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.problem import NEVER, UNLABELLED

# Weights are fitted at 0 or more, so the intercept is counted from this far below its usual value.
INTERCEPT_ROOM = 4.0
NEWTON_STEPS = 20


class ChangeModel(NamedTuple):
    """A logistic model of whether a row's likeliest class is right, where that is not its given label."""

    constants: Constants
    certainty: float
    """That there are wrong labels at all: the low end of the noise rate's interval, as a share of the high end."""
    scale: float = 1.0
    intercept: float = 0.0

    def log_odds(self, posterior: Tensor, scores: Tensor, given: Tensor) -> Tensor:
        """From (rows, classes) posterior logits, and the (scorers, rows, classes) weighted scores behind them."""
        constants, best = self.constants, posterior.argmax(1)
        margins = scores.gather(2, best.expand(len(scores), -1)[..., None])[..., 0] - _others(scores, best).amax(2)
        certainty = torch.where(given == UNLABELLED, 1, self.certainty)
        usual = constants.change_posterior * log_odds_of(posterior, best) + constants.change_margin * margins.sum(0)
        return self.scale * (usual + constants.change_certainty * certainty - constants.change_doubt) + self.intercept

    def fitted(self, sample: Sample, noise: NoiseModel, weights: Tensor) -> ChangeModel:
        """On the trusted rows that their blind chains would change."""
        prior = sample.log_probabilities(weights)
        posterior = prior + sample.likelihood(noise, prior)
        rows = (sample.truth != UNLABELLED) & (posterior.argmax(1) != sample.given)
        usual = self.log_odds(posterior, sample.scores * weights[:, None, None], sample.given)[rows]
        ruled_out = NEVER * one_hot((posterior.argmax(1) != sample.truth)[rows].long(), 2)
        mean, spread = usual.new_tensor([[1, INTERCEPT_ROOM], [self.constants.stacking_spread / 2, 0.5]])
        terms = pad(torch.stack([usual, torch.ones_like(usual)])[..., None], (1, 0))  # the logit of "wrong" is 0
        offsets = usual.new_tensor([0, -INTERCEPT_ROOM])
        found = fit_weights(terms, offsets, lambda _: ruled_out, sample.weights[rows], mean, spread**-2, mean)
        return self._replace(scale=float(found[0]), intercept=float(found[1]) - INTERCEPT_ROOM)


def quality_at_rate(agreement: Tensor, counted: Tensor, rate: float) -> Tensor:
    """Probabilities of being right, by which up to this share of the counted rows is wrong.

    `agreement` is (rows, 2): the given label's log-odds by the posterior, and by the scorers alone. The transition
    matrix knows only the errors that were found, so each has half the say.
    """
    log_odds = agreement.mean(1)
    own, shift = log_odds[counted][:: 1 + int(counted.sum()) // 100_000], 0.0
    for _ in range(NEWTON_STEPS if len(own) else 0):
        doubt = (-own - shift).sigmoid()
        shift += float(((doubt.mean() - rate) / ((doubt * (1 - doubt)).mean() + 1e-9)).clamp(-1, 1))
    # A high rate is no reason to doubt a label more than both do: errors that neither sees could be anywhere.
    return (log_odds + shift).maximum(agreement.amin(1)).sigmoid()


def log_odds_of(logits: Tensor, classes: Tensor) -> Tensor:
    """Of one class for each row, against all the others."""
    return logits.gather(1, classes[:, None])[:, 0] - _others(logits, classes).logsumexp(1)


def _others(scores: Tensor, classes: Tensor) -> Tensor:
    return scores.masked_fill(classes[:, None] == torch.arange(scores.shape[-1], device=classes.device), NEVER)
