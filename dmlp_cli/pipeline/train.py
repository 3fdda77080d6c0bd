"""`dmlp train`: train a classifier on the purified labels."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dmlp_cli import registry
from dmlp_cli.data import splits
from dmlp_cli.data.freshness import check_current, check_same_images
from dmlp_cli.data.matching import edited_classes
from dmlp_cli.data.stored.purified import read_purified, read_summary
from dmlp_cli.data.stored.writing import together
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device
from dmlp_cli.networks.models import OWN_HEAD, TYPICALITY
from dmlp_cli.networks.trained_on import TRAINED_ON
from dmlp_cli.paths import PathLike, optional_path
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import DEFAULT_METHOD, Optimisation, TableOptions, build_options
from dmlp_cli.specs import EncoderRecord
from dmlp_cli.training.job import TrainingJob
from dmlp_cli.training.monitor import list_monitor
from dmlp_cli.training.on_features import fit_head
from dmlp_cli.training.on_images import Choices, fit_network
from dmlp_cli.training.output import OutputFolder
from dmlp_cli.training.training_set import TrainingSet


@dataclass(frozen=True)
class TrainResult:
    out: Path
    classes: int
    loads_in_timm: bool
    """Whether `timm.create_model("local-dir:...")` loads it. Otherwise `dmlp_cli.load_model` does."""
    takes_images: bool
    training: dict[str, Any]
    """The settings used, and the last epoch's metrics."""
    has_held_out: bool
    """Whether the data set has a split to score the model on."""


def train(
    method: str = DEFAULT_METHOD,
    *,
    purified: PathLike = "purified",
    options: dict[str, Any] | None = None,
    encoder: str | None = None,
    image_size: int | None = None,
    given_labels: bool = False,
    new_classes: Sequence[str] = (),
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
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> TrainResult:
    """Train with a method plugin, whose own settings go in `options`. A run that was cut short resumes."""
    is_plain = method == DEFAULT_METHOD and not (options or encoder or image_size or images or monitor)
    if is_plain and optimisation == Optimisation() and (why := _nothing_to_tune(Path(purified))):
        reporter.note(f"{why}, so the model is the purifier's linear head.")
        method = "eac"
    offer, place = registry.find("method", method), choose_device(device)
    folder = OutputFolder(Path(out), overwrite, (TRAINED_ON, TYPICALITY))
    settings = build_options(offer.spec.options, options or {}, f"The method {method}")
    training = {"method": method, "options": asdict(settings), "given_labels": given_labels, "seed": seed}
    with together(place, folder.path, reporter) as reporter:
        source = read_purified(Path(purified), tables.encoding, new_classes)
        check_current(source, Path(purified), reporter)
        if not (offer.spec.on_features or images):
            check_same_images(source)
        classes = edited_classes(source, Path(purified), given_labels, new_classes, reporter)
        data = TrainingSet.of(source, Path(purified), classes, given_labels)
        moved = optional_path(features), optional_path(images)
        job = TrainingJob(offer, settings, source, Path(purified), data, training, folder, seed, place, *moved)
        if offer.spec.on_features:
            if encoder or image_size or monitor or optimisation != Optimisation():
                raise DmlpError(
                    f"{method} fits a head on the features as they are. It takes no --encoder, --image-size, --epochs, "
                    "--monitor or optimizer flags; for another encoder, run dmlp features again."
                )
            header = fit_head(job, reporter)
        else:
            watched = list_monitor(Path(monitor), optional_path(monitor_labels), tables, reporter) if monitor else None
            header = fit_network(job, Choices(encoder, image_size, optimisation, flip, watched), reporter)
    return TrainResult(
        folder.path,
        len(data.classes),
        header["head"] != OWN_HEAD,
        bool(header["architecture"]),
        header["training"],
        bool(splits.rows_to_score(source.listing.splits, source.labels)),
    )


def _nothing_to_tune(purified: Path) -> str | None:
    inputs = read_summary(purified)["inputs"]
    if not inputs["encoder"]:
        return "The embeddings were made by another tool"
    return None if EncoderRecord.from_json(inputs["encoder"]).has_weights else "The encoder has no weights"
