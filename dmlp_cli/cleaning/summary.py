"""summary.json: what a run did, in counts."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dmlp_cli.cleaning.adapted import can_adapt
from dmlp_cli.cleaning.changes import placeholders_of
from dmlp_cli.cleaning.decision import RELABEL, REVIEW, TRUSTED, Decisions
from dmlp_cli.cleaning.fitting import Fit
from dmlp_cli.cleaning.job import Job
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.purified import ACTIONS, REASONS
from dmlp_cli.purifier.assessment import FEWEST_ROWS, verdicts_to_narrow
from dmlp_cli.purifier.problem import UNLABELLED
from dmlp_cli.tensors import mask_of
from dmlp_cli.terms import RULE_MEANINGS

MOST_LISTED = 2000
# A class is named as shrunk if it keeps less than this share of its rows, and lost at least this many.
SHRUNK_BELOW, FEWEST_LOST = 0.6, 5
# With this share of labels still in doubt, the features look like the limit.
WORTH_ADAPTING = 0.06


def summarise(job: Job, fit: Fit, settings: dict[str, Any]) -> dict[str, Any]:
    listing, names = job.inputs.data.listing, job.classes.names
    training, decisions = job.rows.is_training, fit.decisions
    given, label, action = job.rows.given[training], decisions.label[training], decisions.action[training]
    labelled = given != UNLABELLED
    changed = labelled & (label != given)
    moves = Counter(zip(given[changed].tolist(), label[changed].tolist(), strict=True))
    before, after, unchanged = (
        torch.bincount(codes, minlength=len(names)) for codes in (given[labelled], label, label[label == given])
    )
    placeholders = placeholders_of(job.problem, fit.posterior)
    shrunk = ((after < SHRUNK_BELOW * before) & (before - after >= FEWEST_LOST) & ~placeholders).nonzero()[:, 0]
    noise_rate, noise_range = _noise(fit, training.nonzero()[:, 0][labelled & ~placeholders[given]])
    remaining = round(float(1 - decisions.confidence[decisions.weight > 0].double().mean().nan_to_num(1)), 6)
    adapted = {"weight": round(fit.posterior.stacking_weights[-1], 3)} if job.problem.scores else None
    return formats.stamp("purified") | {
        "rows": len(listing),
        "training_rows": len(given),
        "actions": _counted(decisions.action, ACTIONS),
        "reasons": dict(zip(REASONS, decisions.reasons.sum(0).tolist(), strict=True)),
        "rules": _counted(decisions.rule, RULE_MEANINGS),
        "changed": int((changed & (action == RELABEL)).sum()),
        "newly_labelled": int((~labelled & (action == RELABEL)).sum()),
        "proposed": int(((label != given) & (action == REVIEW)).sum()),
        "suspect": int(((label == given) & decisions.is_issue[training]).sum()),
        "corrected": int(((label != given) & (action == TRUSTED)).sum()),
        "label_issues": int(decisions.is_issue[training].sum()),
        "noise_rate": noise_rate,
        "noise_range": noise_range,
        "spot_checks": _spot_checks(job, fit, noise_range),
        "remaining_noise_rate": remaining,
        "assessment": asdict(fit.assessment),
        "adapted": adapted,
        "suggests_adapting": remaining >= WORTH_ADAPTING and not adapted and can_adapt(job),
        "classes": names,
        "placeholders": job.classes.spell(placeholders.nonzero()[:, 0]),
        "shrunk": job.classes.spell(shrunk[(after / before)[shrunk].argsort(stable=True)]),
        "indistinct_classes": [[names[first], names[second]] for first, second in decisions.indistinct[:MOST_LISTED]],
        "rows_before": before.tolist(),
        "rows_after": after.tolist(),
        "rows_unchanged": unchanged.tolist(),
        "confusions": [
            {"given": names[old], "label": names[new], "rows": rows}
            for (old, new), rows in moves.most_common(MOST_LISTED)
        ],
        "copies": _copies(job, decisions),
        "groups": _groups(job),
        "sources": [asdict(supplier) for supplier in fit.suppliers[:MOST_LISTED]],
        "skipped": {listing.ids[row]: reason for row, reason in listing.problems.items()},
        "held_out": _held_out(job, decisions),
        "settings": settings,
        "inputs": _inputs(job),
    }


def _counted(numbers: Tensor, names: Collection[str]) -> dict[str, int]:
    return dict(zip(names, torch.bincount(numbers, minlength=len(names)).tolist(), strict=True))


def _noise(fit: Fit, rows: Tensor) -> tuple[float, list[float] | None]:
    """The share of these rows' given labels that were wrong, and a range for it."""
    doubt, assessment = 1 - fit.decisions.given_probability[rows].double(), fit.assessment
    rate, ends = float(doubt.mean().nan_to_num()), fit.posterior.noise_range
    if assessment.keeps_given and assessment.before:
        ends = (1 - assessment.before.high, 1 - assessment.before.low)
    if ends is None or not len(doubt):
        return round(rate, 6), None
    # The range is about the unverified rows. The verified ones are known.
    low, high = (float(torch.where(fit.decisions.action[rows] == TRUSTED, doubt, end).mean()) for end in ends)
    return round(rate, 6), [round(min(low, rate), 4), round(max(high, rate), 4)]


