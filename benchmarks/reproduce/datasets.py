"""Lay each data set out as class folders, one folder for each split."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from torchvision.datasets import CIFAR10, CIFAR100

from dmlp_cli import DmlpError
from dmlp_cli.data.images.sources import Folder
from dmlp_cli.data.splits import class_folders

CIFAR = {"cifar10": CIFAR10, "cifar100": CIFAR100}
CLOTHING = "clothing1m"
# Each split's keys and labels. clean_label_kv.txt covers the test images too, so only the key lists tell them apart.
CLOTHING_SPLITS = {
    "test": ("clean_test_key_list.txt", "clean_label_kv.txt"),
    "val": ("clean_val_key_list.txt", "clean_label_kv.txt"),
    "train": ("noisy_train_key_list.txt", "noisy_label_kv.txt"),
}


@dataclass(frozen=True)
class Dataset:
    name: str
    train: Path
    """Filed under the true classes for CIFAR, and under the noisy ones for Clothing1M."""
    test: Path
    val: Path | None
    """Trusted images that are not among the training ones."""
    files: list[str]
    is_original: bool
    """False for a folder of copies, whose pixels may differ from the published data set's."""

    @property
    def classes(self) -> list[str]:
        return sorted(set(class_folders(self.files)))


def prepare(name: str, source: Path, scratch: Path) -> Dataset:
    if name == CLOTHING:
        folder = _once(scratch, lambda to: _link_clothing(source, to))
    elif (source / "train").is_dir() and (source / "test").is_dir():
        folder = source
    else:
        folder = _once(scratch, lambda to: _write_cifar(name, source, to))
    files, val = Folder(folder / "train").files, folder / "val" if name == CLOTHING else None
    if "" in class_folders(files):
        raise DmlpError(f"Every image in {folder / 'train'} must be in the folder of its true class.")
    return Dataset(name, folder / "train", folder / "test", val, files, is_original=folder != source)


def _once(folder: Path, write: Callable[[Path], None]) -> Path:
    if not folder.exists():
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        write(partial)
        partial.rename(folder)
    return folder


def _write_cifar(name: str, root: Path, folder: Path) -> None:
    for split in ("train", "test"):
        try:
            data = CIFAR[name](root, train=split == "train")
        except RuntimeError as error:
            raise DmlpError(
                f"{root} holds neither {CIFAR[name].base_folder}/ nor train/ and test/. Download it with "
                f"torchvision.datasets.{CIFAR[name].__name__}({str(root)!r}, download=True)."
            ) from error
        for label in data.classes:
            (folder / split / label).mkdir(parents=True)
        for row, (pixels, label) in enumerate(zip(data.data, data.targets, strict=True)):
            Image.fromarray(pixels).save(folder / split / data.classes[label] / f"{row:05d}.png")


def _link_clothing(root: Path, folder: Path) -> None:
    """Links keep the splits apart, so that not even pretraining sees a test image. A key joins only its first split."""
    root, taken = root.resolve(), set[str]()
    for split, (key_list, label_list) in CLOTHING_SPLITS.items():
        words = _read_words(root, label_list)
        label_of = dict(zip(words[::2], words[1::2], strict=False))
        for key in _read_words(root, key_list):
            if key not in label_of:
                raise DmlpError(f"{key} is in {key_list}, but has no label in {label_list}.")
            if not (root / key).is_file():
                raise DmlpError(f"{key} is in {key_list}, but not in {root}. Unpack every archive of images.")
            if key not in taken:
                taken.add(key)
                link = folder / split / label_of[key] / key
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(root / key)


def _read_words(root: Path, name: str) -> list[str]:
    for path in (root / name, root / "annotations" / name):
        if path.is_file():
            return path.read_text(encoding="utf-8").split()
    raise DmlpError(f"There is no {name} in {root} or its annotations/ folder.")
