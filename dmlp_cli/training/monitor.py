"""Accuracy on a user's own images after each epoch. Nothing is chosen by it."""

from collections.abc import Callable
from pathlib import Path

import torch

from dmlp_cli.data.images.listing import Listing, list_images
from dmlp_cli.data.images.sources import Images, open_images
from dmlp_cli.data.matching import codes_among
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.network import Network
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions
from dmlp_cli.specs import Preprocessing
from dmlp_cli.training.image_store import ImageStore


def list_monitor(folder: Path, labels: Path | None, tables: TableOptions, reporter: Reporter) -> tuple[Images, Listing]:
    images = open_images(folder)
    listing = list_images(images, read_table(labels, tables, reporter) if labels else None, reporter, tables)
    if not any(listing.labels):
        raise DmlpError(f"The images in {folder} have no labels. Use class folders, or pass --monitor-labels.")
    return images, listing


def accuracy_monitor(
    folder: Images,
    listing: Listing,
    classes: list[str],
    preprocessing: Preprocessing,
    device: torch.device,
    reporter: Reporter,
) -> Callable[[Network], dict[str, float]]:
    store = ImageStore.load(folder, listing.files or listing.ids, preprocessing, device, reporter)
    truth = codes_among(classes, listing.labels, f"The labels of {folder.place}", reporter)[0]
    rows = store.readable()
    rows = rows[truth[rows] >= 0]
    return lambda network: {
        "monitor_accuracy": round(float((store.outputs(network, rows).argmax(1) == truth[rows]).double().mean()), 6)
    }
