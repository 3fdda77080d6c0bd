"""`dmlp train`: train a classifier on the purified labels."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli import processes, registry
from dmlp_cli.data import stored
from dmlp_cli.data.classes import Classes
from dmlp_cli.data.feature_file import features_header
from dmlp_cli.data.images import typical_side
from dmlp_cli.data.listing import Listing, list_images, stat_files
from dmlp_cli.data.matrix import Matrix, open_matrix
from dmlp_cli.data.purified import CLASSIFIER, Purified, read_purified
from dmlp_cli.data.tables import read_table
from dmlp_cli.encoders import CONFIG, Network, load_encoder, record_of
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device
from dmlp_cli.models import OWN_HEAD, TRAINED_ON, Model, hash_images, hash_rows, model_writers
from dmlp_cli.pipeline.common import PathLike, codes_among, locate_images, optional_path, warn_of_problems
from dmlp_cli.pipeline.fitting import OutputFolder, run_plugin
from dmlp_cli.progress import Reporter, Silent
from dmlp_cli.settings import DEFAULT_ENCODER, Optimisation, build_options
from dmlp_cli.specs import EncoderRequest, Preprocessing
from dmlp_cli.training.feature_task import FeatureTask, linear_layer
from dmlp_cli.training.image_store import ImageStore
from dmlp_cli.training.optimisation import with_defaults
from dmlp_cli.training.run import Run, Supervision

REVIEW_WEIGHT = 0.5
IMAGES_TO_SEE, FEWEST_EPOCHS, MOST_EPOCHS = 300_000, 6, 30


@dataclass(frozen=True)
class TrainResult:
    out: Path
    classes: int
    loads_in_timm: bool
    """Whether `timm.create_model("local-dir:...")` loads it. Otherwise `dmlp_cli.load_model` does."""
    takes_images: bool
    training: dict[str, Any]
    """The settings used, and the last epoch's metrics."""


@dataclass(frozen=True)
class TrainingSet:
    """The rows of a purified folder that take part, with one entry for each in the tensors."""

    rows: Tensor
    classes: list[str]
    labels: Tensor
    weights: Tensor
    class_prior: Tensor
    noise_rate: float

    @classmethod
    def of(cls, purified: Purified, given_labels: bool) -> "TrainingSet":
        chosen = purified.given_labels if given_labels else purified.labels
        rows = [row for row, action in enumerate(purified.actions) if action != "skipped" and chosen[row]]
        if not rows:
            raise DmlpError("No row has a label to train on.")
        names = [chosen[row] for row in rows]
        classes = Classes(purified.summary["classes"], names)
        labels, at = classes.codes(names), torch.tensor(rows)
        in_review = torch.tensor([purified.actions[row] == "review" and not given_labels for row in rows])
        weights = torch.where(in_review, REVIEW_WEIGHT * purified.confidence[at].nan_to_num(1), 1.0)
        sizes = torch.zeros(len(classes)).index_add_(
            0, classes.codes(purified.summary["classes"]), torch.tensor(purified.summary["rows_after"]).float()
        )
        noise_rate = purified.summary["noise_rate" if given_labels else "remaining_noise_rate"]
        return cls(at, classes.names, labels, weights, (sizes + 1) / (sizes + 1).sum(), noise_rate)


def train(
    method: str = "dividemix",
    *,
    purified: PathLike = "purified",
    options: dict[str, Any] | None = None,
    encoder: str | None = None,
    image_size: int | None = None,
    given_labels: bool = False,
    flip: bool = True,
    optimisation: Optimisation = Optimisation(),
    images: PathLike | None = None,
    features: PathLike | None = None,
    monitor: PathLike | None = None,
    monitor_labels: PathLike | None = None,
    out: PathLike = "model",
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    reporter: Reporter = Reporter(),
) -> TrainResult:
    """Train with a method plugin, whose own settings go in `options`. A run that was cut short resumes."""
    offer, place, folder = registry.find("method", method), choose_device(device), OutputFolder(Path(out), overwrite)
    settings = build_options(offer.spec.options, options or {}, f"The method {method}")
    source = read_purified(Path(purified))
    data = TrainingSet.of(source, given_labels)
    training = {"method": method, "options": asdict(settings), "given_labels": given_labels, "seed": seed}
    job = _Job(offer, settings, source, data, training, folder, seed, place)
    with processes.joined(place):
        reporter = Silent() if processes.rank() else reporter
        if offer.spec.on_features:
            if encoder or image_size or monitor or optimisation != Optimisation():
                raise DmlpError(
                    f"{method} fits a head on the features as they are. It takes no --encoder, --image-size, --epochs, "
                    "--monitor or optimizer flags; for another encoder, run dmlp features again."
                )
            _fit_head(job, Path(purified), optional_path(features), images, reporter)
        else:
            watched = _list_monitor(Path(monitor), optional_path(monitor_labels), reporter) if monitor else None
            _fit_network(job, encoder, image_size, optimisation, flip, images, watched, reporter)
    header = stored.read_json(folder.path / CONFIG)["dmlp"]
    return TrainResult(
        folder.path, len(data.classes), header["head"] != OWN_HEAD, bool(header["architecture"]), header["training"]
    )


