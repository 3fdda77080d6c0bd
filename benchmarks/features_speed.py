"""Images a second of dmlp features and of the usual float32 timm and DataLoader loop, without model loading.

Both sides see the same central square at the same size, so this shows the runtime alone.
"""

import argparse
import inspect
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from timm.models import save_for_hf
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

import dmlp_cli
from benchmarks.cases import FEATURES, GIVEN, write_labels
from benchmarks.common import clock, print_hardware, print_table, timed
from benchmarks.photos import make_photos
from dmlp_cli.data.images.loading import start_method
from dmlp_cli.hardware import choose_device
from dmlp_cli.limits import cores
from dmlp_cli.settings import DEFAULT_ENCODER

USUAL_BATCH = 64
WARM_UP_IMAGES = {"cpu": 8, "cuda": 512}
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")


class Stopwatch(dmlp_cli.Reporter):
    """Times the task that decodes and encodes the images."""

    seconds: float

    @contextmanager
    def task(self, name: str, total: float, unit: str = "", done: float = 0) -> Iterator[Callable[[float], None]]:
        start = clock()
        yield lambda done: None
        if name == "Encoding":
            self.seconds = clock() - start


class Images(Dataset[Tensor]):
    def __init__(self, files: Sequence[Path], transform: Callable[[Image.Image], Tensor]) -> None:
        self.files, self.transform = files, transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> Tensor:
        with Image.open(self.files[row]) as image:
            return self.transform(image.convert("RGB"))


def with_dmlp(
    folder: Path, files: Sequence[Path], encoder: str, size: int, device: torch.device
) -> tuple[Tensor, float]:
    with tempfile.TemporaryDirectory() as scratch:
        table, out, watch = Path(scratch, GIVEN), Path(scratch, FEATURES), Stopwatch()
        write_labels(table, (file.relative_to(folder).as_posix() for file in files), ("photo" for _ in files))
        dmlp_cli.features(
            folder,
            labels=table,
            encoder=encoder,
            image_size=size,
            crop=True,
            out=out,
            device=str(device),
            reporter=watch,
        )
        return load_file(out)["features"].float(), watch.seconds


@torch.inference_mode()
def with_timm(files: Sequence[Path], encoder: str, size: int, device: torch.device) -> tuple[Tensor, float]:
    with torch.device("meta"):
        resizable = "img_size" in inspect.signature(type(timm.create_model(encoder))).parameters
    arguments = {"img_size": size} if resizable else {}
    model = timm.create_model(encoder, pretrained=True, num_classes=0, **arguments).to(device).eval()
    config = timm.data.resolve_data_config({"input_size": (3, size, size)}, model=model)
    images = Images(files, timm.data.create_transform(**config))
    workers = {"num_workers": cores(), "multiprocessing_context": start_method()}
    loader = DataLoader(images, USUAL_BATCH, pin_memory=device.type == "cuda", **workers)
    return timed(lambda: torch.cat([model(batch.to(device, non_blocking=True)).cpu() for batch in loader]), device)


def save_random_model(encoder: str, folder: Path) -> str:
    torch.manual_seed(0)
    save_for_hf(timm.create_model(encoder, num_classes=0), folder, safe_serialization=True)
    return f"local-dir:{folder}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="?", type=Path, help="a folder of images; by default, photos are made")
    parser.add_argument("--count", type=int, default=512, help="the most images to encode")
    parser.add_argument("--photo-size", type=int, nargs=2, default=(1600, 1200), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--image-size", type=int, default=224, help="the side that the encoder sees")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER, help="a timm name")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--random-weights", action="store_true", help="needs no network; the cosines mean little")
    parser.add_argument("--float32", action="store_true", help="run dmlp as it runs without bfloat16 hardware")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    device, size = choose_device(args.device), args.image_size
    precision = patch("torch.cpu._is_avx512_bf16_supported", return_value=False) if args.float32 else nullcontext()
    with tempfile.TemporaryDirectory() as scratch, precision:
        folder = args.images or Path(scratch, "photos")
        if not args.images:
            make_photos(folder, args.count, tuple(args.photo_size))
        files = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)[: args.count]
        if not files:
            raise SystemExit(f"{folder} holds no images.")
        encoder = save_random_model(args.encoder, Path(scratch, "model")) if args.random_weights else args.encoder
        for part in (files[: WARM_UP_IMAGES[device.type]], files):
            ours, our_seconds = with_dmlp(folder, part, encoder, size, device)
            usual, usual_seconds = with_timm(part, encoder, size, device)

    cosine = torch.cosine_similarity(ours[:, : usual.shape[1]], usual)
    source = f"from {folder.name}" if args.images else "JPEGs of {} x {}".format(*args.photo_size)
    notes = ", float32" * args.float32 + ", random weights" * args.random_weights
    row = [f"{len(files):,} {source}", f"{args.encoder} at {size} px{notes}"]
    row += [len(files) / our_seconds, len(files) / usual_seconds, usual_seconds / our_seconds]
    header = [
        "images",
        "encoder",
        "dmlp, images/s",
        "usual loop, images/s",
        "times as fast",
        "mean cosine",
        "least cosine",
    ]
    print_table(header, [[*row, f"{cosine.mean():.4f}", f"{cosine.min():.4f}"]])
    print_hardware(device)


if __name__ == "__main__":
    main()
