"""Images a second in dmlp's loop and in a plain one doing the same work, with random weights and labels.

Each side runs one epoch to warm up, and is timed on the next.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from torchvision.transforms import v2

from benchmarks.common import print_hardware, print_table, timed
from benchmarks.photos import make_photos
from benchmarks.plain_loops import CLASSES, PlainLoops, timm_builder
from dmlp_cli import registry
from dmlp_cli.data.images.sources import Folder
from dmlp_cli.hardware import choose_device
from dmlp_cli.networks.encoders import load_encoder
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import Optimisation
from dmlp_cli.specs import EncoderRequest
from dmlp_cli.training.augmentation import Augmentation
from dmlp_cli.training.driver import Driver
from dmlp_cli.training.image_store import ImageStore
from dmlp_cli.training.run import Run
from dmlp_cli.training.supervision import Supervision

METHODS = ("naive", "simclr")


def compare(method: str, folder: Path, args: argparse.Namespace, device: torch.device) -> list[object]:
    files, pretrains = Folder(folder).files[: args.count], method == "simclr"
    size, batch = (args.pretrain_size, 2 * args.batch_size) if pretrains else (args.image_size, args.batch_size)
    small_stem = pretrains and size <= 32
    encoder, _ = load_encoder(EncoderRequest(args.encoder, size, pretrained=False, small_stem=small_stem))
    labels = torch.randint(CLASSES, (len(files),), device=device)
    store = ImageStore.load(Folder(folder), files, encoder.preprocessing, device, Reporter())
    supervision = Supervision.of_labels(labels, CLASSES, 0.5)
    driver = Driver(encoder, store, store.readable(), Optimisation(3, batch, "adamw", 1e-3, 0.01), supervision)
    offer = registry.find("pretrainer" if pretrains else "method", method)
    ours = offer.load()(offer.spec.options(), Run(driver))
    for epoch in range(2):
        driver.begin_epoch(epoch, 0)
        _, our_seconds = timed(ours.train_epoch, device)

    plain = PlainLoops(
        [folder / file for file in files], labels, timm_builder(args.encoder, size, small_stem), size, batch
    )
    for _ in range(2):
        _, plain_seconds = timed(getattr(plain, method), device)
    rates = [round(len(files) / seconds) for seconds in (plain_seconds, our_seconds)]
    return [f"{method}, {args.encoder}, {size} px, batch {batch}", *rates, plain_seconds / our_seconds]


def compare_augmentation(size: int, device: torch.device) -> list[object]:
    images = torch.rand(128, size, size, 3, device=device).permute(0, 3, 1, 2)
    one_image = v2.Compose([v2.RandomResizedCrop(size, (0.6, 1.0)), v2.RandomHorizontalFlip()])
    sides = (lambda: torch.stack([one_image(image) for image in images]), lambda: Augmentation()(images))
    theirs, ours = (min(timed(side, device)[1] for _ in range(5)) for side in sides)
    return [
        f"augmentation alone, {size} px, against torchvision",
        round(128 / theirs),
        round(128 / ours),
        theirs / ours,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="?", help="by default, small JPEG photos made here")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--encoder", default="resnet18")
    parser.add_argument("--count", type=int, default=1024)
    parser.add_argument("--image-size", type=int, default=64)
    parser.add_argument("--pretrain-size", type=int, default=32)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--device")
    args = parser.parse_args()
    device, torch.backends.cudnn.benchmark = choose_device(args.device), True
    with tempfile.TemporaryDirectory() as scratch:
        if args.images is None:
            make_photos(Path(scratch), args.count, (args.image_size, args.image_size))
        rows = [compare(method, args.images or Path(scratch), args, device) for method in args.methods]
    print_table(
        ("work", "plain, images/s", "dmlp, images/s", "ratio"), [*rows, compare_augmentation(args.image_size, device)]
    )
    print_hardware(device)


if __name__ == "__main__":
    main()
