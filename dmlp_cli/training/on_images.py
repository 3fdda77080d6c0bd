"""`dmlp train` on images: tune a network."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli import processes
from dmlp_cli.data.images.listing import Listing, warn_of_problems
from dmlp_cli.data.images.locating import locate_images
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.images.survey import typical_side, value_range
from dmlp_cli.data.stored import formats
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.encoders import load_encoder, record_of
from dmlp_cli.networks.models import Model
from dmlp_cli.networks.network import frozen_network
from dmlp_cli.progress import Reporter
from dmlp_cli.purifier.assessment import Comparison
from dmlp_cli.settings import DEFAULT_ENCODER, DEFAULT_METHOD, Optimisation
from dmlp_cli.specs import Encoder, EncoderRequest
from dmlp_cli.tensors import all_except, random_order
from dmlp_cli.training import guard, plan
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.image_store import ImageStore
from dmlp_cli.training.job import TrainingJob
from dmlp_cli.training.loop import fit, start_method
from dmlp_cli.training.mirroring import can_mirror
from dmlp_cli.training.monitor import accuracy_monitor

TYPICAL_ROWS, TYPICAL_PER_CLASS = 600, 10


@dataclass(frozen=True)
class Choices:
    """What the user asked for."""

    encoder: str | None
    image_size: int | None
    optimisation: Optimisation
    flip: bool
    watched: tuple[Images, Listing] | None


@dataclass(frozen=True)
class Start:
    name: str
    encoder: Encoder
    architecture: EncoderRequest
    made_the_features: bool


def fit_network(job: TrainingJob, choices: Choices, reporter: Reporter) -> formats.Header:
    given, asked, method = job.data.supervision, choices.optimisation, job.offer.load()
    if asked.epochs == 0:
        raise DmlpError("--epochs must be at least 1.")
    folder, all_files = locate_images(job.source.listing, job.source.images, job.images)
    files = [all_files[row] for row in job.data.rows.tolist()]
    start = _start(job, choices, folder, files)
    encoder, size, levels = start.encoder, start.encoder.preprocessing.size, start.encoder.preprocessing.value_range
    can_spare = start.made_the_features and not job.out.holds_first_version()
    asked = replace(asked, tune=asked.tune or (plan.part_to_tune(job.device) if can_spare else "all"))
    is_warm = start.made_the_features and not job.settings["given_labels"]
    held_back, rows = _rows(job, asked, encoder, is_warm)
    settings = plan.plan(asked, encoder, len(rows), method.passes * method.cost)
    own: dict[str, Any] = {
        "encoder": start.name,
        "image_size": size,
        "flip": choices.flip,
        "noise_rate": given.noise_rate,
    }
    own |= ({} if isinstance(levels, str) else {"value_range": levels}) | asdict(settings)
    training = job.record(own, record_of(encoder, start.name).fingerprint, files, folder.sizes(files))
    if header := job.out.finished(training["fingerprint"]):
        reporter.note(f"{job.out.path} is up to date.")
        return header
    job.out.make_way(training["fingerprint"])

    head = _warm_head(job, held_back, reporter) if is_warm else None
    rows = torch.cat([rows, held_back])
    store = ImageStore.load(folder, [files[row] for row in rows.tolist()], encoder.preprocessing, job.device, reporter)
    warn_of_problems(
        Listing([job.source.ids[row] for row in job.data.rows[rows].tolist()], [], problems=store.problems), reporter
    )
    learned, checked = (
        (readable := store.readable())[readable < len(rows) - len(held_back)],
        readable[readable >= len(rows) - len(held_back)],
    )
    driver = Driver(encoder, store, learned, settings, given.keeping(rows[learned], job.device), choices.flip, head)
    if driver.flip and not can_mirror(driver):
        driver.flip = False
        reporter.note("Mirroring changes the class of these images, so training does not mirror them.")
    score = choices.watched and accuracy_monitor(
        *choices.watched, job.data.classes, encoder.preprocessing, job.device, reporter
    )
    learning = start_method(job.offer, job.options, driver, job.seed)
    network = driver.networks[0].network
    job.shippable(network.head, encoder.width)  # before the training, not after it
    _announce(job, start, driver, learning.passes * learning.cost, reporter)
    history = fit(
        learning,
        driver,
        job.out.path,
        training["fingerprint"],
        job.seed,
        lambda net, _: score(net) if score else {},
        reporter,
    )
    training |= {"metrics": history[-1]}

    if head and len(checked):
        linear = head(job.embeddings()[rows[checked]].float()).argmax(1)
        found = Comparison.of(store.outputs(network.eval(), checked).argmax(1), linear, given.labels[rows[checked]])
        reporter.note(guard.in_words(found))
        training |= {"beside_eac": asdict(found), "fell_back": found.is_harmful}
        if found.is_harmful:
            usual = job.typicality(job.embeddings())
            linear_model = Model(
                job.data.classes, job.purifier_head(), encoder, start.architecture, job.source.encoder, training, usual
            )
            return job.ship(linear_model, trained=True)
    encoder.module.load_state_dict(network.backbone.state_dict())
    sample = learned[random_order(len(learned), job.seed)]
    sample = sample[: max(TYPICAL_ROWS, TYPICAL_PER_CLASS * given.classes)]
    usual = job.typicality(store.outputs(frozen_network(encoder, job.device), sample)[:, : encoder.width], rows[sample])
    head = job.shippable(network.head, encoder.width)
    return job.ship(Model(job.data.classes, head, encoder, start.architecture, None, training, usual), trained=True)


def _start(job: TrainingJob, choices: Choices, folder: Images, files: list[str]) -> Start:
    name, size, record, is_whole = choices.encoder, choices.image_size, job.source.encoder, True
    if record and name in (None, record.name):
        name, size, is_whole = (
            record.name,
            size or record.preprocessing.size,
            record.preprocessing.crop_mode == "squash",
        )
    name = str(name or DEFAULT_ENCODER)
    job.out.check_not_encoder(name)
    torch.manual_seed(job.seed)
    encoder, architecture = load_encoder(
        EncoderRequest(name, size, typical_side(folder, files), whole_picture=is_whole)
    )
    encoder = encoder.reading(record.preprocessing.value_range if record else value_range(folder, files))
    return Start(
        name, encoder, architecture, bool(record and record.fingerprint == record_of(encoder, name).fingerprint)
    )


def _rows(job: TrainingJob, asked: Optimisation, encoder: Encoder, is_warm: bool) -> tuple[Tensor, Tensor]:
    """The rows to check on, and those to learn from. Any method but the default gets them all, as it was published."""
    given, is_default = job.data.supervision, job.offer.spec.name == DEFAULT_METHOD
    held_back = guard.rows_to_hold_back(given.trusted & (is_default and is_warm), given.labels, job.seed)
    rows = all_except(len(given.labels), held_back).nonzero()[:, 0]
    if is_default and is_warm and asked.tune == "top" and asked.epochs is None:
        rows = rows[plan.sample_for_top(given.keeping(rows, rows.device), encoder, job.seed)]
    return held_back, rows


def _warm_head(job: TrainingJob, held_back: Tensor, reporter: Reporter) -> nn.Linear | None:
    try:
        return job.fitted_head(all_except(len(job.data.rows), held_back)) if len(held_back) else job.purifier_head()
    except DmlpError as error:
        if len(held_back):
            raise
        reporter.warn(f"{error} Until then, training starts from a new head.")
        return None


def _announce(job: TrainingJob, start: Start, driver: Driver, cost: float, reporter: Reporter) -> None:
    settings, rows = driver.settings, len(driver.rows)
    seconds = plan.seconds_an_image(driver) * cost * rows * (settings.epochs or 0) / processes.count()
    part, head = (
        "the top" if settings.tune == "top" else "all",
        "the purifier's head" if driver.warm_head else "a new head",
    )
    reporter.note(
        f"Training {job.offer.spec.name}: {part} of {start.name}, from {head}, on {rows:,} images at "
        f"{start.encoder.preprocessing.size} px for {settings.epochs} epochs on {job.device.type}. "
        f"About {job.data.supervision.noise_rate:.0%} of the labels are taken to be wrong.\n"
        f"That should take about {plan.in_words(seconds)}. --method eac takes seconds, and fits only the head."
    )
