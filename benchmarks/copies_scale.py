"""How the time to find near-duplicates and groups grows, on made-up features and thumbnails. 1% are copies."""

import argparse

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from benchmarks.common import percent, print_hardware, print_table, timed
from dmlp_cli.audit.related import find_related
from dmlp_cli.data.images.sketch import SIDE, SKETCH_BYTES
from dmlp_cli.data.stored.matrix import Matrix

WIDTH, CLASSES, ONE_IN, AT_ONCE = 384, 50, 100, 10_000
# Of a copy's features, as a share of the spread within a class. A resaved photo's is about this.
FEATURE_NOISE = 0.3


def make(rows: int, identical: int, with_sketches: bool) -> tuple[Matrix, Matrix | None]:
    """The last rows are copies of the first ones, cropped and mirrored. Before them come the identical ones."""
    torch.manual_seed(0)
    spread, centres, copies = torch.arange(1, WIDTH + 1) ** -0.5, torch.randn(CLASSES, WIDTH), rows // ONE_IN
    features = torch.empty(rows, WIDTH, dtype=torch.float16)
    sketches = torch.full((rows * with_sketches, SKETCH_BYTES), 255, dtype=torch.uint8)

    def sketch(pictures: Tensor) -> Tensor:
        small = interpolate(pictures, SIDE, mode="bilinear", antialias=True)
        return small.permute(0, 2, 3, 1).flatten(1).clamp(0, 255).byte()

    for start in range(0, rows - copies, AT_ONCE):
        count = min(AT_ONCE, rows - copies - start)
        features[start : start + count] = (
            centres[torch.randint(CLASSES, (count,))] + torch.randn(count, WIDTH)
        ) * spread
        if with_sketches:
            coarse, fine = (interpolate(torch.randn(count, 3, side, side), 32, mode="bilinear") for side in (4, 12))
            pictures = 128 + 40 * coarse + 20 * fine
            sketches[start : start + count, :-1] = sketch(pictures)
            if not start:
                sketches[-copies:, :-1] = sketch(pictures[:copies, :, 1:-1, 1:-1].flip(3))
    features[-copies:] = features[:copies] + FEATURE_NOISE * spread * torch.randn(copies, WIDTH)
    for values in (features, sketches)[: 1 + with_sketches]:
        values[rows - copies - identical : rows - copies] = values[copies].clone()
    return Matrix.of_array(features, "features"), Matrix.of_array(sketches, "sketches") if with_sketches else None


@torch.inference_mode()
def measure(rows: int, identical: int, with_sketches: bool) -> list[object]:
    inputs, copies = make(rows, identical, with_sketches), rows // ONE_IN
    duplicates, seconds = timed(lambda: find_related(*inputs).duplicates)
    others = torch.arange(rows - copies - identical)
    found = torch.cat([duplicates[-copies:] == torch.arange(copies), duplicates[len(others) : -copies] == copies])
    by = "pixels" if with_sketches else "features"
    return [f"{rows:,}", f"{identical:,}", by, seconds, percent(found), percent(duplicates[others] != others)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    sizes = parser.parse_args().rows
    shapes = [(sizes[0], sizes[0] // 10), *((rows, 0) for rows in sizes)]
    results = (measure(*shape, with_sketches) for with_sketches in (False, True) for shape in shapes)
    print_table(["rows", "identical", "by", "s", "% found", "% false"], results)
    print_hardware()


if __name__ == "__main__":
    main()