@dataclass(frozen=True)
class _Job:
    offer: registry.Offer
    options: Any
    source: Purified
    data: TrainingSet
    training: dict[str, Any]
    out: OutputFolder
    seed: int
    device: torch.device

    def is_done(self, reporter: Reporter, *inputs: object) -> bool:
        data = self.data
        self.training["fingerprint"] = stored.fingerprint(
            self.training, data.classes, data.rows, data.labels, data.weights, data.noise_rate, *inputs
        )
        if done := self.out.holds(self.training["fingerprint"], [TRAINED_ON]):
            reporter.note(f"{self.out.path} is up to date.")
        return done


def _fit_head(job: _Job, purified: Path, features: Path | None, images: PathLike | None, reporter: Reporter) -> None:
    source, data = job.source, job.data
    record, inputs = source.encoder, source.summary["inputs"]
    classifier = stored.read_tensors(purified / CLASSIFIER)
    if job.is_done(reporter, inputs["features"], *classifier.values()):
        return
    encoder, architecture = (
        load_encoder(EncoderRequest(record.name, record.preprocessing.size)) if record else (None, None)
    )
    if record and encoder and record_of(encoder, record.name).fingerprint != record.fingerprint:
        raise DmlpError(
            f"The weights of {record.name} have changed since the features were made. Run dmlp features again."
        )

    def matrix() -> Matrix:
        path = features or Path(inputs["features_file"])
        found = open_matrix(path) if path.is_file() else None
        if (
            not found
            or (features_header(path) or {"fingerprint": found.fingerprint()})["fingerprint"] != inputs["features"]
        ):
            raise DmlpError(
                f"The features that were purified are no longer in {path}. Pass their file with --features."
            )
        if stored.fingerprint(source.ids) != inputs["ids"]:
            raise DmlpError(
                f"The rows of {purified / 'labels.csv'} no longer follow the features. Restore their order."
            )
        return found.keeping(data.rows)

    head = None if job.training["given_labels"] else linear_layer(classifier["weight"], classifier["bias"])
    if data.classes != source.summary["classes"]:  # a person has added a class to labels.csv
        head = None
    torch.manual_seed(job.seed)
    task = FeatureTask(data.labels, data.weights, len(data.classes), lambda: matrix()[:].float(), head)
    model = Model(data.classes, job.offer.load()(job.options, task), encoder, architecture, record, job.training)
    trained_on = [torch.zeros(0, dtype=torch.long)]
    with suppress(DmlpError):
        trained_on.append(hash_rows(matrix()))
    with suppress(DmlpError):
        trained_on.append(hash_images(*locate_images(source.listing, source.images, images)))
    job.out.finish(model_writers(model, torch.cat(trained_on)), trained=False)


def _fit_network(
    job: _Job,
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
    torch.manual_seed(job.seed)
    encoder, architecture = load_encoder(EncoderRequest(name, size, typical_side(folder, files)))
    size = encoder.preprocessing.size
    epochs = min(MOST_EPOCHS, max(FEWEST_EPOCHS, IMAGES_TO_SEE // len(files)))
    settings = with_defaults(asked, encoder.module, True, epochs, len(files), size)
    job.training.update(encoder=name, image_size=size, flip=flip, noise_rate=data.noise_rate, **asdict(settings))
    sizes = [stat and stat[0] for stat in stat_files(folder, files)]  # moving images changes their times
    if job.is_done(reporter, record_of(encoder, name).fingerprint, files, sizes):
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


def _list_monitor(folder: Path, labels: Path | None, reporter: Reporter) -> tuple[Path, Listing]:
    listing = list_images(folder, read_table(labels, reporter=reporter) if labels else None, reporter)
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
