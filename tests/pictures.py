"""Photo-like images of three classes, and the ways in which people copy them."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from tests.helpers import COLOURS, dmlp, read_rows, write_table


def resaved(image):
    image.save(encoded := io.BytesIO(), "JPEG", quality=50)
    return Image.open(encoded)


COPIES = {
    "exact": lambda image: image,
    "resaved": resaved,
    "smaller": lambda image: image.resize((image.width // 2, image.height // 2)),
    "cropped": lambda image: ImageOps.crop(image, 4),
    "cropped on one side": lambda image: image.crop((6, 0, image.width, image.height - 4)),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "mirrored": ImageOps.mirror,
}


def picture(colour, seed):
    blobs = np.random.default_rng(seed).normal(colour, 25, (9, 8, 3)).clip(0, 255)
    return Image.fromarray(blobs.astype(np.uint8)).resize((96, 112), Image.Resampling.BICUBIC)


class Catalogue:
    """photos/ and catalogue.csv. Every seventh label of the first rows is wrong, and the last 15 are held out."""

    def __init__(self, rows=120):
        Path("photos").mkdir()
        self.rows, self.truth, names = [], {}, list(COLOURS)
        for row in range(rows):
            self.truth[f"{row}.png"] = true = names[row % 3]
            label, split = names[(row + (row % 7 == 6)) % 3], "test" if row >= rows - 15 else "train"
            self.add(f"{row}.png", picture(COLOURS[true], row), label, split)

    def add(self, name, image, label, split="train"):
        image.save(f"photos/{name}")
        self.rows.append((name, label, split))

    def copy(self, name, of, how, label=None, split="train"):
        self.add(name, COPIES[how](Image.open(f"photos/{of}")), label or self.truth[of], split)

    def encode(self):
        write_table("catalogue.csv", self.rows, ("id", "label", "split"))
        dmlp("features", "photos", "--labels", "catalogue.csv", "--encoder", "pixels", "--image-size", 3).ok()
        return self


def purify(*args):
    """The summary, and labels.csv by id."""
    summary = dmlp("purify", "--json", *args).json
    return summary, {row["id"]: row for row in read_rows("purified/labels.csv")}
