"""Several runs of IPC and EAC side by side, each blind to one fold of the trusted labels.

Classifiers and labels never pass between chains. A classifier remembers a trusted row through the
labels it gave that row's neighbours, so only a chain that never had the label can be scored on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain as concatenate

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dmlp_cli.hardware import fast_dtype
from dmlp_cli.purifier import eac, ipc, noise
from dmlp_cli.purifier.assessment import spread_differs
from dmlp_cli.purifier.beliefs import Ballots, Beliefs
from dmlp_cli.purifier.blend import fit_blend
from dmlp_cli.purifier.problem import UNLABELLED, Problem, chunks
from dmlp_cli.purifier.shard import Shard
from dmlp_cli.purifier.typicality import rank_within_class
from dmlp_cli.purifier.whitening import Whitening

CHAINS = 3
CLASSES_KEPT = 6
BATCH = 2048
FEWEST_STEPS = 16
MOMENTUM = 0.8
IPC_ROWS = 1 << 13
IPC_ROWS_PER_CLASS = 128
BLEND_CELLS = 1 << 21
FEWEST_ROWS_FOR_SHARES = 20
FEWEST_ROWS_FOR_EM = 30
ANCHOR_SHARE = 0.1
# Cohen's kappa between a row's class and its nearest neighbour's.
LEAST_CLUSTERING = 0.4
# Ridge penalties. An axis of variance v is penalised in proportion to v ** -PENALTY_POWER.
PENALTY_POWER = 1.5
EAC_PENALTY = 0.25
IPC_PENALTY = 2.0
# The prior on the weights of the classifier, the IPC step, the given label and the neighbours' votes.
BLEND_MEAN = (0.85, 0.0, 1.0, 0.3)
BLEND_PRECISION = (5.0, 200.0, 12.0, 12.0)
# The first IPC step may have whole classes to put right. Later large ones only memorise the trusted rows.
FIRST_BLEND_PRECISION = (2.0, 1.0, 5.0, 5.0)
# Targeted rows are the hard ones. At full weight they would make every row look doubtful.
TARGETED_WEIGHT = 0.3


@dataclass(frozen=True)
class Recipe:
    """The default purifier's parts. Users set none of them; the ablation switches them off."""

    rounds: int = 10
    ipc: bool = True
    eac: bool = True
    noise_model: bool = True
    """Off, labels become the classifier's predictions, as in equation 11 of the paper."""
    votes: bool = True
    balance: bool = True
    sharpness: float = 2.0


