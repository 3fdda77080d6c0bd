"""`dmlp purify`: repair the labels."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from dmlp_cli.data.images.listing import Listing, with_splits
from dmlp_cli.data.new_classes import check_moves
from dmlp_cli.data.stored import purified as folder_format
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.stored.matrix import Matrix
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.data.tables.records import as_text
from dmlp_cli.data.verdicts import Verdict
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device
from dmlp_cli.paths import PathLike, optional_path, path_list
from dmlp_cli.progress import Reporter
from dmlp_cli.purifier.assessment import assess
from dmlp_cli.purifier.auto.loop import fit_classifier, purify_auto
from dmlp_cli.purifier.decisions import ACTIONS, SKIPPED, decide
from dmlp_cli.purifier.held_out import with_held_out
from dmlp_cli.purifier.job import Job, Naming, build_job, load_job, warn_of_placeholders
from dmlp_cli.purifier.paper import purify_paper
from dmlp_cli.purifier.problem import UNLABELLED, Posterior
from dmlp_cli.purifier.summary import summarise
from dmlp_cli.review.pages import write_report
from dmlp_cli.settings import PaperSettings, TableOptions

Preset = Literal["auto", "paper"]


def purify(
    features: PathLike = "feats.safetensors",
    *,
    val: PathLike | Sequence[PathLike] | None = None,
    labels: PathLike | None = None,
    val_features: PathLike | None = None,
    unlabelled: Sequence[str] = (),
    new_classes: Sequence[str] = (),
    preset: Preset = "auto",
    paper: PaperSettings = PaperSettings(),
    out: PathLike = "purified",
    images: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    check_order: bool = True,
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> Purified:
    """Purify the labels of a features file, with the trusted labels in `val`, and write the folder `out`."""
    out, val, labels, val_features = Path(out), path_list(val), optional_path(labels), optional_path(val_features)
    with writing.sole_writer(out):
        writing.check_replaceable(out, folder_format.FILES, overwrite, [Path(features), labels, val_features, *val])
        naming = Naming(new_classes, unlabelled)
        job = load_job(Path(features), labels, val, val_features, images, tables, check_order, naming, reporter)
        purified, posterior = solve(job, preset, paper, seed, device, reporter)
        purified, likeliest = with_held_out(purified, job, posterior, seed)
        if pictures := job.pictures:
            purified.summary["inputs"]["images"] = str(pictures[0].place.resolve())
            purified = replace(purified, files=pictures[1])

        soft_labels = {"classes": likeliest.int(), "probabilities": job.data.spread(posterior.top_probabilities, 0)}
        writers = folder_format.writers(purified, soft_labels, {"weight": posterior.weight, "bias": posterior.bias})
        writers[folder_format.REPORT] = lambda path: write_report(path, purified, likeliest, pictures)
        writing.write_files(out, writers, overwrite)
    return purified


def purify_arrays(
    features: ArrayLike | Tensor,
    labels: Sequence[object] | ArrayLike,
    trusted: dict[int, object] | None = None,
    *,
    unlabelled: Sequence[object] = (),
    new_classes: Sequence[object] = (),
    seed: int = 0,
    device: str | None = None,
) -> Purified:
    """Purify in memory. `trusted` maps randomly drawn row numbers to their verified labels; None means unlabelled."""
    matrix = Matrix.of_array(features if isinstance(features, Tensor) else np.asarray(features), "features")
    names = [as_text(label) for label in np.asarray(labels, dtype=object).tolist()]
    if len(names) != matrix.shape[0]:
        raise DmlpError(f"features has {matrix.shape[0]:,} rows and labels has {len(names):,}.")
    verdicts = {int(row): Verdict(as_text(np.asarray(label).item()), True) for row, label in (trusted or {}).items()}
    if wrong := [row for row, verdict in verdicts.items() if not (0 <= row < len(names) and verdict.label)]:
        raise DmlpError(f"trusted[{wrong[0]}] must be a label for one of the rows 0 to {len(names) - 1}.")
    data = FeatureSet(matrix, Listing(list(map(str, range(len(names)))), names), matrix.fingerprint())
    job = build_job(data, verdicts, Naming([*map(as_text, new_classes)], [*map(as_text, unlabelled)]), Reporter())
    return solve(job, "auto", PaperSettings(), seed, device, Reporter())[0]


def solve(
    job: Job, preset: Preset, paper: PaperSettings, seed: int, device: str | None, reporter: Reporter
) -> tuple[Purified, Posterior]:
    if preset not in ("auto", "paper"):
        raise DmlpError(f"Unknown preset {preset!r}. Use auto or paper.")
    if preset == "auto" and paper != PaperSettings():
        raise DmlpError("Algorithm 1's settings apply only with --preset paper. The default preset chooses its own.")
    problem, listing, place = job.problem, job.data.listing, choose_device(device)
    with reporter.task("Purifying", 1) as advance, torch.inference_mode():
        if preset == "auto":
            posterior = purify_auto(problem, place, seed, on_progress=advance)
        else:
            posterior = purify_paper(problem, paper, place, seed, advance)
    assessment = assess(problem, posterior.held_out, posterior.trusted_bias)
    decisions = decide(problem, posterior, assessment)
    check_moves(job.classes, problem.given, decisions.label, job.confirmed)
    warn_of_placeholders(job, posterior.placeholders, reporter)
    posterior = posterior.agreeing_with(decisions.label, decisions.confidence, assessment.keeps_given)
    if assessment.keeps_given:
        with torch.inference_mode():
            weight, bias = fit_classifier(problem, decisions.label, place, seed)
        posterior = replace(posterior, weight=weight, bias=bias)

    labels, given, predicted = (
        job.classes.spell(job.data.spread(codes, UNLABELLED))
        for codes in (decisions.label, problem.given, decisions.predicted)
    )
    for row in listing.problems:
        labels[row] = given[row] = listing.labels[row]
    quality = torch.where(problem.given == UNLABELLED, torch.nan, decisions.label_quality)
    settings = {"preset": preset, "seed": seed} | (asdict(paper) if preset == "paper" else {})
    return Purified(
        ids=listing.ids,
        labels=labels,
        given_labels=given,
        confidence=job.data.spread(decisions.confidence, torch.nan),
        label_quality=job.data.spread(quality, torch.nan),
        is_label_issue=job.data.spread(decisions.is_issue, False),
        actions=list(map(ACTIONS.__getitem__, job.data.spread(decisions.action, SKIPPED).tolist())),
        predicted_labels=predicted,
        extra=with_splits(listing.extra, listing.splits),
        files=listing.files,
        summary=summarise(job, posterior, decisions, assessment, settings),
    ), posterior
