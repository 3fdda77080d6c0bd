"""`dmlp demo`: the whole job on scikit-learn's handwritten digits, with wrong labels injected."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.errors import DmlpError
from dmlp_cli.paths import PathLike
from dmlp_cli.pipeline.evaluate_labels import LabelScores, evaluate_labels
from dmlp_cli.pipeline.features import features
from dmlp_cli.pipeline.purify import purify
from dmlp_cli.progress import Reporter

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
WRONG_SHARE = 0.4
TRUSTED_ROWS = 150
SIDE = 32


@dataclass(frozen=True)
class DemoResult:
    out: Path
    purified: Purified
    scores: LabelScores


def demo(
    out: PathLike = "dmlp-demo",
    *,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    reporter: Reporter = Reporter(),
) -> DemoResult:
    """Needs no network: the images ship with scikit-learn, and the encoder is their own pixels."""
    out, digits, random = Path(out), load_digits(), np.random.default_rng(seed)
    images, rows = out / "images", len(digits.target)
    if images.exists() and not (overwrite or (out / writing.LEDGER).exists()):
        raise DmlpError(f"{images} was not written by dmlp demo. Choose another folder with --out.")
    ids = np.array([f"digit-{row:04d}.png" for row in range(rows)])
    given = (digits.target + (random.random(rows) < WRONG_SHARE) * random.integers(1, 10, rows)) % 10
    trusted = np.sort(random.choice(rows, TRUSTED_ROWS, replace=False))

    def table(at: np.ndarray | slice, labels: np.ndarray) -> writing.Writer:
        return lambda path: write_csv(path, {"id": ids[at].tolist(), "label": [NAMES[label] for label in labels[at]]})

    everyone = slice(None)
    tables = {
        "noisy.csv": table(everyone, given),
        "clean.csv": table(trusted, digits.target),
        "truth.csv": table(everyone, digits.target),
    }
    with writing.sole_writer(out):
        writing.write_files(out, tables, overwrite)
        with writing.explaining_write_errors(images):
            images.mkdir(exist_ok=True)
            for name, ink in zip(ids, digits.images, strict=True):
                if overwrite or not (images / name).exists():
                    Image.fromarray((255 - ink * 255 / 16).astype(np.uint8)).resize((SIDE, SIDE)).save(images / name)
    reporter.note(f"Wrote {rows:,} digits to {images}. About {WRONG_SHARE:.0%} of the labels in noisy.csv are wrong.")

    feats, folder = out / "feats.safetensors", out / "purified"
    features(
        images,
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
    return DemoResult(out, purified, evaluate_labels(folder, out / "truth.csv", reporter=reporter))
