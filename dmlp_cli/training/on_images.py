"""`dmlp train` on images: fit a whole network."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import torch

from dmlp_cli.data.images.listing import Listing, list_images, warn_of_problems
from dmlp_cli.data.images.locating import locate_images
from dmlp_cli.data.images.sources import Images, open_images
from dmlp_cli.data.images.survey import typical_side, value_range
from dmlp_cli.data.matching import codes_among
from dmlp_cli.data.stored import formats
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.encoders import load_encoder, record_of
from dmlp_cli.networks.models import Model
from dmlp_cli.networks.network import Network
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import DEFAULT_ENCODER, Optimisation, TableOptions
from dmlp_cli.specs import EncoderRequest, Preprocessing
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.image_store import ImageStore
from dmlp_cli.training.job import TrainingJob
from dmlp_cli.training.loop import fit, start_method
from dmlp_cli.training.optimisation import with_defaults

IMAGES_TO_SEE, FEWEST_EPOCHS, MOST_EPOCHS = 300_000, 6, 30


def fit_network(
    job: TrainingJob,
    name: str | None,
    size: int | None,
    asked: Optimisation,
    flip: bool,
    watched: tuple[Images, Listing] | None,
    reporter: Reporter,
) -> formats.Header:
    data, record = job.data, job.source.encoder
    if asked.epochs == 0:
        raise DmlpError("--epochs must be at least 1.")
    folder, all_files = locate_images(job.source.listing, job.source.images, job.images)
    files = [all_files[row] for row in data.rows.tolist()]
    if name is None and record:
        name, size = record.name, size or record.preprocessing.size
    name = str(name or DEFAULT_ENCODER)
    job.out.check_not_encoder(name)
    torch.manual_seed(job.seed)
    encoder, architecture = load_encoder(EncoderRequest(name, size, typical_side(folder, files)))
    levels = record.preprocessing.value_range if record else value_range(folder, files)
    encoder, size = encoder.reading(levels), encoder.preprocessing.size
    epochs = min(MOST_EPOCHS, max(FEWEST_EPOCHS, IMAGES_TO_SEE // len(files)))
    settings = with_defaults(asked, encoder.module, True, epochs, len(files), size)
    noise_rate, value_levels = data.supervision.noise_rate, {} if isinstance(levels, str) else {"value_range": levels}
    own = (
        {"encoder": name, "image_size": size, "flip": flip, "noise_rate": noise_rate} | value_levels | asdict(settings)
    )
    training = job.record(own, record_of(encoder, name).fingerprint, files, folder.sizes(files))
    if header := job.out.finished(training["fingerprint"]):
        reporter.note(f"{job.out.path} is up to date.")
        return header
    job.out.make_way(training["fingerprint"])

    store = ImageStore.load(folder, files, encoder.preprocessing, job.device, reporter)
    ids = [job.source.ids[row] for row in data.rows.tolist()]
    warn_of_problems(Listing(ids, [], problems=store.problems), reporter)
    rows = store.readable()
    driver = Driver(encoder, store, rows, settings, data.supervision.keeping(rows, job.device), flip)
    reporter.note(
        f"Training {job.offer.spec.name} from {name} on {len(rows):,} images at {size} px for {settings.epochs} epochs "
        f"on {job.device.type}. About {noise_rate:.0%} of the labels are taken to be wrong."
    )
    score = _accuracy_monitor(*watched, data.classes, encoder.preprocessing, job.device, reporter) if watched else None
    method = start_method(job.offer, job.options, driver, job.seed)
    network = driver.networks[0].network
    job.shippable(network.head, encoder.width)  # before the training, not after it
    history = fit(
        method,
        driver,
        job.out.path,
        training["fingerprint"],
        job.seed,
        lambda net, _: score(net) if score else {},
        reporter,
    )
    encoder.module.load_state_dict(network.backbone.state_dict())
    head = job.shippable(network.head, encoder.width)
    model = Model(data.classes, head, encoder, architecture, None, training | {"metrics": history[-1]})
    return job.ship(model, trained=True)


def list_monitor(folder: Path, labels: Path | None, tables: TableOptions, reporter: Reporter) -> tuple[Images, Listing]:
    images = open_images(folder)
    listing = list_images(images, read_table(labels, tables, reporter) if labels else None, reporter, tables)
    if not any(listing.labels):
        raise DmlpError(f"The images in {folder} have no labels. Use class folders, or pass --monitor-labels.")
    return images, listing


def _accuracy_monitor(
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
