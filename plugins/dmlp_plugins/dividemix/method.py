"""DivideMix (Li et al., 2020)."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from dmlp_cli.plugin import Method, Run, mix_up
from dmlp_plugins.dividemix import Options
from dmlp_plugins.dividemix.co_divide import clean_probability, is_clean, rescaled, with_sure_rows
from dmlp_plugins.dividemix.mixmatch import default_lambda_u, guess_labels, mixmatch_loss, prior_penalty, refine_labels
from dmlp_plugins.mixing import LONG_RUN_STEPS, concentration_for

# Some classes hold more of the wrong labels than others.
NOISE_MARGIN = 1.5
RAMP_SHARE = 16 / 300
ROWS_FOR_A_CLASS_SHARE = 100
# Where about nine labels in ten are redrawn, one epoch's losses are too unsteady to split the rows by.
AVERAGED_ABOVE, EPOCHS_AVERAGED = 0.85, 5


class DivideMix(Method):
    """Both networks take the same batches, so that they share the decoding and any frozen layers."""

    options: Options
    cost = 2.5

    def __init__(self, options: Options, run: Run) -> None:
        super().__init__(options, run)
        given = run.supervision
        self.learners = (run.learner(), run.learner())
        # The purifier's head agrees with the labels that it made, right or wrong, so it too needs a warm-up.
        self.warm_up_epochs = max(1, round(options.warm_up_share * run.epochs))
        # In a short run, a second epoch is worth more than a second view.
        self.views = 2 if run.total_steps >= LONG_RUN_STEPS else 1
        self.cost *= self.views
        self.lambda_u = (
            default_lambda_u(given.noise_rate, given.classes) if options.lambda_u is None else options.lambda_u
        )
        usual_share = max(0.0, 1 - NOISE_MARGIN * given.noise_rate)
        self.sure_share = usual_share if options.sure_share is None else options.sure_share
        remembered = EPOCHS_AVERAGED if given.noise_rate > AVERAGED_ABOVE * (1 - 1 / given.classes) else 1
        self.state["losses"] = torch.full((remembered, 2, len(run)), torch.nan, device=run.device)

    def train_epoch(self) -> None:
        if self.run.epoch < self.warm_up_epochs:
            self._warm_up()
        else:
            self._mix_match(self._cleanness().flip(0))  # each network trains on the other's split

    def _warm_up(self) -> None:
        run, given = self.run, self.run.supervision
        for rows in run.batches():
            images = run.images(rows)
            for learner in self.learners:
                logits = learner(images)
                loss = given.mean(cross_entropy(logits, given.labels[rows], reduction="none"), rows)
                if self.options.confidence_penalty:
                    loss = loss + (logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()
                learner.update(loss)
                run.record(loss=loss)

    def _cleanness(self) -> Tensor:
        """(networks, rows): the probability that each label is right."""
        run, labels, recent = self.run, self.run.supervision.labels, self.state["losses"]

        def losses_of(rows: Tensor) -> Tensor:
            images = run.images(rows, None)
            logits = torch.stack([learner.predict(images) for learner in self.learners], 2)
            return cross_entropy(logits, labels[rows, None].expand(-1, logits.shape[2]), reduction="none")

        recent[run.epoch % len(recent)] = rescaled(run.for_all_rows(losses_of).T)
        found = [with_sure_rows(clean_probability(own), own, labels, self.sure_share) for own in recent.nanmean(0)]
        return torch.stack(found).masked_fill(run.supervision.trusted, 1.0)

    def _mix_match(self, cleanness: Tensor) -> None:
        run, given, options = self.run, self.run.supervision, self.options
        clean = torch.stack([is_clean(own, options.clean_threshold) for own in cleanness])
        run.record(clean_rows=clean.sum() / 2, noisy_rows=(~clean).sum() / 2, lambda_u=self.lambda_u)
        concentration, recent = concentration_for(run, options.mix_alpha), given.class_prior.repeat(2, 1)
        own_share = min(1.0, run.batch_size / (ROWS_FOR_A_CLASS_SHARE * given.classes))
        for rows in run.batches():
            images = run.shared(run.images(rows, views=self.views))
            beliefs = [learner.predict(images).softmax(1).unflatten(0, (self.views, -1)) for learner in self.learners]
            labels = one_hot(given.labels[rows], given.classes).float()
            guessed = guess_labels(torch.cat(beliefs), options.temperature)
            weights = given.weights[rows].repeat(self.views)
            lambda_u = self.lambda_u * min(1.0, (run.time - self.warm_up_epochs) / (RAMP_SHARE * run.epochs))
            for own, learner in enumerate(self.learners):
                refined = refine_labels(labels, cleanness[own, rows], beliefs[own], options.temperature)
                targets = torch.where(clean[own, rows, None], refined, guessed).repeat(self.views, 1)
                mixed, targets = mix_up(concentration, images, targets)
                logits, labelled = learner(mixed), clean[own, rows].repeat(self.views)
                loss = mixmatch_loss(logits, targets, labelled, weights, lambda_u)
                loss = loss + prior_penalty(logits, given.class_prior, recent[own], own_share)
                learner.update(loss)
                run.record(loss=loss)
