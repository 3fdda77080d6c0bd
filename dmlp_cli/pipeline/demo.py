"""`dmlp demo`: the whole job on scikit-learn's handwritten digits, with every kind of fault planted."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dmlp_cli.data.planted_digits import plant_digits
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.errors import DmlpError
from dmlp_cli.paths import PathLike
from dmlp_cli.pipeline.evaluate_labels import LabelScores, evaluate_labels
from dmlp_cli.pipeline.evaluate_model import ModelScores, evaluate_model
from dmlp_cli.pipeline.export import export
from dmlp_cli.pipeline.features import features
from dmlp_cli.pipeline.purify import purify
from dmlp_cli.pipeline.train import train
from dmlp_cli.progress import Reporter

TRUSTED_ROWS = 150


@dataclass(frozen=True)
class DemoResult:
    out: Path
    purified: Purified
    scores: LabelScores
    model_scores: ModelScores


def demo(
    out: PathLike = "dmlp-demo",
    *,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    reporter: Reporter = Reporter(),
) -> DemoResult:
    """Needs no network: the images ship with scikit-learn, and the encoder is their own pixels."""
    out = Path(out)
    _write_data(out, seed, overwrite, reporter)
    feats, folder, model = out / "feats.safetensors", out / "purified", out / "model"
    features(
        out / "images",
        labels=out / "noisy.csv",
        encoder="pixels",
        image_size=8,
        out=feats,
        device=device,
        overwrite=overwrite,
        reporter=reporter,
    )
    purified = purify(
        feats, val=out / "clean.csv", out=folder, seed=seed, device=device, overwrite=overwrite, reporter=reporter
    )
    export(folder, format="table", out=out / "corrected", overwrite=overwrite, reporter=reporter)
    train("eac", purified=folder, out=model, seed=seed, device=device, overwrite=overwrite, reporter=reporter)
    tested = evaluate_model(
        model=model, out=out / "disagreements.csv", device=device, overwrite=overwrite, reporter=reporter
    )
    return DemoResult(out, purified, evaluate_labels(folder, out / "truth.csv", reporter=reporter), tested)


def _write_data(out: Path, seed: int, overwrite: bool, reporter: Reporter) -> None:
    images, random = out / "images", np.random.default_rng(seed)
    if images.exists() and not (overwrite or (out / writing.LEDGER).exists()):
        raise DmlpError(f"{images} was not written by dmlp demo. Choose another folder with --out.")
    rows, faults = plant_digits(random)
    real = [row for row in rows if row.truth]
    trainable = [row for row in real if row.split == "train"]
    trusted = [trainable[at] for at in np.sort(random.choice(len(trainable), TRUSTED_ROWS, replace=False))]
    tables = {
        "noisy.csv": {name: [getattr(row, name) for row in rows] for name in ("id", "label", "split", "supplier")},
        "clean.csv": {"id": [row.id for row in trusted], "label": [row.truth for row in trusted]},
        "truth.csv": {"id": [row.id for row in real], "label": [row.truth for row in real]},
    }
    with writing.sole_writer(out):
        writing.write_files(out, {name: partial(write_csv, columns=table) for name, table in tables.items()}, overwrite)
        with writing.explaining_write_errors(images):
            images.mkdir(exist_ok=True)
            for row in rows:
                if overwrite or not (images / row.id).exists():
                    row.image.save(images / row.id)
    reporter.note(f"Wrote {len(rows):,} images to {images}, with {faults}.")
