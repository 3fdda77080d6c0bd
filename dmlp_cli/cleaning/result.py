"""Purify a job, and put the result as the purified/ folder has it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from dmlp_cli.cleaning.adapted import Scores
from dmlp_cli.cleaning.fitting import Fit, Method, fit
from dmlp_cli.cleaning.job import Job
from dmlp_cli.cleaning.outcome import Outcome, conclude
from dmlp_cli.cleaning.summary import summarise
from dmlp_cli.data.images.listing import with_splits
from dmlp_cli.data.stored import purified as folder_format
from dmlp_cli.data.stored.purified import ACTIONS, REASONS, Purified
from dmlp_cli.data.stored.writing import Writer
from dmlp_cli.progress import Reporter


@dataclass(frozen=True)
class Result:
    job: Job
    fit: Fit
    outcome: Outcome
    purified: Purified

    @property
    def soft_labels(self) -> dict[str, Tensor]:
        typicality = pad(self.fit.closeness, (0, 1))[self.job.place].half()
        return {
            "classes": self.outcome.likeliest.int(),
            "probabilities": self.outcome.probabilities,
            "typicality": typicality,
        }

    def writers(self) -> dict[str, Writer]:
        classifier = {"weight": self.fit.posterior.weight, "bias": self.fit.posterior.bias}
        return folder_format.writers(self.purified, self.soft_labels, classifier)


def solve(job: Job, method: Method, reporter: Reporter, scores: Scores | None = None) -> Result:
    found = fit(job, method, reporter, scores)
    outcome, listing, pictures = conclude(job, found, method.seed), job.inputs.data.listing, job.inputs.pictures
    labels, given, predicted = map(outcome.classes.spell, (outcome.label, outcome.given, outcome.predicted))
    for row in listing.problems:
        labels[row] = given[row] = listing.labels[row]
    copies, duplicate_of = job.roles.is_copy.nonzero()[:, 0], [""] * len(listing)
    for row, standing in zip(copies.tolist(), job.roles.standing[copies].tolist(), strict=True):
        duplicate_of[row] = listing.ids[standing]
    mixes = [" ".join(name for bit, name in enumerate(REASONS) if mix >> bit & 1) for mix in range(1 << len(REASONS))]
    purified = Purified(
        ids=listing.ids,
        labels=labels,
        given_labels=given,
        confidence=outcome.confidence,
        label_quality=outcome.quality,
        is_label_issue=outcome.is_issue,
        actions=list(map(ACTIONS.__getitem__, outcome.action.tolist())),
        predicted_labels=predicted,
        reasons=list(map(mixes.__getitem__, (outcome.reasons << torch.arange(len(REASONS))).sum(1).tolist())),
        duplicate_of=duplicate_of,
        digests=job.inputs.data.digests,
        extra=with_splits(listing.extra, listing.splits),
        files=pictures[1] if pictures else listing.files,
        summary=summarise(job, found, outcome, method.to_json()),
    )
    return Result(job, found, outcome, purified)
