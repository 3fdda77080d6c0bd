"""JPEG photos of any size and number, cut from the two that scikit-learn ships."""

import random
from pathlib import Path

from PIL import Image
from sklearn.datasets import load_sample_images

QUALITY = 90
DISTINCT = 512


def make_photos(folder: Path, count: int, size: tuple[int, int], seed: int = 0) -> None:
    """Random crops, each resized to (width, height). Past the first few hundred, they are links to those."""
    originals = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    chance = random.Random(seed)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(min(count, DISTINCT)):
        original = originals[number % len(originals)]
        zoom = chance.uniform(0.4, 0.99) * min(original.width / size[0], original.height / size[1])
        width, height = zoom * size[0], zoom * size[1]
        left, top = chance.uniform(0, original.width - width), chance.uniform(0, original.height - height)
        photo = original.resize(size, Image.Resampling.BICUBIC, (left, top, left + width, top + height))
        photo.save(folder / f"{number:06d}.jpg", quality=QUALITY)
    for number in range(DISTINCT, count):
        (folder / f"{number:06d}.jpg").hardlink_to(folder / f"{number % DISTINCT:06d}.jpg")
