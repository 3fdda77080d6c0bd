"""summary.json: what a run did, in counts."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dmlp_cli.data.stored import formats
from dmlp_cli.purifier.assessment import Assessment
from dmlp_cli.purifier.decisions import ACTIONS, SKIPPED, Decisions
from dmlp_cli.purifier.job import Job
from dmlp_cli.purifier.problem import OUTSIDE, UNLABELLED, Posterior

CONFUSIONS_KEPT = 2000
# A class shrank a lot if it keeps less than this share of its rows, and lost at least this many.
SHRUNK_BELOW, FEWEST_LOST = 0.6, 5


def summarise(
    job: Job, posterior: Posterior, decisions: Decisions, assessment: Assessment, settings: dict[str, Any]
) -> dict[str, Any]:
    data, problem, names = job.data, job.problem, job.classes.names
    given, label, labelled = problem.given, decisions.label, problem.given != UNLABELLED
    actions = torch.bincount(data.spread(decisions.action, SKIPPED), minlength=len(ACTIONS))
    changed = labelled & (label != given)
    moves = Counter(zip(given[changed].tolist(), label[changed].tolist(), strict=True))
    content = formats.fingerprint(data.fingerprint, names, given, problem.trusted.rows, problem.trusted.labels)
    before, after, unchanged = (
        torch.bincount(codes, minlength=len(names)) for codes in (given[labelled], label, label[label == given])
    )
    placeholders = (
        torch.zeros(len(names), dtype=torch.bool) if posterior.placeholders is None else posterior.placeholders
    )
    shrunk = ((after < SHRUNK_BELOW * before) & (before - after >= FEWEST_LOST) & ~placeholders).nonzero()[:, 0]
    noise_rate, noise_range = _noise(job, posterior, decisions, assessment, labelled & ~placeholders[given])
    return formats.stamp("purified") | {
        "rows": len(data.listing),
        "actions": dict(zip(ACTIONS, actions.tolist(), strict=True)),
        "changed": int(changed.sum()),
        "newly_labelled": int((~labelled).sum()),
        "label_issues": int(decisions.is_issue.sum()),
        "noise_rate": noise_rate,
        "noise_range": noise_range,
        "remaining_noise_rate": round(float(1 - decisions.confidence.double().mean()), 6),
        "assessment": asdict(assessment),
        "classes": names,
        "placeholders": job.classes.spell(placeholders.nonzero()[:, 0]),
        "shrunk": job.classes.spell(shrunk[(after / before)[shrunk].argsort(stable=True)]),
        "rows_before": before.tolist(),
        "rows_after": after.tolist(),
        "rows_unchanged": unchanged.tolist(),
        "confusions": [
            {"given": names[old], "label": names[new], "rows": rows}
            for (old, new), rows in moves.most_common(CONFUSIONS_KEPT)
        ],
        "skipped": {data.listing.ids[row]: reason for row, reason in data.listing.problems.items()},
        "held_out": None,
        "settings": settings,
        "inputs": {
            "fingerprint": content,
            "features": data.fingerprint,
            "features_file": str(Path(data.matrix.name).resolve()),
            "ids": formats.fingerprint(data.listing.ids),
            "width": data.matrix.shape[1],
            "encoder": asdict(data.encoder) if data.encoder else None,
            "images": str(data.images) if data.images else None,
            "table": data.table.to_json() if data.table else None,
            "label_column": data.asked.get("label_column"),
        },
    }


def _noise(
    job: Job, posterior: Posterior, decisions: Decisions, assessment: Assessment, counted: Tensor
) -> tuple[float, list[float] | None]:
    """The share of the given labels that were wrong, and a range for it."""
    doubt, rows = (1 - decisions.label_quality.double())[counted], job.problem.trusted.rows
    rate, ends = float(doubt.mean().nan_to_num()), posterior.noise_range
    if assessment.keeps_given and assessment.before:
        ends = (1 - assessment.before.high, 1 - assessment.before.low)
    if ends is None or not len(doubt):
        return round(rate, 6), None
    # The range is about the unverified rows. The verified ones are known.
    verified = torch.zeros_like(counted).index_fill_(0, rows[rows != OUTSIDE], True)[counted]
    low, high = (float(torch.where(verified, doubt, end).mean()) for end in ends)
    return round(rate, 6), [round(min(low, rate), 4), round(max(high, rate), 4)]