class Chains:
    """A row's logits in a chain are `labeller @ features`, plus its given label's and its neighbours' evidence."""

    def __init__(self, problem: Problem, whitening: Whitening, recipe: Recipe, generator: torch.Generator) -> None:
        self.recipe, self.generator, self.class_count = recipe, generator, problem.classes
        self.device = device = whitening.centre.device
        self.dtype = fast_dtype(device)
        # Weak directions hold mostly noise, so they are penalised more. The bias is free.
        self.penalty = torch.cat([whitening.variance**-PENALTY_POWER, whitening.variance.new_zeros(1)])
        self.classifier = torch.zeros(CHAINS, problem.classes, len(self.penalty), device=device)
        self.labeller = self.classifier.clone()
        self.blend = torch.tensor(BLEND_MEAN, device=device).repeat(CHAINS, 1)

        trusted = problem.trusted
        self.truth, self.fold = trusted.labels.to(device), _deal(trusted.labels, generator).to(device)
        self.sees = self.fold != torch.arange(CHAINS, device=device)[:, None]
        self.sees_fairly = self.sees & trusted.fair.to(device)
        # Trusted rows picked class by class, or brought from outside, say nothing about the classes' shares.
        drawn = problem.trusted_given[trusted.fair]
        self.representative = len(drawn) > 0 and not spread_differs(drawn, problem.given, problem.classes)
        self.trusted_features = eac.with_bias_column(whitening(trusted.features, self.dtype))
        # Whitened features have the identity as their Gram matrix.
        inverse = ipc.ridge_inverse(torch.eye(len(self.penalty), device=device), IPC_PENALTY * self.penalty)
        self.solved = self.trusted_features @ inverse.to(self.dtype)

        labels = problem.given[problem.given != UNLABELLED].to(device)
        self.given_shares = torch.bincount(labels, minlength=problem.classes) / max(1, len(labels))
        verified = Beliefs(self.truth.expand(CHAINS, 1, -1), self.sees_fairly[:, None].float(), problem.classes)
        self.log_noise = noise.log_transition(verified.counts_by_given(problem.trusted_given.to(device)))
        # Left to itself, EM settles on "every label is right". It takes trusted rows to hold it elsewhere.
        self.can_run_em = len(trusted) >= FEWEST_ROWS_FOR_EM

    def start_on(self, shard: Shard) -> None:
        self.shard = shard
        self._adopt(Beliefs.of_labels(shard.given, CHAINS, self.class_count))

    def train_classifier(self, start: float, stop: float) -> None:
        """EAC: one pass over the rows, from share `start` to share `stop` of the learning-rate schedule."""
        rows, width = len(self.shard), len(self.penalty)
        count = -(-rows // BATCH)
        passes = (torch.randperm(count, generator=self.generator).tolist() for _ in range(-(-FEWEST_STEPS // count)))
        order = list(concatenate.from_iterable(passes))
        targets = self.beliefs.mass**self.recipe.sharpness
        totals = targets.sum(1, keepdim=True)
        targets /= totals.clamp(min=1e-30)
        labelled = (totals > 0).float()

        # A class's curvature falls with its share of the rows; the last bound limits any one row's pull.
        peak = min(0.3 * self.class_count, 20.0, 6 * rows / count / width)
        decay = self.penalty * (EAC_PENALTY * width / rows)
        velocity = torch.zeros_like(self.classifier)
        for step, number in enumerate(order):
            batch = slice(number * rows // count, (number + 1) * rows // count)
            features, classes = self.shard.features(batch, self.dtype), self.beliefs.classes[..., batch]
            gradient = eac.gradient(self.classifier, features, classes, targets[..., batch], labelled[..., batch])
            velocity.mul_(MOMENTUM).add_(gradient, alpha=(1 - MOMENTUM) / len(features))
            rate = peak * min(1.0, 2.02 - 2 * (start + (stop - start) * step / len(order)))
            self.classifier.sub_(velocity, alpha=rate).div_(1 + rate * decay)
        # A chain's blend is chosen on the other chains' scores, so all must be on one scale.
        norms = self.classifier[..., :-1].norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
        self.classifier *= norms.mean() / norms

    def correct_with_trusted(self, is_first: bool) -> None:
        """IPC: move every label against the meta-gradient, by the step that held-out rows favour.

        The move is linear in a row's features, so it joins the classifier's weights and needs no storage.
        The weights of the classifier, the given label and the neighbours are chosen along with the step.
        """
        recipe, direction = self.recipe, torch.zeros_like(self.classifier)
        if len(self.truth):
            importance = self._importance()
            direction = self._ipc_direction(importance) if recipe.ipc else direction
            rows = self._blend_rows()
            fold, at = self.fold[rows], self.shard.trusted_at[rows]
            each = torch.arange(len(rows), device=self.device)
            sources = [eac.scores(w, self.trusted_features[rows])[fold, :, each] for w in (self.classifier, direction)]
            sources.append(self.log_noise[self.shard.given[at], fold] * recipe.noise_model)
            sources.append(self.ballots.evidence(self.shard.neighbours[at])[each, fold] * recipe.votes)
            evidence = torch.stack(sources).transpose(1, 2)
            default, precision = (
                evidence.new_tensor(BLEND_MEAN),
                evidence.new_tensor(FIRST_BLEND_PRECISION if is_first else BLEND_PRECISION),
            )
            for chain, start in enumerate(self.blend):
                others = fold != chain
                self.blend[chain] = fit_blend(
                    evidence[..., others],
                    self.truth[rows][others],
                    importance[chain, rows][others],
                    default,
                    precision,
                    start,
                )
        self.labeller = self.blend[:, :1, None] * self.classifier + self.blend[:, 1:2, None] * direction

    def _importance(self) -> Tensor:
        """(chains, trusted): weights that give the trusted rows the data set's mix of classes. 0 where unseen."""
        seen = self.sees.float()
        if self.representative:
            return torch.where(self.sees_fairly, 1.0, TARGETED_WEIGHT * seen)
        weights = (
            seen * ((self.beliefs.totals() + 1) / torch.bincount(self.truth, minlength=self.class_count))[:, self.truth]
        )
        # Unequal weights hold less evidence, so they add up to the effective number of rows.
        return weights * weights.sum(1, keepdim=True) / weights.square().sum(1, keepdim=True).clamp(min=1e-30)

    def _ipc_direction(self, importance: Tensor) -> Tensor:
        rows = min(len(self.shard), max(IPC_ROWS, IPC_ROWS_PER_CLASS * self.class_count))
        moments = torch.zeros_like(self.classifier)
        for part in chunks(rows, CHAINS * self.class_count, self.device):
            moments += self.beliefs.dense(part).to(self.dtype) @ self.shard.features(part, self.dtype)
        truth = one_hot(self.truth, self.class_count).T.float()
        share = (importance / importance.sum(1, keepdim=True).clamp(min=1))[:, None]
        # The factor puts good steps near 1 whatever the number of classes.
        return ipc.label_direction(moments / rows, self.solved, truth, share).float() * -(self.class_count**0.5)

    def logits(self) -> Iterator[tuple[slice, Tensor]]:
        """Each part of the shard with its (rows, chains, classes) logits."""
        shard, weights = self.shard, self.labeller.flatten(0, 1).to(self.dtype)
        label_evidence = self.log_noise * (self.blend[:, 2:3] * self.recipe.noise_model)
        vote_weight, ballots = self.blend[:, 3:] * self.recipe.votes, self.ballots
        for part in chunks(len(shard), CHAINS * self.class_count, self.device):
            logits = label_evidence.index_select(0, shard.given[part] % len(label_evidence))
            logits += (shard.features(part, self.dtype) @ weights.T).float().view_as(logits)
            yield part, logits.addcmul_(ballots.evidence(shard.neighbours[part]), vote_weight)

    def update_labels(self) -> None:
        """Replace each label with its posterior."""
        shape = (CHAINS, min(CLASSES_KEPT, self.class_count), len(self.shard))
        classes, scores = (
            torch.empty(shape, dtype=torch.long, device=self.device),
            torch.empty(shape, device=self.device),
        )
        for part, logits in self.logits():
            top = logits.topk(shape[1], dim=2)
            scores[..., part], classes[..., part] = top.values.permute(1, 2, 0), top.indices.permute(1, 2, 0)
        beliefs = Beliefs(classes, scores.softmax(1), self.class_count)
        if self.recipe.balance and self.representative and int(self.sees_fairly.sum(1).min()) >= FEWEST_ROWS_FOR_SHARES:
            beliefs, offsets = beliefs.balanced(self._class_shares(beliefs) * len(self.shard))
            self.labeller[..., -1] += offsets
        self._adopt(beliefs)

    def update_noise_model(self) -> None:
        evidence = self._plain_posterior() if self.can_run_em else self._anchors()
        self.log_noise = noise.log_transition(evidence.counts_by_given(self.shard.given))

    def _plain_posterior(self) -> Beliefs:
        """The beliefs with the given label's fitted weight undone, as an EM step needs them."""
        classes, chain = self.beliefs.classes, torch.arange(CHAINS, device=self.device)[:, None, None]
        correction = self.log_noise[self.shard.given, chain, classes] * (1 - self.blend[:, 2:3, None])
        return Beliefs(classes, (self.beliefs.mass.log() + correction).softmax(1), self.class_count)

    def _anchors(self) -> Beliefs:
        """The rows of each class whose neighbours are surest of it, taken as truly of that class.

        A row's own features would not do: the classifier has partly memorised its label.
        """
        guesses = []
        for part in chunks(len(self.shard), CHAINS * self.class_count + len(self.penalty), self.device):
            around = self.shard.features(self.shard.neighbours[part], self.dtype).mean(1)
            guesses.append(eac.scores(self.labeller, around).log_softmax(1).max(1))
        sureness, classes = (torch.cat(column, 1) for column in zip(*guesses, strict=True))
        ranks = torch.stack([rank_within_class(*pair) for pair in zip(sureness, classes, strict=True)])
        return Beliefs(classes[:, None], (ranks >= 1 - ANCHOR_SHARE).float()[:, None], self.class_count)

    def features_are_too_weak(self) -> bool:
        """Whether neighbours fall in different classes too often for features alone to overrule a label.

        Without trusted rows, weak features look just like noisy labels, except that they form no clusters.
        """
        if self.can_run_em:
            return False
        parts = chunks(len(self.shard), self.class_count + len(self.penalty), self.device)
        guesses = torch.cat(
            [eac.scores(self.classifier[0], self.shard.features(part, self.dtype)).max(0).indices for part in parts]
        )
        agreement = (guesses[self.shard.neighbours[:, 0]] == guesses).float().mean()
        chance = (torch.bincount(guesses) / len(guesses)).square().sum()
        return bool(agreement - chance < LEAST_CLUSTERING * (1 - chance))

    def _class_shares(self, beliefs: Beliefs) -> Tensor:
        believed = beliefs.totals() / len(self.shard)
        in_other_chains = (believed.sum(0) - believed).clamp(min=0) / (CHAINS - 1)
        residuals = one_hot(self.truth, self.class_count) - self.held_out(beliefs)
        pairs = zip(in_other_chains, self.sees_fairly, strict=True)
        return torch.stack([noise.class_shares(own, self.given_shares, residuals[rows]) for own, rows in pairs])

    def calibrated_classifier(self) -> Tensor:
        """The chains' mean classifier. Sharpened targets leave it too sure, so its temperature is fitted."""
        rows = self._blend_rows()
        each = torch.arange(len(rows), device=self.device)
        scores = eac.scores(self.classifier, self.trusted_features[rows])[self.fold[rows], :, each].T[None]
        one, importance = scores.new_ones(1), self._importance().sum(0)[rows] / (CHAINS - 1)
        temperature = fit_blend(
            scores, self.truth[rows], importance, BLEND_MEAN[0] * one, BLEND_PRECISION[0] * one, one
        )
        return self.classifier.mean(0) * temperature.clamp(min=0.1)

    def _blend_rows(self) -> Tensor:
        """A random sample, since trusted rows often come class by class. The shard holds them in random order."""
        return self.shard.trusted_at.argsort()[: max(256, BLEND_CELLS // self.class_count)].sort().values

    def held_out(self, beliefs: Beliefs) -> Tensor:
        """(trusted, classes): each trusted example's posterior in the chain that does not see its label."""
        return beliefs.dense(self.shard.trusted_at)[self.fold, :, torch.arange(len(self.fold), device=self.device)]

    def _adopt(self, beliefs: Beliefs) -> None:
        chain, example = self.sees.nonzero(as_tuple=True)
        beliefs.pin(chain, self.shard.trusted_at[example], self.truth[example])
        self.beliefs, self.ballots = beliefs, Ballots(beliefs)


def _deal(labels: Tensor, generator: torch.Generator) -> Tensor:
    """A fold for each example. Dealing them out in class order gives each chain a like share of every class."""
    shuffled = torch.randperm(len(labels), generator=generator)
    fold = torch.empty_like(shuffled)
    fold[shuffled[labels[shuffled].argsort(stable=True)]] = torch.arange(len(labels)) % CHAINS
    return fold
