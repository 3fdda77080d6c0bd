"""`dmlp predict`: label new images, or their features, with a trained model."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from dmlp_cli.data.boxes.reading import Detection
from dmlp_cli.data.images.listing import Listing, list_images, warn_of_problems
from dmlp_cli.data.images.sources import Folder, Images, open_images
from dmlp_cli.data.images.survey import lfs_pointers
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.feature_file import check_same_encoder, open_features
from dmlp_cli.data.stored.matrix import Matrix
from dmlp_cli.data.stored.purified import as_decimals, check_not_a_result
from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device, fast_dtype
from dmlp_cli.networks.frozen import rounds_to_8_bits
from dmlp_cli.networks.inference import batches_of, run_on_images
from dmlp_cli.networks.models import Model, load_model
from dmlp_cli.networks.network import frozen_network
from dmlp_cli.networks.provenance import warn_if_older
from dmlp_cli.paths import PathLike, optional_path
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions
from dmlp_cli.tensors import chunks

TOP = 5
# Rounding moves a logit by a few hundredths of the logits' range, so closer calls are made again in float32.
CLOSE_CALL, CLOSE_CALL_IN_8_BITS = 0.04, 0.12


@dataclass(frozen=True)
class Predictions:
    listing: Listing
    classes: list[str]
    top_classes: Tensor
    """(rows, 5 or as many as were asked for), most likely first; -1 for a row in `listing.problems`."""
    top_probabilities: Tensor
    is_outlier: Tensor | None
    """Whether the image is like no class. None for a model of version 0.1.0."""
    source: Images | Matrix
    sketches: Matrix | None = None

    @property
    def labels(self) -> list[str]:
        return self.ranked(0)

    @property
    def confidence(self) -> Tensor:
        return self.top_probabilities[:, 0]

    def ranked(self, place: int) -> list[str]:
        return list(map([*self.classes, ""].__getitem__, self.top_classes[:, place].tolist()))

    def columns(self, top: int) -> dict[str, list[str]]:
        flags = (
            [""] * len(self.listing)
            if self.is_outlier is None
            else [str(flag).lower() for flag in self.is_outlier.tolist()]
        )
        columns = {
            "id": self.listing.ids,
            "label": self.labels,
            "confidence": as_decimals(self.confidence),
            "is_outlier": flags,
        }
        for place in range(1, min(top, len(self.classes))):
            columns[f"label_{place + 1}"] = self.ranked(place)
            columns[f"confidence_{place + 1}"] = as_decimals(self.top_probabilities[:, place])
        return columns


def predict(
    images: PathLike | None = None,
    *,
    model: PathLike = "model",
    features: PathLike | None = None,
    labels: PathLike | None = None,
    top: int = 1,
    out: PathLike | None = "predictions.csv",
    device: str | None = None,
    overwrite: bool = False,
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> Predictions:
    """Label one image, every image in a folder or every row of a features file, and write `out` unless it is None."""
    if top < 1:
        raise DmlpError(f"--top must be at least 1, not {top}.")
    out, labels = optional_path(out), optional_path(labels)
    with writing.sole_writer(out, is_folder=False) if out else nullcontext():
        if out:
            check_not_a_result(out)
            inputs = [labels, optional_path(features), optional_path(images)]
            writing.check_replaceable(out.parent, [out.name], overwrite, inputs)
        found = classify(images, features, labels, Path(model), device, tables, reporter, class_folders=False, top=top)
        if out:
            writing.write_files(out.parent, {out.name: lambda path: write_csv(path, found.columns(top))}, overwrite)
    return found


@torch.inference_mode()
def classify(
    images: PathLike | None,
    features: PathLike | None,
    labels: Path | None,
    model_folder: Path,
    device: str | None,
    tables: TableOptions,
    reporter: Reporter,
    class_folders: bool,
    top: int = TOP,
) -> Predictions:
    if (images is None) == (features is None):
        raise DmlpError("Pass either a folder of images or --features, and not both.")
    place, detection = choose_device(device), None
    if images and Path(images).is_dir() and load_model(model_folder, backbone=False).training.get("on_boxes"):
        detection = Detection.among(open_images(Path(images)), labels, tables)
    table = read_table(labels, tables, reporter) if labels and not detection else None
    source: Images | Matrix
    sketches = None
    if images is None:
        model = load_model(model_folder, backbone=False)
        if model.architecture and not model.frozen_on:
            raise DmlpError(f"{model_folder} was trained on images, so it takes a folder of images and not --features.")
        data = open_features(Path(features or ""), table, reporter, "--labels" if class_folders else None)
        check_same_encoder(data, model.frozen_on, model.head.in_features, f"the features of {model_folder}")
        source, listing, sketches = data.matrix, data.listing, data.sketches
    elif detection:
        (source, listing), model = detection.rows(reporter), load_model(model_folder)
    else:
        is_one = Path(images).is_file() and has_image_suffix(name := Path(images).name)
        source = Folder(Path(images).parent) if is_one else open_images(Path(images))
        if is_one and not (table or class_folders):
            listing = Listing([name], [""], [name])
        elif is_one:
            raise DmlpError(f"{images} is one image. Pass a folder of them.")
        elif table or class_folders:
            listing = list_images(source, table, reporter, tables)
        else:
            listing = Listing(source.files, [""] * len(source.files), source.files)
        listing = replace(listing, problems=listing.problems | lfs_pointers(source, listing.files or listing.ids))
        model = load_model(model_folder)
    warn_if_older(model_folder, model.training, reporter)
    return run_model(model, source, listing, place, reporter, sketches, top)


@torch.inference_mode()
def run_model(
    model: Model,
    source: Images | Matrix,
    listing: Listing,
    device: torch.device,
    reporter: Reporter,
    sketches: Matrix | None = None,
    top: int = TOP,
) -> Predictions:
    head, found = model.head.to(device), []

    def classify_rows(embeddings: Tensor) -> None:
        likeliest = head(embeddings).softmax(1).topk(min(max(TOP, top), head.out_features))
        is_odd = (
            model.typicality.is_outlier(embeddings.cpu()) if model.typicality else torch.zeros(len(embeddings)).bool()
        )
        found.append((likeliest.indices.cpu(), likeliest.values.cpu(), is_odd))

    if isinstance(source, Matrix):
        for part in chunks(len(listing), max(head.in_features, head.out_features), device):
            classify_rows(source.leading(head.in_features)[part].to(device).float())
    else:
        listing, sketches = _embed_images(model, source, listing, device, classify_rows, reporter)
    top_classes, probabilities, is_outlier = (torch.cat(column) for column in zip(*found, strict=True))
    for values, filler in ((top_classes, -1), (probabilities, torch.nan), (is_outlier, False)):
        values[list(listing.problems)] = filler
    warn_of_problems(listing, reporter)
    return Predictions(
        listing, model.classes, top_classes, probabilities, is_outlier if model.typicality else None, source, sketches
    )


def _embed_images(
    model: Model,
    folder: Images,
    listing: Listing,
    device: torch.device,
    take: Callable[[Tensor], None],
    reporter: Reporter,
) -> tuple[Listing, Matrix]:
    """Gives each batch's embeddings to `take`. Returns the listing with its unreadable images, and their sketches."""
    exact, encoder = model.network.on(device), model.encoder
    assert encoder
    quick, sketches, done = frozen_network(encoder, device), [], 0
    margin = (
        CLOSE_CALL_IN_8_BITS
        if rounds_to_8_bits(device) and encoder.shortcuts
        else CLOSE_CALL * (fast_dtype(device) != torch.float32)
    )
    problems: dict[int, str] = {}
    batches = batches_of(listing.files or listing.ids, encoder.preprocessing.size, device)

    def embed(images: Tensor) -> Tensor:
        embeddings = quick(images)[:, : model.head.in_features]
        first, second = (logits := exact.head(embeddings)).topk(2).values.T
        if len(close := (first - second < margin * (1 + logits.abs().amax(1))).nonzero()[:, 0]):
            embeddings[close] = exact.embed(images[close])
        return embeddings

    with reporter.task("Predicting", len(listing), "images") as advance:
        for embeddings, failed, sketched in run_on_images(embed, encoder, folder, batches, device):
            take(embeddings)
            sketches.append(sketched)
            problems |= {done + position: reason for position, reason in failed.items()}
            done += len(sketched)
            advance(done)
    return replace(listing, problems=problems | listing.problems), Matrix.of_array(torch.cat(sketches), "the sketches")
