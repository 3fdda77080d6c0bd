"""`dmlp predict`: label new images, or their features, with a trained model."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from dmlp_cli.data.images.listing import Listing, list_images, warn_of_problems
from dmlp_cli.data.images.sources import Folder, Images, open_images
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.feature_file import check_same_encoder, open_features
from dmlp_cli.data.stored.matrix import Matrix
from dmlp_cli.data.stored.purified import as_decimals
from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device, fast_dtype
from dmlp_cli.networks.inference import batches_of, decoded_images
from dmlp_cli.networks.models import Model, load_model
from dmlp_cli.networks.provenance import warn_if_older
from dmlp_cli.paths import PathLike, optional_path
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions
from dmlp_cli.tensors import chunks

TOP = 5
# bfloat16 moves a logit by a few hundredths of the logits' range, so closer calls are made again in float32.
CLOSE_CALL = 0.04


@dataclass(frozen=True)
class Predictions:
    listing: Listing
    classes: list[str]
    top_classes: Tensor
    """(rows, up to 5), most likely first; -1 for a row in `listing.problems`."""
    confidence: Tensor
    source: Images | Matrix
    sketches: Matrix | None = None

    @property
    def labels(self) -> list[str]:
        return list(map([*self.classes, ""].__getitem__, self.top_classes[:, 0].tolist()))


def predict(
    images: PathLike | None = None,
    *,
    model: PathLike = "model",
    features: PathLike | None = None,
    labels: PathLike | None = None,
    out: PathLike | None = "predictions.csv",
    device: str | None = None,
    overwrite: bool = False,
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> Predictions:
    """Label one image, every image in a folder or every row of a features file, and write `out` unless it is None."""
    out, labels = optional_path(out), optional_path(labels)
    with writing.sole_writer(out, is_folder=False) if out else nullcontext():
        if out:
            inputs = [labels, optional_path(features), optional_path(images)]
            writing.check_replaceable(out.parent, [out.name], overwrite, inputs)
        found = classify(images, features, labels, Path(model), device, tables, reporter, class_folders=False)
        if out:
            columns = {"id": found.listing.ids, "label": found.labels, "confidence": as_decimals(found.confidence)}
            writing.write_files(out.parent, {out.name: lambda path: write_csv(path, columns)}, overwrite)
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
) -> Predictions:
    if (images is None) == (features is None):
        raise DmlpError("Pass either a folder of images or --features, and not both.")
    place, table = choose_device(device), read_table(labels, tables, reporter) if labels else None
    source: Images | Matrix
    sketches = None
    if images is None:
        model = load_model(model_folder, backbone=False)
        if model.architecture and not model.frozen_on:
            raise DmlpError(f"{model_folder} was trained on images, so it takes a folder of images and not --features.")
        data = open_features(Path(features or ""), table, reporter, "--labels" if class_folders else None)
        check_same_encoder(data, model.frozen_on, model.head.in_features, f"the features of {model_folder}")
        source, listing, sketches = data.matrix, data.listing, data.sketches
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
        model = load_model(model_folder)
    warn_if_older(model_folder, model.training, reporter)
    return run_model(model, source, listing, place, reporter, sketches)


@torch.inference_mode()
def run_model(
    model: Model,
    source: Images | Matrix,
    listing: Listing,
    device: torch.device,
    reporter: Reporter,
    sketches: Matrix | None = None,
) -> Predictions:
    if isinstance(source, Matrix):
        head = model.head.to(device)
        parts = chunks(len(listing), max(head.in_features, head.out_features), device)
        tops = [_top(head(source[part].to(device).float())) for part in parts]
    else:
        listing, tops, sketches = _classify_images(model, source, listing, device, reporter)
    top_classes, confidence = (torch.cat(column) for column in zip(*tops, strict=True))
    top_classes[list(listing.problems)], confidence[list(listing.problems)] = -1, torch.nan
    warn_of_problems(listing, reporter)
    return Predictions(listing, model.classes, top_classes, confidence, source, sketches)


def _classify_images(
    model: Model, folder: Images, listing: Listing, device: torch.device, reporter: Reporter
) -> tuple[Listing, list[tuple[Tensor, Tensor]], Matrix]:
    network = model.network.on(device)
    assert model.encoder
    preprocessing, tops, sketches, done = model.encoder.preprocessing, [], [], 0
    problems: dict[int, str] = {}
    batches = batches_of(listing.files or listing.ids, preprocessing.size, device)
    with reporter.task("Predicting", len(listing), "images") as advance:
        for images, failed, sketched in decoded_images(folder, batches, preprocessing, device):
            logits = network(images)
            if fast_dtype(device) != torch.float32:
                first, second = logits.topk(2).values.T
                close = (first - second < CLOSE_CALL * (1 + logits.abs().amax(1))).nonzero()[:, 0]
                if len(close):
                    logits[close] = network.head(network.embed(images[close]))
            tops.append(_top(logits))
            sketches.append(sketched)
            problems |= {done + position: reason for position, reason in failed.items()}
            done += len(images)
            advance(done)
    return (
        replace(listing, problems=problems | listing.problems),
        tops,
        Matrix.of_array(torch.cat(sketches), "the sketches"),
    )


def _top(logits: Tensor) -> tuple[Tensor, Tensor]:
    top = logits.softmax(1).topk(min(TOP, logits.shape[1]))
    return top.indices.cpu(), top.values[:, 0].cpu()
