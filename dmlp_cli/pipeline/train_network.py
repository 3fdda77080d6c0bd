"""`dmlp train` on images: fit a whole network."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import torch
from torch import nn

from dmlp_cli import processes
from dmlp_cli.data.listing import Listing, file_sizes, list_images
from dmlp_cli.data.survey import typical_side, value_range
from dmlp_cli.data.tables import read_table
from dmlp_cli.encoders import Network, load_encoder, record_of
from dmlp_cli.errors import DmlpError
from dmlp_cli.models import Model, hash_images, model_writers
from dmlp_cli.pipeline.common import PathLike, codes_among, locate_images, warn_of_problems
from dmlp_cli.pipeline.fitting import run_plugin
from dmlp_cli.pipeline.train_job import TrainingJob
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import DEFAULT_ENCODER, Optimisation, TableOptions
from dmlp_cli.specs import EncoderRequest, Preprocessing
from dmlp_cli.training.image_store import ImageStore
from dmlp_cli.training.optimisation import with_defaults
from dmlp_cli.training.run import Run, Supervision

IMAGES_TO_SEE, FEWEST_EPOCHS, MOST_EPOCHS = 300_000, 6, 30


def fit_network(
    job: TrainingJob,
    name: str | None,
    size: int | None,
    asked: Optimisation,
    flip: bool,
    images: PathLike | None,
    watched: tuple[Path, Listing] | None,
    reporter: Reporter,
) -> None:
    data, record = job.data, job.source.encoder
    if asked.epochs == 0:
        raise DmlpError("--epochs must be at least 1.")
    folder, all_files = locate_images(job.source.listing, job.source.images, images)
    files = [all_files[row] for row in data.rows.tolist()]
    if name is None and record:
        name, size = record.name, size or record.preprocessing.size
    name = str(name or DEFAULT_ENCODER)
    job.out.check_not_encoder(name)
    torch.manual_seed(job.seed)
    encoder, architecture = load_encoder(EncoderRequest(name, size, typical_side(folder, files)))
    levels = record.preprocessing.value_range if record else value_range(folder, files)
    encoder, size = encoder.reading(levels), encoder.preprocessing.size
    job.training.update({} if isinstance(levels, str) else {"value_range": levels})
    epochs = min(MOST_EPOCHS, max(FEWEST_EPOCHS, IMAGES_TO_SEE // len(files)))
    settings = with_defaults(asked, encoder.module, True, epochs, len(files), size)
    job.training.update(encoder=name, image_size=size, flip=flip, noise_rate=data.noise_rate, **asdict(settings))
    if job.is_done(reporter, record_of(encoder, name).fingerprint, files, file_sizes(folder, files)):
        return

    store = ImageStore.load(folder, files, encoder.preprocessing, job.device, reporter)
    ids = [job.source.ids[row] for row in data.rows.tolist()]
    warn_of_problems(Listing(ids, [], problems=store.problems), reporter)
    rows = store.readable()
    labels, weights, prior = (
        tensor.to(job.device) for tensor in (data.labels[rows], data.weights[rows], data.class_prior)
    )
    run = Run(encoder, store, rows, settings, Supervision(labels, weights, prior, data.noise_rate), flip)
    reporter.note(
        f"Training {job.offer.spec.name} from {name} on {len(rows):,} images at {size} px for {settings.epochs} epochs "
        f"on {job.device.type}. About {data.noise_rate:.0%} of the labels are taken to be wrong."
    )
    score = _accuracy_monitor(*watched, data.classes, encoder.preprocessing, job.device, reporter) if watched else None
    network, history = run_plugin(
        job.offer,
        job.options,
        run,
        job.out,
        job.training["fingerprint"],
        job.seed,
        lambda network, _: score(network) if score else {},
        reporter,
    )
    if not isinstance(network.head, nn.Linear):
        raise DmlpError(f"The first learner of the {job.offer.plugin.owner} must have a linear head, to be shipped.")
    encoder.module.load_state_dict(network.backbone.state_dict())
    model = Model(data.classes, network.head, encoder, architecture, None, job.training | {"metrics": history[-1]})
    job.out.finish(model_writers(model, hash_images(folder, files)) if processes.rank() == 0 else {}, trained=True)


def list_monitor(folder: Path, labels: Path | None, tables: TableOptions, reporter: Reporter) -> tuple[Path, Listing]:
    listing = list_images(folder, read_table(labels, tables, reporter) if labels else None, reporter)
    if not any(listing.labels):
        raise DmlpError(f"The images in {folder} have no labels. Use class folders, or pass --monitor-labels.")
    return folder, listing


def _accuracy_monitor(
    folder: Path,
    listing: Listing,
    classes: list[str],
    preprocessing: Preprocessing,
    device: torch.device,
    reporter: Reporter,
) -> Callable[[Network], dict[str, float]]:
    store = ImageStore.load(folder, listing.files or listing.ids, preprocessing, device, reporter)
    truth = codes_among(classes, listing.labels, f"The labels of {folder}", reporter)[0]
    rows = store.readable()
    rows = rows[truth[rows] >= 0]
    return lambda network: {
        "monitor_accuracy": round(float((store.outputs(network, rows).argmax(1) == truth[rows]).double().mean()), 6)
    }
