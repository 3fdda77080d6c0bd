"""What tuned networks said about rows that they never saw, as one more scorer."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from dmlp_cli.cleaning.job import Job
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.errors import DmlpError

ADAPTED = "adapted.safetensors"
FEWEST_TO_TUNE_ON = 30


def with_scores(job: Job, logits: Tensor) -> Job:
    """`logits` are (rows of the data set, classes), each from a network that was tuned without the row's group."""
    return replace(job, problem=replace(job.problem, scores=(logits[job.representatives],)))


def can_adapt(job: Job) -> bool:
    record = job.inputs.data.encoder
    return bool(record and record.has_weights and job.inputs.pictures and job.problem.fitted.sum() >= FEWEST_TO_TUNE_ON)


def key(job: Job, seed: int) -> str:
    """Later verdicts leave the scores valid, since no network has seen the rows that it scores."""
    data, groups = job.inputs.data, job.rows.groups
    return formats.fingerprint(data.fingerprint, data.listing.labels, data.held_out, groups, job.classes.names, seed)


def save(folder: Path, job: Job, seed: int, logits: Tensor) -> None:
    header = formats.stamp("purified") | {"key": key(job, seed)}
    writing.write_file(folder / ADAPTED, lambda path: formats.save_tensors(path, {"logits": logits}, header))


def load(folder: Path, job: Job, seed: int) -> Tensor | None:
    with suppress(DmlpError):
        if (formats.read_header(folder / ADAPTED) or {}).get("key") == key(job, seed):
            return formats.read_tensors(folder / ADAPTED)["logits"]
    return None
