"""Pascal VOC: an XML file for each image, and lists of the splits' images."""

import math
import posixpath
import re
from collections import defaultdict
from html import escape

from dmlp_cli.plugin import Annotations, Box, BoxEdits, BoxRequest
from dmlp_plugins.voc.document import Document, Element

ROOT = re.compile(rb"<annotation[\s>]")
SPLIT_LIST = re.compile(r"(.*/|)ImageSets/(?:Main/)?(train|val|test)\.txt")
SPLITS = {"train": "train", "val": "validation", "test": "test"}


def read(request: BoxRequest) -> Annotations | None:
    files = [file for file in request.files if file.lower().endswith(".xml") and request.named in (None, file)]
    by_folder = defaultdict(list)
    for file in files:
        by_folder[posixpath.dirname(file)].append(file)
    # A broken file may have lost its root, so the others in its folder speak for it.
    folders = [own for own in by_folder.values() if any(ROOT.search(request.read(file)) for file in own[:20])]
    boxes, places, image_of = list[Box](), list[int](), dict[str, str]()
    for file in (file for own in folders for file in own):
        if (root := Document(request, file).root).tag != "annotation":
            continue
        # Files are renamed without their content, so the file's own name outranks the one inside.
        image = request.image_named(posixpath.basename(file), file) or request.image_named(
            root.text_of("filename"), file
        )
        image_of[file], size = image, _size(root)
        for place, each in enumerate(_objects(root)):
            if not (label := each.text_of("name")):
                raise request.error(file, each.line, "the object has no name")
            boxes.append(Box(file, image, label, _edges(each, request, file), size))
            places.append(place)

    def rewrite(edits: BoxEdits) -> dict[str, bytes]:
        by_file: dict[str, dict[int, str | None]] = defaultdict(dict)
        for box, label in edits.items():
            by_file[boxes[box].file][places[box]] = label
        contents = {file: request.read(file) for file in image_of}
        return contents | {file: _edited(Document(request, file), own) for file, own in by_file.items()}

    return Annotations(boxes, _splits(request, image_of), rewrite) if boxes else None


def _objects(root: Element) -> list[Element]:
    return [each for each in root.children if each.tag == "object"]


def _size(root: Element) -> tuple[float, float]:
    try:
        size = root.child("size") or root
        width, height = float(size.text_of("width")), float(size.text_of("height"))
    except ValueError:
        return 0, 0
    return (width, height) if math.isfinite(width + height) else (0, 0)


def _edges(element: Element, request: BoxRequest, file: str) -> tuple[float, float, float, float]:
    if box := element.child("bndbox"):
        across, down = ([box.text_of(f"{axis}min"), box.text_of(f"{axis}max")] for axis in "xy")
    elif box := element.child("polygon"):
        points = [each for point in box.children for each in point.children or [point]]
        across, down = ([each.text for each in points if each.tag.startswith(axis)] for axis in "xy")
    else:
        raise request.error(file, element.line, "the object has neither a bndbox nor a polygon")
    try:
        xs, ys = list(map(float, across)), list(map(float, down))
        if math.isfinite(sum(xs) + sum(ys)):
            return min(xs), min(ys), max(xs), max(ys)
    except ValueError:
        pass
    raise request.error(file, box.line, f"a coordinate of the {box.tag} is missing or is not a number")


def _splits(request: BoxRequest, image_of: dict[str, str]) -> dict[str, list[str]]:
    found = defaultdict[str, list[str]](list)
    for listed in filter(None, map(SPLIT_LIST.fullmatch, request.files)):
        own = {posixpath.basename(file)[:-4]: image for file, image in image_of.items() if file.startswith(listed[1])}
        names = (line.strip() for line in request.text(listed[0]).removeprefix("\ufeff").splitlines())
        found[SPLITS[listed[2]]] += filter(
            None, (own.get(name) or own.get(posixpath.splitext(posixpath.basename(name))[0]) for name in names)
        )
    return found


def _edited(document: Document, labels: dict[int, str | None]) -> bytes:
    objects = _objects(document.root)
    return document.replacing(
        [
            (name, f"<name>{escape(label, quote=False)}</name>")
            if label and (name := objects[place].child("name"))
            else (objects[place], "")
            for place, label in labels.items()
        ]
    )