def _spot_checks(job: Job, fit: Fit, noise_range: list[float] | None) -> dict[str, int]:
    """How many more verdicts on random rows would narrow the range, and how many would let the gain be measured."""
    left, sampled = int((job.problem.untrusted & job.problem.fitted).sum()), fit.assessment.rows
    low, high = noise_range or (0, 0)
    return {
        "to_narrow": min(left, verdicts_to_narrow(low, high, sampled)),
        "to_measure": min(left, max(0, FEWEST_ROWS - sampled)),
    }


def _copies(job: Job, decisions: Decisions) -> dict[str, Any]:
    """A conflict is a set of near-duplicates whose given labels differ."""
    first, given, ids, spell = job.rows.duplicate_of, job.rows.given, job.inputs.data.listing.ids, job.all_classes.spell
    disputed = first[(given != UNLABELLED) & (given != given.scatter_reduce(0, first, given, "amax")[first])].unique()
    rows, sets = torch.isin(first, disputed[:MOST_LISTED]).nonzero()[:, 0], defaultdict[int, dict[str, str]](dict)
    for row, representative, label in zip(rows.tolist(), first[rows].tolist(), spell(given[rows]), strict=True):
        sets[representative][ids[row]] = label
    shared = spell(decisions.label[list(sets)])
    return {
        "groups": int((torch.bincount(first) > 1).sum()),
        "in_conflict": len(disputed),
        "conflicts": [{"label": label, "given": given} for label, given in zip(shared, sets.values(), strict=True)],
    }


def _groups(job: Job) -> dict[str, Any]:
    rows, sizes = job.rows, torch.bincount(job.rows.groups)
    trains = rows.is_training & ~rows.is_spared
    crossing = rows.is_held_out & ~rows.is_rejected & mask_of(len(rows), rows.groups[trains])[rows.groups]
    return {
        "count": int((sizes > 1).sum()),
        "rows": int(sizes[sizes > 1].sum()),
        "column": job.group_column,
        "held_out_with_relatives": int(crossing.sum()),
        "leaks_kept": int((rows.is_leak & trains).sum()),
    }


def _held_out(job: Job, decisions: Decisions) -> dict[str, Any] | None:
    if not (rows := job.rows.is_held_out & ~job.rows.is_rejected).any():
        return None
    codes = torch.cat([job.rows.given[rows], decisions.label[rows]]).unique()
    return {
        "rows": int(rows.sum()),
        "suspect": int((rows & decisions.is_issue & (decisions.action == REVIEW)).sum()),
        "unknown_classes": job.all_classes.spell(codes[codes >= len(job.classes)]),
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
        "annotations": data.asked.get("annotations"),
    }
