"""`dmlp evaluate` for a model: score its predictions on labelled images or features."""

from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from dmlp_cli.data import splits
from dmlp_cli.data.classes import Classes
from dmlp_cli.data.freshness import check_current
from dmlp_cli.data.images.contents import DIGEST_COLUMN
from dmlp_cli.data.images.listing import Listing
from dmlp_cli.data.images.locating import locate_images
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.matching import codes_among
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.matrix import Matrix
from dmlp_cli.data.stored.purified import LEFT_OUT, as_decimals, check_not_a_result, read_purified
from dmlp_cli.data.stored.purified_features import purified_features
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.errors import DmlpError, listed, some_of
from dmlp_cli.hardware import choose_device
from dmlp_cli.networks.folders import read_config
from dmlp_cli.networks.models import load_model
from dmlp_cli.networks.provenance import purified_folder, warn_if_older
from dmlp_cli.networks.trained_copies import find_trained_copies
from dmlp_cli.networks.trained_on import hash_images, hash_rows, is_trained_on
from dmlp_cli.paths import PathLike, optional_path
from dmlp_cli.pipeline.predict import Predictions, classify, run_model
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions
from dmlp_cli.terms import describe_crossing


@dataclass(frozen=True)
class ClassScores:
    rows: int
    precision: float | None
    recall: float | None
    f1: float | None


@dataclass(frozen=True)
class ModelScores:
    rows: int
    accuracy: float
    balanced_accuracy: float
    """The mean recall of the classes in the test set."""
    top5_accuracy: float
    per_class: dict[str, ClassScores]
    confusion: dict[str, dict[str, int]]
    """Counts by true class, then by predicted class. Zeros are left out."""
    trained_on: int
    """How many of the test rows the model was trained on, as they are or as copies."""
    copies: dict[str, str]
    """Their ids, each with that of the training image, or a blank if it is unknown."""
    accuracy_without_copies: float | None
    suspect: int | None = None
    """On the data set's own held-out split: how many of its labels dmlp purify doubts."""
    accuracy_on_others: float | None = None
    """Without the suspect rows. It flatters the model, as `accuracy` wrongs it."""
    disagreements: Path | None = None


