"""summary.json: what a run did, in counts."""

from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dmlp_cli.cleaning.adapted import can_adapt
from dmlp_cli.cleaning.fitting import Fit
from dmlp_cli.cleaning.job import Job
from dmlp_cli.cleaning.outcome import Outcome
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.purified import ACTIONS, REASONS
from dmlp_cli.purifier.decisions import REVIEW, TRUSTED, has_shrunk
from dmlp_cli.purifier.problem import UNLABELLED

MOST_LISTED = 2000
# With this share of labels still in doubt, the features look like the limit.
WORTH_ADAPTING = 0.06


def summarise(job: Job, fit: Fit, outcome: Outcome, settings: dict[str, Any]) -> dict[str, Any]:
    listing, names, training = job.inputs.data.listing, job.classes.names, job.roles.training
    given, label = outcome.given[training], outcome.label[training]
    labelled = given != UNLABELLED
    changed = labelled & (label != given)
    moves = Counter(zip(given[changed].tolist(), label[changed].tolist(), strict=True))
    before, after, unchanged = (
        torch.bincount(codes, minlength=len(names)) for codes in (given[labelled], label, label[label == given])
    )
    placeholders = (
        torch.zeros(len(names), dtype=torch.bool) if fit.posterior.placeholders is None else fit.posterior.placeholders
    )
    shrunk = (has_shrunk(before, after) & ~placeholders).nonzero()[:, 0]
    noise_rate, noise_range = _noise(fit, outcome, training.nonzero()[:, 0][labelled & ~placeholders[given]])
    remaining = round(float(1 - fit.decisions.confidence[~fit.is_outlier].double().mean()), 6)
    return formats.stamp("purified") | {
        "rows": len(listing),
        "training_rows": len(given),
        "actions": dict(zip(ACTIONS, torch.bincount(outcome.action, minlength=len(ACTIONS)).tolist(), strict=True)),
        "reasons": dict(zip(REASONS, outcome.reasons.sum(0).tolist(), strict=True)),
        "changed": int(changed.sum()),
        "newly_labelled": int((~labelled).sum()),
        "label_issues": int(outcome.is_issue[training].sum()),
        "noise_rate": noise_rate,
        "noise_range": noise_range,
        "remaining_noise_rate": remaining,
        "assessment": asdict(fit.assessment),
        "adapted": fit.adapted and asdict(fit.adapted),
        "suggests_adapting": remaining >= WORTH_ADAPTING and not fit.adapted and can_adapt(job),
        "classes": names,
        "placeholders": job.classes.spell(placeholders.nonzero()[:, 0]),
        "shrunk": job.classes.spell(shrunk[(after / before)[shrunk].argsort(stable=True)]),
        "rows_before": before.tolist(),
        "rows_after": after.tolist(),
        "rows_unchanged": unchanged.tolist(),
        "confusions": [
            {"given": names[old], "label": names[new], "rows": rows}
            for (old, new), rows in moves.most_common(MOST_LISTED)
        ],
        "copies": _copies(job, outcome),
        "sources": [asdict(source) for source in fit.sources[:MOST_LISTED]],
        "skipped": {listing.ids[row]: reason for row, reason in listing.problems.items()},
        "held_out": _held_out(job, outcome),
        "settings": settings,
        "inputs": _inputs(job),
    }


def _noise(fit: Fit, outcome: Outcome, rows: Tensor) -> tuple[float, list[float] | None]:
    """The share of these rows' given labels that were wrong, and a range for it."""
    doubt, assessment = 1 - outcome.quality[rows].double(), fit.assessment
    rate, ends = float(doubt.mean().nan_to_num()), fit.posterior.noise_range
    if assessment.keeps_given and assessment.before:
        ends = (1 - assessment.before.high, 1 - assessment.before.low)
    if ends is None or not len(doubt):
        return round(rate, 6), None
    # The range is about the unverified rows. The verified ones are known.
    low, high = (float(torch.where(outcome.action[rows] == TRUSTED, doubt, end).mean()) for end in ends)
    return round(rate, 6), [round(min(low, rate), 4), round(max(high, rate), 4)]


def _copies(job: Job, outcome: Outcome) -> dict[str, Any]:
    """A conflict is a group whose given labels differ."""
    standing, ids, labelled = job.roles.standing, job.inputs.data.listing.ids, outcome.given != UNLABELLED
    highest = outcome.given.scatter_reduce(0, standing, outcome.given, "amax")
    disputed = standing[labelled & (outcome.given != highest[standing])].unique()
    rows = torch.isin(standing, disputed[:MOST_LISTED]).nonzero()[:, 0]
    groups: dict[int, dict[str, str]] = defaultdict(dict)
    for row, first, label in zip(
        rows.tolist(), standing[rows].tolist(), outcome.classes.spell(outcome.given[rows]), strict=True
    ):
        groups[first][ids[row]] = label
    shared = outcome.classes.spell(outcome.label[list(groups)])
    return {
        "groups": len(standing[job.roles.is_copy].unique()),
        "in_conflict": len(disputed),
        "conflicts": [{"label": label, "given": given} for label, given in zip(shared, groups.values(), strict=True)],
    }


def _held_out(job: Job, outcome: Outcome) -> dict[str, Any] | None:
    if not (rows := job.roles.held_out & ~job.roles.dropped).any():
        return None
    codes = torch.cat([outcome.given[rows], outcome.label[rows]]).unique()
    suspect = int((rows & outcome.is_issue & (outcome.action == REVIEW)).sum())
    return {
        "rows": int(rows.sum()),
        "suspect": suspect,
        "unknown_classes": outcome.classes.spell(codes[codes >= len(job.classes)]),
    }


def _inputs(job: Job) -> dict[str, Any]:
    data, problem, pictures = job.inputs.data, job.problem, job.inputs.pictures
    images = pictures[0].absolute if pictures else data.images
    parts = (data.fingerprint, job.classes.names, problem.given, problem.trusted.rows, problem.trusted.labels)
    return {
        "fingerprint": formats.fingerprint(*parts),
        "features": data.fingerprint,
        "features_file": str(Path(data.matrix.name).resolve()),
        "ids": formats.fingerprint(data.listing.ids),
        "width": data.matrix.shape[1],
        "encoder": asdict(data.encoder) if data.encoder else None,
        "images": str(images) if images else None,
        "table": data.table.to_json() if data.table else None,
        "label_column": data.asked.get("label_column"),
    }
