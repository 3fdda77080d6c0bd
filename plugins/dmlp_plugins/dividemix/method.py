"""DivideMix (Li et al., 2020)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from dmlp_cli.plugin import Learner, Method, Run, mix_up
from dmlp_plugins.dividemix import Options
from dmlp_plugins.dividemix.co_divide import clean_probability, split, with_sure_rows
from dmlp_plugins.dividemix.mixmatch import default_lambda_u, guess_labels, mixmatch_loss, refine_labels

VIEWS = 2
# Some classes hold more of the wrong labels than others.
NOISE_MARGIN = 1.5
RAMP_SHARE = 16 / 300


class DivideMix(Method):
    options: Options
    passes, cost = 2, 5.0

    def __init__(self, options: Options, run: Run) -> None:
        super().__init__(options, run)
        given = run.supervision
        self.learners = (run.learner(), run.learner())
        self.warm_up_epochs = max(0 if run.is_warm else 1, round(options.warm_up_share * run.epochs))
        self.lambda_u = (
            default_lambda_u(given.noise_rate, given.classes) if options.lambda_u is None else options.lambda_u
        )
        usual_share = max(0.0, 1 - NOISE_MARGIN * given.noise_rate)
        self.sure_share = usual_share if options.sure_share is None else options.sure_share

    def train_epoch(self) -> None:
        first, second = self.learners
        if self.run.epoch < self.warm_up_epochs:
            self._warm_up(first)
            self._warm_up(second)
            return
        # Both splits are made before either network trains, and each trains on the other's.
        by_first, by_second = (self._cleanness(learner) for learner in self.learners)
        self._mix_match(first, second, by_second)
        self._mix_match(second, first, by_first)

    def _warm_up(self, learner: Learner) -> None:
        run, given = self.run, self.run.supervision
        for rows in run.batches():
            logits = learner(run.images(rows))
            loss = given.mean(cross_entropy(logits, given.labels[rows], reduction="none"), rows)
            if self.options.confidence_penalty:
                loss = loss + (logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()
            learner.update(loss)
            run.record(loss=loss)

    def _cleanness(self, learner: Learner) -> Tensor:
        run, labels = self.run, self.run.supervision.labels
        losses = run.for_all_rows(
            lambda rows: cross_entropy(learner.predict(run.images(rows, None)), labels[rows], reduction="none")
        )
        return with_sure_rows(clean_probability(losses), losses, labels, self.sure_share)

    def _mix_match(self, learner: Learner, peer: Learner, cleanness: Tensor) -> None:
        run, given, options = self.run, self.run.supervision, self.options
        clean, noisy = split(cleanness, options.clean_threshold)
        run.record(clean_rows=len(clean), noisy_rows=len(noisy), lambda_u=self.lambda_u)
        size = run.batch_size // VIEWS
        # Batches are rounded down to a multiple of the processes, so there are at most this many.
        noisy_batches = run.draws(noisy, 2 * len(clean) // size + 1, size)
        for rows, noisy_rows in zip(run.batches(clean, size), noisy_batches, strict=False):
            images, labelled = run.images(rows, views=VIEWS), VIEWS * len(rows)
            if len(noisy_rows):
                images = torch.cat([images, run.images(noisy_rows, views=VIEWS)])
            seen = run.shared(images)
            own = learner.predict(seen).softmax(1)
            labels = one_hot(given.labels[rows], given.classes).float()
            targets = refine_labels(
                labels, cleanness[rows], own[:labelled].unflatten(0, (VIEWS, -1)), options.temperature
            )
            targets = targets.repeat(VIEWS, 1)
            if len(noisy_rows):
                both = torch.cat([own[labelled:], peer.predict(seen[labelled:]).softmax(1)])
                guessed = guess_labels(both.unflatten(0, (2 * VIEWS, -1)), options.temperature)
                targets = torch.cat([targets, guessed.repeat(VIEWS, 1)])

            images, targets = mix_up(options.mix_alpha, images, targets)
            ramp = min(1.0, (run.time - self.warm_up_epochs) / (RAMP_SHARE * run.epochs))
            # Without their loss, the noisy rows matter only through the mixing, and need no pass of their own.
            logits = learner(images if self.lambda_u else images[:labelled])
            weights = given.weights[rows].repeat(VIEWS)
            loss = mixmatch_loss(logits, targets, weights, self.lambda_u * ramp, given.class_prior)
            learner.update(loss)
            run.record(loss=loss)
