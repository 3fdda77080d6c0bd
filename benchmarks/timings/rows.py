"""The rows of the table. Each takes a factor on its usual size, writes its inputs, and returns a job."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import CPU, DMLP, run_process
from benchmarks.synthetic import Shape, Synthetic
from benchmarks.timings import floors, inputs
from dmlp_cli.purifier.auto.loop import purify_auto
from dmlp_cli.purifier.problem import Problem

# The rows are those of the usual size.
SHAPES = {
    "usual": Shape(5_000, 384, 10),
    "table": Shape(100_000, 32, 10),
    "classes": Shape(2_000, 384, 1_000),
    "more-classes": Shape(5_000, 384, 5_000),
    "wide": Shape(3_000, 2_048, 14),
}
IMAGES = {
    "jpeg": (24, (4000, 3000), "jpg"),
    "png": (50, (1024, 768), "png"),
    "files": (20_000, (16, 16), "jpg"),
    "photos": (30, (500, 375), "jpg"),
    "distinct": (300, (160, 120), "jpg"),
    "small": (500, (32, 32), "jpg"),
}
FEWEST_IMAGES, FEWEST_ROWS = 16, 300
TINY_NETWORK, SMALL_SIDE, SELECTED = "test_resnet", 32, 100
# A backward pass is two products for each one of the forward pass.
TRAINING_PASSES = 3
# Four epochs in which a third of the network learns.
TOP_PASSES = 4 * (2 + TRAINING_PASSES) / 3
TINY_TRANSFORMER, TRANSFORMER_SIDE = "test_vit", 160
VOTES_A_ROW, ANNOTATORS = 3, 50
PURIFY_ARRAYS = """
import sys, numpy, dmlp_cli
labels = numpy.load(sys.argv[2])
trusted = dict(zip(labels["rows"].tolist(), labels["truth"].tolist()))
dmlp_cli.purify_arrays(numpy.load(sys.argv[1]), labels["given"], trusted)
"""


@dataclass(frozen=True)
class Job:
    input: object
    command: tuple[object, ...]
    work: Callable[[], float] = lambda: 0.0
    """Measures the floor of its decoding and products."""
    imports: str = floors.IMPORT_TORCH
    out: Path | None = None

    def result(self) -> Path:
        """Its output, for a later job. It is made now, untimed, if its own row has not run."""
        if not self.out.exists():
            run_process(*self.command)
        return self.out


def _images(kind: str, factor: float) -> inputs.Images:
    count, size, suffix = IMAGES[kind]
    images = inputs.Images(kind, max(FEWEST_IMAGES, round(count * factor)), size, suffix, kind == "distinct")
    images.folder()
    return images


def _embeddings(kind: str, factor: float) -> tuple[Synthetic, Path, Path, Path, Path]:
    usual = SHAPES[kind]
    rows = max(FEWEST_ROWS, round(usual.rows * factor))
    return inputs.embeddings(kind, Shape(rows, usual.width, min(usual.classes, rows // 2)))


def _problem(data: Synthetic) -> Problem:
    return data.as_case(torch.cat(list(data.chunks()))).problem


def _purifying(data: Synthetic) -> float:
    return floors.products(partial(purify_auto, _problem(data)))


def _through_network(images: inputs.Images, architecture: str | None, size: int, passes: float = 1) -> float:
    network = floors.forward_pass(architecture, size) if architecture else 0.0
    return floors.decoding(images, size) + floors.tables(images.table) + passes * images.count * network


def features(kind: str, architecture: str | None, size: int, factor: float) -> Job:
    images, out = _images(kind, factor), Path(f"{kind}.safetensors")
    encoder = inputs.encoder(architecture) if architecture else "pixels"
    flags = ("--labels", images.table, "--encoder", encoder, "--image-size", size, "--out", out)
    work = partial(_through_network, images, architecture, size)
    return Job(f"{images}; {architecture or encoder}", (*DMLP, "features", images.name, *flags), work, out=out)


def select(factor: float) -> Job:
    data, matrix, given, trusted, _ = _embeddings("usual", factor)
    flags = ("--features", matrix, "--labels", given, "--val", trusted, "--count", SELECTED)

    def work() -> float:
        return floors.tables(given, trusted) + floors.products(partial(purify_auto, _problem(data), CPU))

    return Job(data.shape, (*DMLP, "select", *flags, "--no-check-order"), work)


def purify(kind: str, factor: float) -> Job:
    (data, matrix, given, trusted, _), out = _embeddings(kind, factor), Path(f"{kind}-purified")
    # With few rows for their classes or their width, right labels can look like chance.
    check = ["--no-check-order"] * (data.shape.rows < max(10 * data.shape.classes, data.shape.width))
    command = (*DMLP, "purify", "--features", matrix, "--labels", given, "--val", trusted, "--out", out, *check)
    return Job(data.shape, command, lambda: floors.tables(given, trusted) + _purifying(data), out=out)


def purify_votes(factor: float) -> Job:
    data, matrix, given, *_ = _embeddings("usual", factor)
    votes, random = Path("votes.csv"), np.random.default_rng(0)
    rows = np.arange(data.shape.rows).repeat(VOTES_A_ROW)
    labels = np.where(random.random(len(rows)) < 0.3, random.permutation(data.truth[rows]), data.truth[rows])
    cells = np.stack([rows, labels, random.integers(ANNOTATORS, size=len(rows))], 1)
    np.savetxt(votes, cells, "%d", ",", header="id,label,annotator", comments="")
    command = (*DMLP, "purify", "--features", matrix, "--labels", given, "--votes", votes, "--out", "voted")
    return Job(f"{data.shape}; {len(rows):,} votes", command, lambda: floors.tables(given, votes) + _purifying(data))


def purify_arrays(factor: float) -> Job:
    data, matrix, *_ = _embeddings("usual", factor)
    np.savez("labels.npz", given=data.given, rows=data.trusted, truth=data.truth[data.trusted])
    return Job(data.shape, (sys.executable, "-c", PURIFY_ARRAYS, matrix, "labels.npz"), partial(_purifying, data))


def evaluate_labels(factor: float) -> Job:
    (data, *_, truth), purified = _embeddings("table", factor), purify("table", factor).result()
    command = (*DMLP, "evaluate", "--purified", purified, "--labels", truth)
    return Job(f"{data.shape.rows:,} rows", command, partial(floors.tables, purified / "labels.csv", truth))


def train_eac(factor: float) -> Job:
    source, out = purify("usual", factor), Path("head")
    command = (*DMLP, "train", "--method", "eac", "--purified", source.result(), "--out", out)
    return Job(source.input, command, partial(floors.tables, source.out / "labels.csv"), out=out)


def _small_purified(factor: float) -> Path:
    matrix, out = features("small", None, 8, factor).result(), Path("small-purified")
    return Job("", (*DMLP, "purify", "--features", matrix, "--out", out), out=out).result()


def _one_epoch(images: inputs.Images, words: tuple[object, ...], passes: int, out: Path) -> Job:
    flags = ("--encoder", inputs.encoder(TINY_NETWORK), "--image-size", SMALL_SIDE, "--epochs", 1, "--out", out)
    work = partial(_through_network, images, TINY_NETWORK, SMALL_SIDE, passes)
    return Job(f"{images}; {TINY_NETWORK}, 1 epoch", (*DMLP, *words, *flags), work, out=out)


def train(factor: float) -> Job:
    words = ("train", "--method", "naive", "--purified", _small_purified(factor))
    return _one_epoch(_images("small", factor), words, TRAINING_PASSES, Path("model"))


def _tunable(factor: float) -> tuple[inputs.Images, Path]:
    return _images("distinct", factor), features("distinct", TINY_TRANSFORMER, TRANSFORMER_SIDE, factor).result()


def purify_images(factor: float, *flags: str, passes: float = 0) -> Job:
    (images, matrix), out = _tunable(factor), Path("distinct-purified" + "".join(flags))
    work = partial(_through_network, images, TINY_TRANSFORMER, TRANSFORMER_SIDE, passes) if passes else lambda: 0.0
    command = (*DMLP, "purify", "--features", matrix, "--out", out, *flags)
    return Job(f"{images}; {TINY_TRANSFORMER}", command, work, out=out)


def train_default(factor: float) -> Job:
    source, out = purify_images(factor), Path("tuned")
    work = partial(_through_network, _images("distinct", factor), TINY_TRANSFORMER, TRANSFORMER_SIDE, TOP_PASSES)
    return Job(source.input, (*DMLP, "train", "--purified", source.result(), "--out", out), work, out=out)


def predict_top(factor: float) -> Job:
    images, model = _images("distinct", factor), train_default(factor)
    words = (*DMLP, "predict", images.name, "--model", model.result(), "--top", 3, "--out", "top.csv")
    return Job(model.input, words, partial(_through_network, images, TINY_TRANSFORMER, TRANSFORMER_SIDE))


def pretrain(factor: float) -> Job:
    images = _images("small", factor)
    return _one_epoch(images, ("pretrain", images.name), 2 * TRAINING_PASSES, Path("encoder"))


def use_model(command: str, factor: float) -> Job:
    images, model = _images("small", factor), train(factor).result()
    words = (*DMLP, command, images.name, "--labels", images.table, "--model", model)
    return Job(f"{images}; {TINY_NETWORK}", words, partial(_through_network, images, TINY_NETWORK, SMALL_SIDE))


def export(factor: float) -> Job:
    purified = _small_purified(factor)
    work = partial(floors.tables, purified / "labels.csv")
    return Job(_images("small", factor), (*DMLP, "export", "--purified", purified), work)


FIXED = {
    "help": Job("", (*DMLP, "--help"), imports="pass"),
    "plugins": Job("", (*DMLP, "plugins"), imports="pass"),
    "demo": Job("its own digits", (*DMLP, "demo")),
}
SIZED: dict[str, Callable[[float], Job]] = {
    "features-jpeg": partial(features, "jpeg", TINY_NETWORK, 224),
    "features-png": partial(features, "png", TINY_NETWORK, 224),
    "features-files": partial(features, "files", None, 8),
    "features-resnet18": partial(features, "photos", "resnet18", 224),
    "select": select,
    "purify": partial(purify, "usual"),
    "purify-table": partial(purify, "table"),
    "purify-classes": partial(purify, "classes"),
    "purify-more-classes": partial(purify, "more-classes"),
    "purify-votes": purify_votes,
    "purify-images": purify_images,
    "purify-adapt": lambda factor: purify_images(factor, "--adapt", passes=3 * TOP_PASSES + 2),
    "purify-wide": partial(purify, "wide"),
    "purify-arrays": purify_arrays,
    "evaluate-labels": evaluate_labels,
    "train-eac": train_eac,
    "train": train,
    "train-default": train_default,
    "predict-top": predict_top,
    "pretrain": pretrain,
    "evaluate": partial(use_model, "evaluate"),
    "predict": partial(use_model, "predict"),
    "export": export,
}