def evaluate_model(
    images: PathLike | None = None,
    *,
    model: PathLike = "model",
    features: PathLike | None = None,
    labels: PathLike | None = None,
    out: PathLike = "disagreements.csv",
    device: str | None = None,
    overwrite: bool = False,
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> ModelScores:
    """With no images or features, score the data set's own held-out split, and write the disagreements to `out`."""
    if images is None and features is None and labels is None:
        check_not_a_result(Path(out))
        with writing.sole_writer(Path(out), is_folder=False):
            writing.check_replaceable(Path(out).parent, [Path(out).name], overwrite)
            return _score_own_split(Path(model), Path(out), device, overwrite, tables, reporter)
    found = classify(images, features, optional_path(labels), Path(model), device, tables, reporter, class_folders=True)
    if rows := splits.rows_to_score(found.listing.splits, found.listing.labels):
        reporter.note(f"{images or features} has splits, so only its {len(rows):,} held-out rows are scored.")
        chosen = set(rows)
        shown = [label if row in chosen else "" for row, label in enumerate(found.listing.labels)]
        found = replace(found, listing=replace(found.listing, labels=shown))
    return _score(found, Path(model), images or features, reporter)


def _score_own_split(
    model_folder: Path, out: Path, device: str | None, overwrite: bool, tables: TableOptions, reporter: Reporter
) -> ModelScores:
    model = load_model(model_folder, backbone=False)
    folder = purified_folder(model_folder, model.training)
    purified = read_purified(folder, tables.encoding)
    warn_if_older(model_folder, model.training, reporter)
    check_current(purified, folder, reporter)
    if crossing := describe_crossing(purified.summary):
        reporter.warn(crossing)
    labels = [
        "" if action in LEFT_OUT else label for label, action in zip(purified.labels, purified.actions, strict=True)
    ]
    if not (rows := splits.rows_to_score(purified.listing.splits, labels)):
        raise DmlpError(
            f"{folder} has no held-out split with labels. Pass a folder of test images, or --features and --labels."
        )

    def of_rows(column: list[str]) -> list[str]:
        return [column[row] for row in rows]

    source: Images | Matrix | None = None
    sketches = None
    listing = Listing(of_rows(purified.ids), of_rows(labels))
    if model.frozen_on == purified.encoder and (model.frozen_on or not model.architecture):
        with suppress(DmlpError) if model.architecture else nullcontext():  # the images will do
            source = purified_features(purified, folder).keeping(torch.tensor(rows))
            sketches = source.sibling("sketches") if purified.encoder else None
    if source is None:
        source, files = locate_images(purified.listing, purified.images, None)
        model, listing = load_model(model_folder), replace(listing, files=of_rows(files))
    found = run_model(model, source, listing, choose_device(device), reporter, sketches)
    scores = _score(found, model_folder, folder, reporter)

    scored, guess = found.top_classes[:, 0] >= 0, found.top_classes[:, 0]
    differs = scored & (Classes.extending(found.classes, listing.labels).codes(listing.labels) != guess)
    # A label that a person has since set is no longer in doubt.
    is_untouched = [purified.actions[row] != "trusted" and row not in purified.relabelled for row in rows]
    suspect = scored & purified.is_label_issue[rows] & torch.tensor(is_untouched)
    shown = differs.nonzero()[:, 0]
    shown = shown[found.confidence[shown].argsort(descending=True, stable=True)]
    columns = {"id": listing.ids, "label": [""] * len(rows), "given_label": listing.labels}
    columns |= {"predicted_label": found.labels, "confidence": as_decimals(found.confidence)}
    columns["is_label_issue"] = [str(flag).lower() for flag in suspect.tolist()]
    columns[DIGEST_COLUMN] = of_rows(purified.digests)
    columns = {name: [cells[at] for at in shown.tolist()] for name, cells in columns.items()}
    writing.write_files(out.parent, {out.name: lambda path: write_csv(path, columns)}, overwrite)
    others = scored & ~suspect
    on_others = _ratio(int((others & ~differs).sum()), int(others.sum()))
    return replace(scores, suspect=int(suspect.sum()), accuracy_on_others=on_others, disagreements=out)


def _score(found: Predictions, model: Path, subject: object, reporter: Reporter) -> ModelScores:
    """Classes match by name. Rows of a class that the model does not know count as wrong."""
    truth, names = codes_among(found.classes, found.listing.labels, "The test labels", reporter)
    scored = (truth >= 0) & (found.top_classes[:, 0] >= 0)
    if not scored.any():
        raise DmlpError(f"{subject} has no labels to score against. Use class folders, or pass --labels.")
    if unknown := names[len(found.classes) :]:
        reporter.warn(f"The model does not know the test classes {some_of(unknown)}. Their rows count as wrong.")
    copies = _copies_in_training(found, scored, model, reporter)
    unseen = scored.index_fill(0, torch.tensor(list(copies), dtype=torch.long), False)
    on_unseen = _ratio(int((found.top_classes[:, 0] == truth)[unseen].sum()), int(unseen.sum()))

    truth, top = truth[scored], found.top_classes[scored]
    guess = top[:, 0]
    sizes, guessed, hits = (
        torch.bincount(codes, minlength=len(names)).tolist() for codes in (truth, guess, truth[truth == guess])
    )
    per_class = {
        name: ClassScores(size, _ratio(hit, calls), _ratio(hit, size), _ratio(2 * hit, size + calls))
        for name, size, calls, hit in zip(names, sizes, guessed, hits, strict=True)
    }
    confusion: dict[str, dict[str, int]] = {}
    for (true, predicted), rows in sorted(Counter(zip(truth.tolist(), guess.tolist(), strict=True)).items()):
        confusion.setdefault(names[true], {})[names[predicted]] = rows
    recalls = [scores.recall for scores in per_class.values() if scores.recall is not None]
    top5 = float((top == truth[:, None]).any(1).double().mean())
    named = {found.listing.ids[row]: original for row, original in copies.items()}
    accuracy, balanced = sum(hits) / len(truth), sum(recalls) / len(recalls)
    return ModelScores(len(truth), accuracy, balanced, top5, per_class, confusion, len(copies), named, on_unseen)


def _copies_in_training(found: Predictions, scored: Tensor, model: Path, reporter: Reporter) -> dict[int, str]:
    source, rows = found.source, scored.nonzero()[:, 0]
    hashes = hash_rows(source) if isinstance(source, Matrix) else hash_images(source, found.listing.files or [])
    copies = dict.fromkeys((is_trained_on(model, hashes) & scored).nonzero()[:, 0].tolist(), "")
    features, sketches = source.keeping(rows) if isinstance(source, Matrix) else None, found.sketches
    training = read_config(model, "model")["dmlp"]["training"]
    if (near := find_trained_copies(model, training, features, sketches and sketches.keeping(rows))) is None:
        reporter.note("The features that the model was trained from are not at hand, so only exact copies are found.")
    copies |= {int(rows[at]): original for at, original in (near or {}).items()}
    if copies:
        lines = [found.listing.ids[row] + f", a copy of {name}" * bool(name) for row, name in sorted(copies.items())]
        reporter.warn(
            listed(f"The model was trained on {len(copies):,} of these test images, so the scores are too high:", lines)
        )
    return dict(sorted(copies.items()))


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
