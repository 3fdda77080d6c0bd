"""`dmlp pretrain`: learn an encoder from images alone."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dmlp_cli import processes, registry
from dmlp_cli.data import splits
from dmlp_cli.data.classes import Classes
from dmlp_cli.data.images.class_level import AmbiguousLevel
from dmlp_cli.data.images.listing import Listing, list_images, warn_of_problems
from dmlp_cli.data.images.sources import Folder, Shards, open_images
from dmlp_cli.data.images.survey import lfs_pointers, typical_side, value_range
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.writing import together
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device, mixed_precision
from dmlp_cli.networks.encoders import load_encoder, record_of
from dmlp_cli.networks.folders import encoder_writers
from dmlp_cli.networks.network import Network
from dmlp_cli.paths import PathLike
from dmlp_cli.progress import Reporter, Silent
from dmlp_cli.settings import DEFAULT_PRETRAIN_ENCODER, Optimisation, TableOptions, build_options
from dmlp_cli.specs import EncoderRequest
from dmlp_cli.tensors import random_order
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.image_store import ImageStore
from dmlp_cli.training.loop import fit, start_method
from dmlp_cli.training.optimisation import with_defaults
from dmlp_cli.training.output import OutputFolder
from dmlp_cli.training.probes import neighbour_accuracy, probe_accuracy

LARGEST_SMALL_IMAGE = 64
EPOCHS_FROM_SCRATCH, EPOCHS_CONTINUING = 200, 30
# Each image's negatives are the rest of its batch, so batches are larger than in supervised training.
BATCH_FACTOR = 2
MONITORED_ROWS, FEWEST_MONITORED, TIMES_MONITORED = 5000, 10, 10


@dataclass(frozen=True)
class PretrainResult:
    out: Path
    training: dict[str, Any]
    """The settings used, and the monitors' scores before and after."""


def pretrain(
    images: PathLike,
    *,
    method: str = "simclr",
    options: dict[str, Any] | None = None,
    encoder: str = DEFAULT_PRETRAIN_ENCODER,
    pretrained: bool | None = None,
    small_stem: bool | None = None,
    image_size: int | None = None,
    labels: PathLike | None = None,
    flip: bool = True,
    optimisation: Optimisation = Optimisation(),
    out: PathLike = "encoder",
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> PretrainResult:
    """Learn from every image that is not held out. Labels, from class folders or a table, feed only the monitors."""
    offer, place = registry.find("pretrainer", method), choose_device(device)
    own_options = build_options(offer.spec.options, options or {}, f"The method {method}")
    name, output = str(encoder), OutputFolder(Path(out), overwrite)
    output.check_not_encoder(name)
    with together(place, output.path, reporter) as reporter:
        folder = open_images(Path(images))
        files, names = _training_images(folder, labels, tables, reporter)
        lfs_pointers(folder, files)
        side = typical_side(folder, files)
        # A bare architecture starts from scratch; a name that points to weights continues from them.
        if pretrained is None:
            pretrained = "." in name or ":" in name or Path(name).is_dir()
        if small_stem is None:
            small_stem = not pretrained and (image_size or side) <= LARGEST_SMALL_IMAGE
        torch.manual_seed(seed)
        start, architecture = load_encoder(
            EncoderRequest(name, image_size, side, pretrained, small_stem, whole_picture=True)
        )
        start = start.reading(value_range(folder, files))
        if not any(parameter.requires_grad for parameter in start.module.parameters()):
            raise DmlpError(f"The encoder {name} has no weights to learn. Choose another --encoder.")
        size, epochs = start.preprocessing.size, EPOCHS_CONTINUING if pretrained else EPOCHS_FROM_SCRATCH
        settings = with_defaults(optimisation, start.module, pretrained, epochs, len(files), size, BATCH_FACTOR)
        training = {"method": method, "options": asdict(own_options), "encoder": name, "pretrained": pretrained}
        training |= {"image_size": size, "flip": flip, "seed": seed} | asdict(settings)
        fingerprint = formats.fingerprint(training, record_of(start, name).fingerprint, files, folder.sizes(files))

        if header := output.finished(fingerprint):
            reporter.note(f"{output.path} is up to date.")
            return PretrainResult(output.path, header["training"])
        output.make_way(fingerprint)

        store = ImageStore.load(folder, files, start.preprocessing, place, reporter)
        warn_of_problems(Listing(files, names, problems=store.problems), reporter)
        monitor = _monitor(store, Classes(names).codes(names), settings.epochs or 0)
        before = processes.on_first(lambda: monitor(Network(start).on(place).eval(), 0))
        reporter.note(
            f"Pretraining {name} with {method}, {'from its weights' if pretrained else 'from scratch'}, on "
            f"{len(files):,} images at {size} px for {settings.epochs} epochs on {place.type}."
        )
        driver = Driver(start, store, store.readable(), settings, flip=flip)
        learning = start_method(offer, own_options, driver, seed)
        history = fit(learning, driver, output.path, fingerprint, seed, monitor, reporter)
        training |= {"fingerprint": fingerprint, "before": before, "metrics": history[-1] if history else before}
        output.finish(
            lambda: encoder_writers(driver.networks[0].network.backbone, architecture, training), bool(history)
        )
    return PretrainResult(output.path, training)


def _training_images(
    images: Folder | Shards, labels: PathLike | None, tables: TableOptions, reporter: Reporter
) -> tuple[list[str], list[str]]:
    """Their files and labels."""
    # Images that the table leaves out are still learned from, so the listing's warning would mislead.
    try:
        listing = list_images(images, read_table(Path(labels), tables, reporter) if labels else None, Silent(), tables)
    except AmbiguousLevel:  # pretraining needs no labels
        listing = Listing(images.files, [""] * len(images.files), images.files)
    listed = listing.files or []
    held_out = {listed[row] for row in splits.held_out(listing.splits)}
    held_out |= {images.files[row] for row in splits.held_out(splits.find_splits({}, images.files))}
    if held_out:
        reporter.note(f"{len(held_out):,} held-out images are left out.")
    files, label_of = (
        [file for file in images.files if file not in held_out],
        dict(zip(listed, listing.labels, strict=True)),
    )
    return files, [label_of.get(file, "") for file in files]


def _monitor(store: ImageStore, labels: Tensor, epochs: int) -> Callable[[Network, int], dict[str, float]]:
    rows = store.readable()
    rows = rows[labels[rows] >= 0]
    rows = rows[random_order(len(rows))[:MONITORED_ROWS]]
    can_score = len(rows) >= FEWEST_MONITORED and len(labels[rows].unique()) > 1
    period = math.ceil(epochs / TIMES_MONITORED)

    def score(network: Network, done: int) -> dict[str, float]:
        if not can_score or (done != epochs and done % period):
            return {}
        with mixed_precision(store.device):
            features = store.outputs(network.embed, rows)
        scores = {"knn_accuracy": neighbour_accuracy(features, labels[rows])}
        return scores | ({"linear_accuracy": probe_accuracy(features, labels[rows])} if done == epochs else {})

    return score
