"""`dmlp train` on frozen features: fit a linear head, and ship it with the encoder that made them."""

import torch

from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.purified import CLASSIFIER
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.encoders import rebuild_encoder, record_of
from dmlp_cli.networks.models import Model
from dmlp_cli.progress import Reporter
from dmlp_cli.specs import Encoder, EncoderRecord, EncoderRequest
from dmlp_cli.training.job import TrainingJob
from dmlp_cli.training.supervision import FeatureTask


def fit_head(job: TrainingJob, reporter: Reporter) -> formats.Header:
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

    torch.manual_seed(job.seed)
    head = None if training["given_labels"] else job.purifier_head()
    task = FeatureTask(**vars(data.supervision), read_features=lambda: job.features()[:].float(), purifier_head=head)
    head = job.shippable(job.offer.load()(job.options, task), inputs["width"])

    return job.ship(Model(data.classes, head, encoder, architecture, record, training), trained=False)


def _load_unchanged(record: EncoderRecord) -> tuple[Encoder, EncoderRequest]:
    encoder, architecture = rebuild_encoder(EncoderRequest(record.name, record.preprocessing.size), "This method")
    if record_of(encoder, record.name).fingerprint != record.fingerprint:
        raise DmlpError(
            f"The weights of {record.name} have changed since the features were made. Run dmlp features again."
        )
    return encoder.reading(record.preprocessing.value_range), architecture
