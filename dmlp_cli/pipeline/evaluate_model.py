"""`dmlp evaluate` for a model: score its predictions on labelled images or features."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch

from dmlp_cli.data.matching import codes_among
from dmlp_cli.data.stored.matrix import Matrix
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.networks.trained_on import count_trained_on, hash_images, hash_rows
from dmlp_cli.paths import PathLike, optional_path
from dmlp_cli.pipeline.predict import classify
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions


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
    """How many of the test rows the model was trained on."""


def evaluate_model(
    images: PathLike | None = None,
    *,
    model: PathLike = "model",
    features: PathLike | None = None,
    labels: PathLike | None = None,
    device: str | None = None,
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> ModelScores:
    """Classes match by name. Rows of a class that the model does not know count as wrong."""
    found = classify(images, features, optional_path(labels), Path(model), device, tables, reporter, class_folders=True)
    truth, names = codes_among(found.classes, found.listing.labels, "The test labels", reporter)
    scored = (truth >= 0) & (found.top_classes[:, 0] >= 0)
    if not scored.any():
        raise DmlpError(f"{images or features} has no labels to score against. Use class folders, or pass --labels.")
    if unknown := names[len(found.classes) :]:
        reporter.warn(f"The model does not know the test classes {some_of(unknown)}. Their rows count as wrong.")
    source = found.source
    hashes = hash_rows(source) if isinstance(source, Matrix) else hash_images(source, found.listing.files or [])
    if trained_on := count_trained_on(Path(model), hashes[scored]):
        reporter.warn(f"The model was trained on {trained_on:,} of these test images, so the scores are too high.")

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
    return ModelScores(
        len(truth), sum(hits) / len(truth), sum(recalls) / len(recalls), top5, per_class, confusion, trained_on
    )


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
