"""`dmlp train` on frozen features: fit a linear head, and ship it with the encoder that made them."""

from contextlib import suppress
from pathlib import Path

import torch

from dmlp_cli.data import stored
from dmlp_cli.data.feature_file import features_header
from dmlp_cli.data.matrix import Matrix, open_matrix
from dmlp_cli.data.purified import CLASSIFIER
from dmlp_cli.encoders import rebuild_encoder, record_of
from dmlp_cli.errors import DmlpError
from dmlp_cli.models import Model, hash_images, hash_rows, model_writers
from dmlp_cli.pipeline.common import PathLike, locate_images
from dmlp_cli.pipeline.train_job import TrainingJob
from dmlp_cli.progress import Reporter
from dmlp_cli.specs import Encoder, EncoderRecord, EncoderRequest
from dmlp_cli.training.feature_task import FeatureTask, linear_layer


def fit_head(
    job: TrainingJob, purified: Path, features: Path | None, images: PathLike | None, reporter: Reporter
) -> None:
    source, data = job.source, job.data
    record, inputs = source.encoder, source.summary["inputs"]
    if record:
        job.out.check_not_encoder(record.name)
    classifier = stored.read_tensors(purified / CLASSIFIER)
    if job.is_done(reporter, inputs["features"], *classifier.values()):
        return
    encoder, architecture = _load_unchanged(record) if record else (None, None)

    def matrix() -> Matrix:
        path = features or Path(inputs["features_file"])
        found = open_matrix(path) if path.is_file() else None
        if not found or _fingerprint_of(path, found) != inputs["features"]:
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
    # Version 1 stored the purifier's classifier even where its labels were rejected.
    if source.summary["format_version"] == 1 and source.summary["assessment"]["verdict"] in ("harmful", "withheld"):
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


def _load_unchanged(record: EncoderRecord) -> tuple[Encoder, EncoderRequest]:
    encoder, architecture = rebuild_encoder(EncoderRequest(record.name, record.preprocessing.size), "This method")
    if record_of(encoder, record.name).fingerprint != record.fingerprint:
        raise DmlpError(
            f"The weights of {record.name} have changed since the features were made. Run dmlp features again."
        )
    return encoder.reading(record.preprocessing.value_range), architecture


def _fingerprint_of(path: Path, matrix: Matrix) -> str:
    header = features_header(path)
    return str(header["fingerprint"]) if header else matrix.fingerprint()
