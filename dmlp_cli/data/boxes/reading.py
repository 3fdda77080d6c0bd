"""Find a folder's annotation files through the reader plugins, and list their boxes as rows."""

import os
import posixpath
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from dmlp_cli import registry
from dmlp_cli.data import splits
from dmlp_cli.data.boxes.annotations import UNNAMED, Annotations, BoxRequest, split_in
from dmlp_cli.data.images.crops import Region
from dmlp_cli.data.images.decoders import UnreadableImage, read_upright_size
from dmlp_cli.data.images.listing import Listing
from dmlp_cli.data.images.sources import Boxes, Folder, Shards
from dmlp_cli.data.stored.writing import LEDGER
from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.paths import relative_to
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions


@dataclass(frozen=True)
class Detection:
    images: Path
    labels: Path | None
    """What `--labels` named."""
    format: str
    request: BoxRequest
    annotations: Annotations

    @classmethod
    def find(cls, folder: Folder, labels: Path | None, encoding: str | None) -> Detection | None:
        """None if no reader finds boxes."""
        readers = registry.offers("box_reader")
        suffixes = tuple(suffix for offer in readers for suffix in offer.spec.suffixes)
        if labels and not (labels.is_dir() or (labels.is_file() and labels.name.lower().endswith(suffixes))):
            return None
        root, files, named = _annotation_files(folder, labels)
        if not (files := [file for file in files if file.lower().endswith(suffixes)]):
            return None
        images, is_beside = list(filter(has_image_suffix, _own_files(folder))), root == folder.place
        found = []
        for offer in readers:
            own = [file for file in files if file.lower().endswith(offer.spec.suffixes)]
            request = BoxRequest(root, own, images, named, is_beside and bool(named or not labels), encoding)
            if own and named in (None, *own) and (annotations := offer.load()(request)) and annotations.boxes:
                found.append(cls(folder.place, labels, offer.spec.name, request, annotations))
        if len(found) > 1:
            choices = " and ".join(f"{each.format} ({each.annotations.boxes[0].file})" for each in found)
            raise DmlpError(f"{root} has boxes in {choices}. Name the file or folder of one with --labels.")
        return found[0] if found else None

    @classmethod
    def among(cls, images: Folder | Shards, labels: Path | None, options: TableOptions) -> Detection | None:
        """Unless the flags ask for whole images, by naming a column or a level of class folders."""
        if isinstance(images, Shards) or options.label_column or options.id_column:
            return None
        return cls.find(images, labels, options.encoding)

    @classmethod
    def again(cls, images: Path, record: Mapping[str, Any]) -> Detection:
        labels = Path(os.path.normpath(images / record["labels"])) if record["labels"] else None
        if not (found := cls.find(Folder(images), labels, record["encoding"])):
            raise DmlpError(f"The annotation files are no longer in {labels or images}. Run dmlp features again.")
        return found

    def to_json(self) -> dict[str, Any]:
        labels = self.labels and str(relative_to(self.labels.resolve(), self.images.resolve()))
        return {"format": self.format, "labels": labels, "encoding": self.request.encoding}

    @cached_property
    def regions(self) -> dict[int, Region]:
        """By their numbers among the annotations' boxes. A box whose image is missing has none."""
        found, places, file_of = {}, Counter[str](), dict[str, str]()
        measured = cache(self._size_of)
        for number, (file, image, _, (left, top, right, bottom), size) in enumerate(self.annotations.boxes):
            if not image:
                continue
            if (first := file_of.setdefault(image, file)) != file:
                raise DmlpError(f"Both {first} and {file} have boxes for {image}. Name one of them with --labels.")
            width, height = size if min(size) > 0 else measured(image)
            shape = "wide" if width > height else "tall" if width < height else ""
            found[number] = Region(
                image, places[image], left / width, top / height, right / width, bottom / height, shape
            )
            places[image] += 1
        return found

    def rows(self, reporter: Reporter) -> tuple[Boxes, Listing]:
        boxes, regions = self.annotations.boxes, list(self.regions.values())
        if not regions:
            raise DmlpError(f"No image that {boxes[0].file} describes is in {self.images}. Check the folder.")
        if orphans := [box.file for box in boxes if not box.image]:
            reporter.warn(
                f"{len(orphans):,} boxes have no image, and are left as they are: see {some_of(sorted({*orphans}))}."
            )
        labels = [boxes[number].label for number in self.regions]
        if unnamed := sorted(found[1] for label in set(labels) if (found := UNNAMED.fullmatch(label))):
            reporter.warn(
                f"The class numbers {some_of(unnamed)} have no name, and are called unnamed_{unnamed[0]} and so on. "
                "The list of classes may be another data set's, and the other names wrong too."
            )
        files, split_of = list(map(str, regions)), self._splits({region.image for region in regions})
        extra = {splits.SPLIT: [split_of[region.image] for region in regions]} if split_of else {}
        problems = {row: why for row, region in enumerate(regions) if (why := region.why_unusable)}
        return Boxes(self.images, files), Listing([region.id for region in regions], labels, files, extra, problems)

    def _splits(self, images: Collection[str]) -> dict[str, str]:
        """Empty without both training and held-out images. A split that only repeats the training one is none."""
        stated, of_folder = self.annotations.splits, cache(split_in)
        training = {image for name, own in stated.items() if splits.kind_of(name) == splits.TRAIN for image in own}
        found = {image: of_folder(posixpath.dirname(image)) or splits.TRAIN for image in images}
        found |= dict.fromkeys(training, splits.TRAIN)
        for name, own in stated.items():
            if splits.kind_of(name) != splits.TRAIN and not (training and training <= set(own)):
                found |= dict.fromkeys(own, name)
        return found if {splits.TRAIN} < {found[image] for image in images} else {}

    def _size_of(self, image: str) -> tuple[float, float]:
        with suppress(UnreadableImage):
            return read_upright_size(self.images / image)
        return 1, 1


def _annotation_files(folder: Folder, labels: Path | None) -> tuple[Path, list[str], str | None]:
    """The folder that they are named from, the files to look at, and the one that `labels` is."""
    if labels is None:
        return folder.place, _own_files(folder), None
    place, inside = Path(os.path.abspath(labels)), Path(os.path.abspath(folder.place))
    if place.is_relative_to(inside):
        name, files = place.relative_to(inside).as_posix(), _own_files(folder)
        if labels.is_file():
            return folder.place, list(dict.fromkeys([*files, name])), name
        # A folder of YOLO labels has its list of classes above it.
        return (
            folder.place,
            [file for file in files if name == "." or f"/{file}".startswith(f"/{name}/") or "/" not in file],
            None,
        )
    if labels.is_dir():
        return labels, _own_files(Folder(labels)), None
    # Only a YAML file refers to others.
    others = _own_files(Folder(labels.parent)) if labels.suffix.lower() in (".yaml", ".yml") else [labels.name]
    return labels.parent, others, labels.name


def _own_files(folder: Folder) -> list[str]:
    """Without what dmlp has written into the folder, such as corrected annotations."""
    is_output = cache(lambda name: (folder.place / name / LEDGER).exists())
    return [file for file in folder.every_file if not ("/" in file and is_output(file.partition("/")[0]))]
