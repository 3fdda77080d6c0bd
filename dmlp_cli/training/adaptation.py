"""Tune the encoder on purified labels, so that each row is seen by a network that knows nothing of its label."""

import gc
import shutil
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import pad

from dmlp_cli import registry
from dmlp_cli.cleaning import adapted
from dmlp_cli.cleaning.fitting import Method
from dmlp_cli.cleaning.job import Job
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import as_current, for_purifier
from dmlp_cli.networks.encoders import has_weights, load_unchanged
from dmlp_cli.networks.network import frozen_network
from dmlp_cli.progress import Reporter
from dmlp_cli.purifier.assessment import Comparison
from dmlp_cli.purifier.auto.loop import fit_classifier, purify_auto
from dmlp_cli.purifier.problem import UNLABELLED
from dmlp_cli.settings import DEFAULT_METHOD, Optimisation
from dmlp_cli.specs import Encoder
from dmlp_cli.tensors import linear_layer, random_order
from dmlp_cli.training import plan
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.image_store import ImageStore
from dmlp_cli.training.loop import fit, start_method
from dmlp_cli.training.mirroring import can_mirror
from dmlp_cli.training.supervision import Supervision

FOLDS = 4
UNFINISHED = ".adapting"


def tuned_scores(job: Job, method: Method, folder: Path, reporter: Reporter) -> adapted.Scores:
    """Finished folds and epochs are kept in `folder`, and a later run goes on from them."""
    if found := adapted.load(folder, job, method.seed):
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
    files = [pictures[1][row] for row in job.fitted.tolist()]
    with as_current(method.device):
        store = ImageStore.load(pictures[0], files, encoder.preprocessing, method.device, reporter)
    trusted = job.problem.trusted
    fingerprint = formats.fingerprint(
        adapted.key(job, method.seed), job.fitted, job.problem.given, trusted.rows, trusted.labels
    )
    tuner = _Tuner(job, method, encoder, store, fingerprint, reporter)

    fold_of = random_order(len(job.fitted), method.seed) % FOLDS
    scores = torch.zeros(2, len(job.fitted), job.problem.classes)
    for fold in range(FOLDS):
        is_left_out, place = fold_of == fold, folder / UNFINISHED / f"{fingerprint}-{fold}"
        with as_current(method.device):
            scores[:, is_left_out] = tuner.scores(is_left_out, fold, place)
        gc.collect()  # a run and its learners refer to each other, which would keep the fold's network on the GPU
    labelled = job.problem.given != UNLABELLED
    tuned, linear = scores[:, labelled].argmax(2)
    on_given = Comparison.of(tuned, linear, job.problem.given[labelled])
    found = adapted.Scores(pad(scores[0], (0, 0, 0, 1))[job.place], on_given)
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
        """(2, rows, classes): the logits of the tuned network and of the linear head, for the rows left out."""
        if (done := place / "scores.safetensors").exists():
            return formats.read_tensors(done)["scores"]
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
            tuned = self.store.outputs(of_each_side, rows)
            linear = driver.head(self.job.inputs.data.embeddings[self.job.fitted[rows]].float())
        scores = torch.stack([tuned, linear])
        writing.write_file(done, lambda path: formats.save_tensors(path, {"scores": scores}, {}))
        return scores

    def _driver(self, is_learned: Tensor) -> Driver:
        """These rows are purified by themselves, or the other rows' labels would reach the network through theirs."""
        problem, rows, seed = self.job.problem.keeping(is_learned), is_learned.nonzero()[:, 0], self.method.seed
        with torch.inference_mode():
            posterior = purify_auto(problem, for_purifier(self.method.device), seed)
        likeliest, mass = posterior.top_classes.clone(), posterior.top_probabilities.clone()
        labels, features = likeliest[:, 0], self.job.inputs.data.embeddings.keeping(self.job.fitted[rows])
        head = linear_layer(*fit_classifier(features, labels, problem.classes, for_purifier(self.method.device), seed))
        prior, noise = torch.bincount(labels, minlength=problem.classes) / len(labels), float(1 - mass[:, 0].mean())
        given = Supervision(
            labels, torch.ones(len(rows)), prior, noise, problem.given, ~problem.untrusted, likeliest, mass
        )

        tune = plan.part_to_tune(self.method.device)
        taken = torch.isin(rows, self.store.readable()).nonzero()[:, 0]
        taken = (
            taken[plan.sample_for_top(given.keeping(taken, rows.device), self.encoder, seed)]
            if tune == "top"
            else taken
        )
        settings = plan.plan(Optimisation(tune=tune), self.encoder, len(taken), 1)
        return Driver(
            self.encoder, self.store, rows[taken], settings, given.keeping(taken, self.method.device), head=head
        )
