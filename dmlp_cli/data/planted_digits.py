"""The demo's data: scikit-learn's handwritten digits, with wrong labels, copies, leaks, junk and a bad supplier."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SUPPLIERS, SUPPLIED, WRONG = ("north", "south", "east"), (0.45, 0.45, 0.1), (0.3, 0.3, 0.8)
TEST_ROWS, COPIES, LEAKS, JUNK, BLANKS = 300, 20, 10, 8, 4
SIDE = 32


@dataclass(frozen=True)
class Row:
    id: str
    image: Image.Image
    truth: str
    """Blank for junk."""
    label: str
    split: str
    supplier: str


def plant_digits(random: np.random.Generator) -> tuple[list[Row], str]:
    """The rows, and their faults in words. The test split's labels are right."""
    digits, rows = load_digits(), list[Row]()

    def add(kind: str, ink: np.ndarray, truth: str, split: str = "train") -> None:
        supplier = random.choice(len(SUPPLIERS), p=SUPPLIED)
        is_wrong = not truth or (split == "train" and random.random() < WRONG[supplier])
        label = str(random.choice([name for name in NAMES if name != truth])) if is_wrong else truth
        image = Image.fromarray((255 - ink * 255 / 16).astype(np.uint8)).resize((SIDE, SIDE))
        rows.append(Row(f"{kind}-{len(rows):04d}.png", image, truth, label, split, SUPPLIERS[supplier]))

    is_test = np.arange(len(digits.target)) % (len(digits.target) // TEST_ROWS + 1) == 0
    for ink, digit, held_out in zip(digits.images, digits.target, is_test, strict=True):
        add("digit", ink, NAMES[digit], "test" if held_out else "train")
    for at in (*np.flatnonzero(~is_test)[:COPIES], *np.flatnonzero(is_test)[:LEAKS]):
        add("copy", digits.images[at], NAMES[digits.target[at]])
    for ink in np.random.default_rng(0).integers(0, 17, (JUNK, 8, 8)):
        add("junk", ink, "")
    for _ in range(BLANKS):
        add("blank", np.zeros((8, 8)), "")
    wrong = np.mean([row.label != row.truth for row in rows if row.truth and row.split == "train"])
    return rows, (
        f"{wrong:.0%} of the training labels wrong, {COPIES} copies, {LEAKS} leaks from the test split, "
        f"{JUNK} junk and {BLANKS} blank images, and a careless supplier"
    )
