"""Plant wrong labels, copies, leaks, junk and a bad supplier in class folders, and score dmlp beside Datalab."""

import argparse
import random
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from safetensors.numpy import load_file

import dmlp_cli
from benchmarks.common import print_hardware, print_table, timed
from dmlp_cli.data.images.sources import Folder
from dmlp_cli.data.tables.delimited import write_csv

WRONG, HELD_OUT, COPIED, FROM_BAD_SUPPLIER, HIS_WRONG = 0.15, 0.15, 0.05, 0.05, 0.7
EDITS = (
    lambda photo: photo,
    lambda photo: photo.reduce(2),
    lambda photo: ImageOps.crop(photo, (photo.width // 20, 0, photo.width // 40, photo.height // 25)),
    lambda photo: ImageEnhance.Brightness(photo).enhance(1.25),
    ImageOps.mirror,
)


@dataclass
class Planted:
    table: dict[str, list[str]] = field(default_factory=lambda: {"id": [], "label": [], "split": [], "supplier": []})
    truth: list[str] = field(default_factory=list)
    """Blank for junk."""
    original: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Found:
    labels: list[str]
    copies: list[set[int]]
    outliers: np.ndarray
    sources: str


def plant(photos: Path, junk: Path, out: Path, seed: int) -> Planted:
    chance, planted, files = random.Random(seed), Planted(), Folder(photos).files
    classes = sorted({file.split("/")[0] for file in files})
    out.mkdir()

    def add(true: str, split: str, suffix: str) -> Path:
        supplier = "bad" if chance.random() < FROM_BAD_SUPPLIER else chance.choice("abcd")
        is_wrong = not true or chance.random() < (HIS_WRONG if supplier == "bad" else WRONG)
        label = chance.choice([name for name in classes if name != true]) if is_wrong else true
        name = f"{len(planted.truth)}{suffix}"
        for column, cell in zip(planted.table.values(), (name, label, split, supplier), strict=True):
            column.append(cell)
        planted.truth.append(true)
        return out / name

    for file in files:
        split = "test" if chance.random() < HELD_OUT else "train"
        shutil.copyfile(photos / file, add(file.split("/")[0], split, Path(file).suffix))
    for number, row in enumerate(chance.sample(range(len(files)), round(COPIED * len(files)))):
        planted.original[len(planted.truth)] = row
        copy = EDITS[number % len(EDITS)](ImageOps.exif_transpose(Image.open(photos / files[row])).convert("RGB"))
        copy.save(add(planted.truth[row], "train", ".jpg"), quality=65)
    for file in Folder(junk).files:
        shutil.copyfile(junk / file, add("", "train", Path(file).suffix))
    return planted


def by_dmlp(features: Path) -> Found:
    result = dmlp_cli.purify(features, out=features.with_name("purified"))
    leaders = [other or name for name, other in zip(result.ids, result.duplicate_of, strict=True)]
    groups: dict[str, set[int]] = {}
    for row, leader in enumerate(leaders):
        groups.setdefault(leader, set()).add(row)
    sources = ", ".join(source["value"] for source in result.summary["sources"])
    outliers = np.array(["outlier" in reasons for reasons in result.reasons])
    return Found(result.labels, [groups[leader] - {row} for row, leader in enumerate(leaders)], outliers, sources)


def by_datalab(features: Path, given: list[str]) -> Found:
    """With its default settings, over the same features and a five-fold logistic probe."""
    from cleanlab import Datalab
    from sklearn import linear_model, model_selection, preprocessing

    values = load_file(features)["features"].astype(np.float32)
    probe, unit = linear_model.LogisticRegression(max_iter=1000), preprocessing.normalize(values)
    beliefs = model_selection.cross_val_predict(probe, unit, given, method="predict_proba")
    lab = Datalab({"label": given}, label_name="label", verbosity=0)
    lab.find_issues(features=values, pred_probs=beliefs, issue_types={"label": {}, "outlier": {}, "near_duplicate": {}})
    issues = lab.get_issues("label")
    labels = np.where(issues["is_label_issue"], issues["predicted_label"], given).tolist()
    copies = [set(map(int, rows)) for rows in lab.get_issues("near_duplicate")["near_duplicate_sets"]]
    return Found(labels, copies, lab.get_issues("outlier")["is_outlier_issue"].to_numpy(), "")


def scores(planted: Planted, found: Found) -> list[object]:
    def percent(hits: Iterable[object]) -> float:
        return 100 * float(np.mean([bool(hit) for hit in hits]))

    real, splits = np.array(planted.truth) != "", planted.table["split"]
    alone = set(np.flatnonzero(real)) - {*planted.original, *planted.original.values()}
    return [
        percent(found.labels[row] == planted.truth[row] for row in alone if splits[row] == "train"),
        percent(first in found.copies[row] for row, first in planted.original.items()),
        percent(found.copies[row] for row in alone),
        percent(found.outliers[~real]),
        percent(found.outliers[real]),
        found.sources or "none",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="class folders whose labels are taken as true")
    parser.add_argument("junk", type=Path, help="a folder of images of no class")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, table, features = (Path(scratch, name) for name in ("photos", "table.csv", "feats.safetensors"))
        planted = plant(args.photos, args.junk, folder, args.seed)
        write_csv(table, planted.table)
        dmlp_cli.features(folder, labels=table, out=features)
        tools = {"dmlp": lambda: by_dmlp(features), "Datalab": lambda: by_datalab(features, planted.table["label"])}
        results = ((name, *timed(tool)) for name, tool in tools.items())
        header = ["", "labels right", "copies and leaks", "false copies", "junk", "false junk", "sources named", "s"]
        print_table(header, ([name, *scores(planted, found), seconds] for name, found, seconds in results))
    print_hardware()


if __name__ == "__main__":
    main()
