"""`dmlp train` on frozen features: fit a linear head, and ship it with the encoder that made them."""

from contextlib import suppress
from pathlib import Path

import torch

from dmlp_cli.data.images.locating import locate_images
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.feature_file import features_header
from dmlp_cli.data.stored.matrix import Matrix, open_matrix
from dmlp_cli.data.stored.purified import CLASSIFIER, Purified
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.encoders import rebuild_encoder, record_of
from dmlp_cli.networks.models import Model
from dmlp_cli.networks.trained_on import hash_images, hash_rows
from dmlp_cli.paths import PathLike
from dmlp_cli.progress import Reporter
from dmlp_cli.specs import Encoder, EncoderRecord, EncoderRequest
from dmlp_cli.tensors import linear_layer
from dmlp_cli.training.job import TrainingJob
from dmlp_cli.training.supervision import FeatureTask


def fit_head(job: TrainingJob, features: Path | None, images: PathLike | None, reporter: Reporter) -> formats.Header:
    source, data, purified = job.source, job.data, job.source_folder
    record, inputs = source.encoder, source.summary["inputs"]
    if record:
        job.out.check_not_encoder(record.name)
    classifier = formats.read_tensors(purified / CLASSIFIER)
    training = job.record({}, inputs["features"], *classifier.values())
    if header := job.out.finished(training["fingerprint"]):
        reporter.note(f"{job.out.path} is up to date.")
        return header
    job.out.make_way(training["fingerprint"])
    encoder, architecture = _load_unchanged(record) if record else (None, None)

    def matrix() -> Matrix:
        return purified_features(source, purified, features).keeping(data.rows)

    head = None if training["given_labels"] else linear_layer(classifier["weight"], classifier["bias"])
    if data.classes != source.summary["classes"]:  # a person has added a class to labels.csv
        head = None
    # Version 1 stored the purifier's classifier even where its labels were rejected.
    if source.summary["format_version"] == 1 and source.summary["assessment"]["verdict"] in ("harmful", "withheld"):
        head = None
    torch.manual_seed(job.seed)
    task = FeatureTask(**vars(data.supervision), read_features=lambda: matrix()[:].float(), purifier_head=head)
    head = job.shippable(job.offer.load()(job.options, task), inputs["width"])

    def trained_on() -> torch.Tensor:
        hashes = [torch.zeros(0, dtype=torch.long)]
        with suppress(DmlpError):
            hashes.append(hash_rows(matrix()))
        with suppress(DmlpError):
            folder, files = locate_images(source.listing, source.images, images)
            hashes.append(hash_images(folder, [files[row] for row in data.rows.tolist()]))
        return torch.cat(hashes)

    return job.ship(Model(data.classes, head, encoder, architecture, record, training), trained_on, trained=False)


def _load_unchanged(record: EncoderRecord) -> tuple[Encoder, EncoderRequest]:
    encoder, architecture = rebuild_encoder(EncoderRequest(record.name, record.preprocessing.size), "This method")
    if record_of(encoder, record.name).fingerprint != record.fingerprint:
        raise DmlpError(
            f"The weights of {record.name} have changed since the features were made. Run dmlp features again."
        )
    return encoder.reading(record.preprocessing.value_range), architecture


def purified_features(source: Purified, folder: Path, moved_to: Path | None) -> Matrix:
    """With a row for each one of labels.csv."""
    inputs = source.summary["inputs"]
    path = moved_to or Path(inputs["features_file"])
    found = open_matrix(path) if path.is_file() else None
    if (
        not found
        or (features_header(path) or {"fingerprint": found.fingerprint()})["fingerprint"] != inputs["features"]
    ):
        raise DmlpError(
            f"The features that were purified are no longer in {path}. Pass their file with --features, "
            "or run dmlp purify again."
        )
    if formats.fingerprint(source.ids) != inputs["ids"]:
        raise DmlpError(f"The rows of {folder / 'labels.csv'} no longer follow the features. Restore their order.")
    return found
