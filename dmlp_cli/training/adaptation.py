"""Tune the encoder on purified labels, so that each row is seen by a network that knows nothing of its label."""

import gc
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from dmlp_cli import registry
from dmlp_cli.cleaning import adapted
from dmlp_cli.cleaning.fitting import Method
from dmlp_cli.cleaning.fitting import fit as fit_job
from dmlp_cli.cleaning.job import Job
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import as_current, for_purifier
from dmlp_cli.networks.encoders import has_weights, load_unchanged
from dmlp_cli.networks.network import frozen_network
from dmlp_cli.progress import Reporter, Silent
from dmlp_cli.purifier.auto.loop import fit_classifier
from dmlp_cli.purifier.auto.shard import deal, groups_of
from dmlp_cli.settings import DEFAULT_METHOD, Optimisation
from dmlp_cli.specs import Encoder
from dmlp_cli.tensors import linear_layer, mask_of
from dmlp_cli.training import plan
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.image_store import ImageStore
from dmlp_cli.training.loop import fit, start_method
from dmlp_cli.training.mirroring import can_mirror
from dmlp_cli.training.supervision import Supervision, soft_labels_of

FOLDS = 4
UNFINISHED = ".adapting"


def tuned_scores(job: Job, method: Method, folder: Path, reporter: Reporter) -> Tensor:
    """Finished folds and epochs are kept in `folder`, and a later run goes on from them."""
    if (found := adapted.load(folder, job, method.seed)) is not None:
        reporter.note("The networks that were tuned earlier are used again.")
        return found
    record, pictures = job.inputs.data.encoder, job.inputs.pictures
    if not (record and pictures and adapted.can_adapt(job)):
        raise DmlpError(
            "--adapt tunes the encoder, so it needs features that dmlp features made with a network, their images, "
            f"and at least {adapted.FEWEST_TO_TUNE_ON} training rows."
        )
    encoder = load_unchanged(record, "Adapting")[0]
    if not has_weights(encoder):  # features of version 1 do not record it
        raise DmlpError(f"--adapt has nothing to tune: the encoder {record.name} has no weights.")
    with as_current(method.device):
        store = ImageStore.load(*pictures, encoder.preprocessing, method.device, reporter)
    trusted = job.problem.trusted
    fingerprint = formats.fingerprint(
        adapted.key(job, method.seed), job.rows.inverse, job.problem.given, trusted.rows, trusted.labels
    )
    tuner = _Tuner(job, method, encoder, store, fingerprint, reporter)

    fold_of = deal(groups_of(job.problem)[job.rows.inverse], FOLDS, torch.Generator().manual_seed(method.seed))
    found = torch.zeros(len(job.rows), job.problem.classes)
    for fold in range(FOLDS):
        is_left_out, place = fold_of == fold, folder / UNFINISHED / f"{fingerprint}-{fold}"
        with as_current(method.device):
            found[is_left_out] = tuner.scores(is_left_out, fold, place)
        gc.collect()  # a run and its learners refer to each other, which would keep the fold's network on the GPU
    adapted.save(folder, job, method.seed, found)
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    return found


@dataclass(frozen=True)
class _Tuner:
    job: Job
    method: Method
    encoder: Encoder
    store: ImageStore
    fingerprint: str
    reporter: Reporter

    def scores(self, is_left_out: Tensor, fold: int, place: Path) -> Tensor:
        """(rows, classes): the logits of the tuned network, for the rows left out."""
        if (done := place / "logits.safetensors").exists():
            return formats.read_tensors(done)["logits"]
        driver, offer = self._driver(~is_left_out), registry.find("method", DEFAULT_METHOD)
        assert driver.head
        driver.flip = can_mirror(driver)
        seconds = (FOLDS - fold) * plan.seconds_an_image(driver) * len(driver.rows) * (driver.settings.epochs or 0)
        self.reporter.note(f"Tuning network {fold + 1} of {FOLDS}. About {plan.in_words(seconds)} are left.")
        learning = start_method(offer, offer.spec.options(), driver, self.method.seed)
        fit(learning, driver, place, self.fingerprint, self.method.seed, lambda *_: {}, self.reporter)

        network, rows = driver.networks[0].network, is_left_out.nonzero()[:, 0]
        frozen = frozen_network(self.encoder.with_module(network.backbone), self.method.device)

        def of_each_side(images: Tensor) -> Tensor:
            features = (frozen(images) + frozen(images.flip(3))) / 2 if driver.flip else frozen(images)
            logits: Tensor = network.head(features[:, : self.encoder.width])
            return logits

        with torch.no_grad():
            logits = self.store.outputs(of_each_side, rows)
        writing.write_file(done, lambda path: formats.save_tensors(path, {"logits": logits}, {}))
        return logits

    def _driver(self, is_learned: Tensor) -> Driver:
        """These rows are purified by themselves, or the other rows' labels would reach the network through theirs."""
        job, seed, device = self.job, self.method.seed, self.method.device
        found = fit_job(
            replace(job, problem=job.problem.fitting_only(is_learned[job.representatives])), self.method, Silent()
        )
        is_taken = is_learned & (found.decisions.weight > 0) & mask_of(len(is_learned), self.store.readable())
        rows, classes = is_taken.nonzero()[:, 0], job.problem.classes
        labels, weights, at = found.decisions.label[rows], found.decisions.weight[rows], job.rows.inverse[rows]
        likeliest, mass = soft_labels_of(labels, found.posterior.top_classes[at], found.posterior.top_probabilities[at])
        features = job.inputs.data.embeddings.keeping(rows)
        head = linear_layer(*fit_classifier(features, labels, classes, for_purifier(device), seed, weights))
        prior, noise = (
            torch.bincount(labels, minlength=classes) / len(labels),
            float(1 - found.decisions.confidence[rows].mean()),
        )
        given = Supervision(
            labels, weights, prior, noise, job.rows.given[rows], job.rows.verdict[rows] >= 0, likeliest, mass
        )
        tune = plan.part_to_tune(device)
        taken = plan.sample_for_top(given, self.encoder, seed) if tune == "top" else torch.arange(len(rows))
        settings = plan.plan(Optimisation(tune=tune), self.encoder, len(taken), 1)
        return Driver(self.encoder, self.store, rows[taken], settings, given.keeping(taken, device), head=head)
