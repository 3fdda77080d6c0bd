"""What tuned networks said about rows that they never saw, and whether to purify on that instead."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from torch import Tensor

from dmlp_cli.cleaning.job import Job
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.errors import DmlpError
from dmlp_cli.purifier.assessment import FEWEST_ROWS, Comparison
from dmlp_cli.purifier.problem import OUTSIDE, Posterior, Problem, Trusted

ADAPTED = "adapted.safetensors"
FEWEST_TO_TUNE_ON = 30


class Scores(NamedTuple):
    logits: Tensor
    """(rows of the data set, classes), each from a network that was tuned without the row."""
    on_given: Comparison
    """How the networks' predictions and those of linear heads agree with the given labels."""

    def in_place_of_features(self, problem: Problem, fitted: Tensor) -> Problem:
        """Trusted examples from outside have no scores. They have taught the networks."""
        logits, trusted, inside = self.logits[fitted], problem.trusted, problem.trusted.rows != OUTSIDE
        features, rows = logits - logits.mean(1, keepdim=True), trusted.rows[inside]
        trusted = Trusted(features[rows], trusted.labels[inside], rows, trusted.fair[inside])
        return replace(problem, features=features, trusted=trusted)


@dataclass(frozen=True)
class Choice:
    is_used: bool
    judged_on: Literal["trusted rows", "given labels"]
    comparison: Comparison

    @classmethod
    def between(cls, tuned: Posterior, frozen: Posterior, trusted: Trusted, on_given: Comparison) -> "Choice":
        """Trusted rows decide. If they cannot, the gain on the given labels must be beyond chance."""
        if tuned.held_out is not None and frozen.held_out is not None and trusted.fair.sum() >= FEWEST_ROWS:
            ours = tuned.held_out[trusted.fair[trusted.rows != OUTSIDE]]
            found = Comparison.of(ours, frozen.held_out[trusted.fair], trusted.labels[trusted.fair])
            if found.better != found.worse:
                return cls(found.better > found.worse, "trusted rows", found)
        return cls(on_given.is_gain, "given labels", on_given)


def can_adapt(job: Job) -> bool:
    record = job.inputs.data.encoder
    return bool(record and record.has_weights and job.inputs.pictures and len(job.fitted) >= FEWEST_TO_TUNE_ON)


def key(job: Job, seed: int) -> str:
    """Later verdicts leave the scores valid, since no network has seen the rows that it scores."""
    data = job.inputs.data
    return formats.fingerprint(data.fingerprint, data.listing.labels, data.held_out, seed)


def save(folder: Path, job: Job, seed: int, scores: Scores) -> None:
    header = formats.stamp("purified") | {"key": key(job, seed), "on_given": vars(scores.on_given)}
    writing.write_file(folder / ADAPTED, lambda path: formats.save_tensors(path, {"logits": scores.logits}, header))


def load(folder: Path, job: Job, seed: int) -> Scores | None:
    with suppress(DmlpError):
        if (header := formats.read_header(folder / ADAPTED) or {}).get("key") == key(job, seed):
            return Scores(formats.read_tensors(folder / ADAPTED)["logits"], Comparison(**header["on_given"]))
    return None
