"""Purify a job, and put the result as the purified/ folder has it."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from dmlp_cli.cleaning.fitting import Fit, Method, fit
from dmlp_cli.cleaning.job import Job
from dmlp_cli.cleaning.summary import summarise
from dmlp_cli.data.splits import with_splits
from dmlp_cli.data.stored import purified as folder_format
from dmlp_cli.data.stored.purified import ACTIONS, REASONS, Purified
from dmlp_cli.data.stored.writing import Writer
from dmlp_cli.progress import Reporter
from dmlp_cli.terms import RULE_MEANINGS, describe_crossing


@dataclass(frozen=True)
class Result:
    job: Job
    fit: Fit
    purified: Purified

    @property
    def soft_labels(self) -> dict[str, Tensor]:
        at, posterior, is_skipped = self.job.rows.inverse, self.fit.posterior, ~self.job.rows.is_readable[:, None]
        return {
            "classes": posterior.top_classes[at].masked_fill(is_skipped, -1).int(),
            "probabilities": posterior.top_probabilities[at].masked_fill(is_skipped, 0),
            "typicality": self.fit.typicality[at].half(),
        }

    def writers(self) -> dict[str, Writer]:
        classifier = {"weight": self.fit.posterior.weight, "bias": self.fit.posterior.bias}
        return folder_format.writers(self.purified, self.soft_labels, classifier)


def solve(job: Job, method: Method, reporter: Reporter) -> Result:
    found = fit(job, method, reporter)
    rows, decisions, listing, pictures = job.rows, found.decisions, job.inputs.data.listing, job.inputs.pictures
    labels, given, predicted = map(job.all_classes.spell, (decisions.label, rows.given, decisions.predicted))
    for row in listing.problems:
        labels[row] = given[row] = listing.labels[row]

    def ids_of(others: Tensor, is_shown: Tensor) -> list[str]:
        return list(map([*listing.ids, ""].__getitem__, others.masked_fill(~is_shown, -1).tolist()))

    @cache
    def spelled(mix: int) -> str:
        return " ".join(name for bit, name in enumerate(REASONS) if mix >> bit & 1)

    purified = Purified(
        ids=listing.ids,
        labels=labels,
        given_labels=given,
        confidence=decisions.confidence,
        label_quality=decisions.quality,
        is_label_issue=decisions.is_issue,
        actions=list(map(ACTIONS.__getitem__, decisions.action.tolist())),
        predicted_labels=predicted,
        reasons=list(map(spelled, (decisions.reasons << torch.arange(len(REASONS))).sum(1).tolist())),
        duplicate_of=ids_of(rows.duplicate_of, rows.duplicate_of != torch.arange(len(rows))),
        groups=ids_of(rows.groups, torch.bincount(rows.groups)[rows.groups] > 1),
        outlier_score=decisions.outlier_score,
        weights=decisions.weight,
        rules=list(map(list(RULE_MEANINGS).__getitem__, decisions.rule.tolist())),
        digests=job.inputs.data.digests,
        extra=with_splits(listing.extra, listing.splits),
        files=pictures[1] if pictures else listing.files,
        summary=summarise(job, found, method.to_json()),
    )
    if crossing := describe_crossing(purified.summary):
        reporter.warn(crossing)
    return Result(job, found, purified)
