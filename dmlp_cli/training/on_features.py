"""`dmlp train` on frozen features: fit a linear head, and ship it with the encoder that made them."""

from contextlib import suppress

import torch

from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.purified import CLASSIFIER
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.encoders import load_unchanged
from dmlp_cli.networks.models import Model
from dmlp_cli.progress import Reporter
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
    encoder, architecture = load_unchanged(record, "This method") if record else (None, None)

    torch.manual_seed(job.seed)
    head = None if training["given_labels"] else job.purifier_head()
    task = FeatureTask(**vars(data.supervision), read_features=lambda: job.embeddings()[:].float(), purifier_head=head)
    head = job.shippable(job.offer.load()(job.options, task), job.width)

    typicality = None
    with suppress(DmlpError):  # the features may be gone
        typicality = job.typicality(job.embeddings())
    return job.ship(Model(data.classes, head, encoder, architecture, record, training, typicality), trained=False)
