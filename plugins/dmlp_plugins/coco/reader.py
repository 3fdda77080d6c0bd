"""COCO's JSON: images, categories, and annotations that refer to both by number."""

import json
import math
import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from dmlp_cli.plugin import Annotations, Box, BoxEdits, BoxRequest, name_of_class, number_of_class, split_in
from dmlp_plugins.coco.scanning import scan

KEYS = (b'"images"', b'"annotations"', b'"category_id"')
CATEGORY = re.compile(r'("category_id"\s*:\s*"?)[^\s",}]+')


@dataclass(frozen=True)
class CocoFile:
    name: str
    boxes: list[Box]
    spans: list[tuple[int, int]]
    """Where each box's annotation lies in the text."""
    classes: dict[str, str]
    """By number, with those in use first: Roboflow's unused parent category may share a name with a class."""


def read(request: BoxRequest) -> Annotations | None:
    names = [request.named] if request.named else [file for file in request.files if not request.image_at(file)]
    # COCO itself keeps captions, keypoints and stuff beside the objects.
    names = [name for name in names if posixpath.basename(name).startswith("instances")] or names
    files = [_read_file(request, name) for name in names if _is_coco(request.read(name))]
    if not (files := [file for file in files if file.boxes]):
        return None
    splits = defaultdict[str, set[str]](set)
    for file in files:
        if split := split_in(file.name.removesuffix(".json")):
            splits[split] |= {box.image for box in file.boxes}

    def rewrite(edits: BoxEdits) -> dict[str, bytes]:
        contents, start = {}, 0
        for file in files:
            own = {box - start: label for box, label in edits.items() if 0 <= box - start < len(file.boxes)}
            contents[file.name] = _edited(request.text(file.name), file, own).encode(request.encoding or "utf-8")
            start += len(file.boxes)
        return contents

    return Annotations([box for file in files for box in file.boxes], splits, rewrite)


def _is_coco(content: bytes) -> bool:
    """A file that was cut short is known by its start."""
    is_object = content[:64].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    return (
        is_object
        and sum(key in content for key in (*KEYS, b'"file_name"', b'"categories"')) >= 3
        and b'"caption"' not in content
    )


def _read_file(request: BoxRequest, name: str) -> CocoFile:
    text, found, spans = (
        request.text(name),
        list[tuple[str, str, tuple[float, float, float, float]]](),
        list[tuple[int, int]](),
    )

    def fault(at: int, cause: str) -> Exception:
        return request.error(name, text.count("\n", 0, at) + 1, f"at column {at - text.rfind('\n', 0, at):,}, {cause}")

    def on_annotation(annotation: Any, start: int, end: int) -> None:
        try:
            if edges := _edges(annotation):
                found.append((str(annotation["image_id"]), str(annotation["category_id"]), edges))
                spans.append((start, end))
        except KeyError as error:
            raise fault(start, f"an annotation has no {error.args[0]}") from error
        except (ValueError, TypeError, AttributeError) as error:
            raise fault(start, "an annotation's bbox is not four numbers, or its polygon is broken") from error

    try:
        members = scan(text, on_annotation)
    except json.JSONDecodeError as error:
        raise fault(error.pos, f"it is not valid JSON ({error.msg})") from error
    try:
        classes = {str(each["id"]): str(each["name"]).strip() for each in members.get("categories", ())}
        images = {str(each["id"]): _image(each, request, name) for each in members.get("images", ())}
    except (KeyError, ValueError, TypeError) as error:
        cause = "each image needs an id and a file_name, and each category an id and a name"
        raise fault(max(0, text.find('"images"')), cause) from error
    if len(images) < len(members.get("images", ())):
        raise fault(text.find('"images"'), "two images have one id, so their boxes cannot be told apart")
    used = {category: name_of_class(category, classes) for category in {category for _, category, _ in found}}
    missing = "", (1.0, 1.0)
    boxes = [
        Box(name, (own := images.get(image, missing))[0], used[category], edges, own[1])
        for image, category, edges in found
    ]
    return CocoFile(name, boxes, spans, dict(sorted(classes.items(), key=lambda pair: pair[0] not in used)))


def _image(image: Any, request: BoxRequest, file: str) -> tuple[str, tuple[float, float]]:
    size = float(image.get("width") or 0), float(image.get("height") or 0)
    return request.image_named(str(image.get("file_name") or image["coco_url"]), file), size


def _edges(annotation: Any) -> tuple[float, float, float, float] | None:
    """None for an annotation of the whole image."""
    if box := annotation.get("bbox"):
        left, top, width, height = map(float, box)
        edges = left, top, left + width, top + height
    elif isinstance(polygons := annotation.get("segmentation"), list) and polygons:
        points = [float(value) for polygon in polygons for value in polygon]
        edges = min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
    else:
        return None
    if not math.isfinite(sum(edges)):
        raise ValueError
    return edges


def _edited(text: str, file: CocoFile, labels: dict[int, str | None]) -> str:
    numbers = {label: number_of_class(label, file.classes, file.name) for label in set(labels.values()) if label}
    parts, at = list[str](), 0
    for box in sorted(labels):
        start, end = file.spans[box]
        if before := text[at:start]:
            parts.append(before)
        if label := labels[box]:
            parts.append(_with_category(text[start:end], numbers[label]))
        elif comma := re.compile(r"\s*,\s*").match(text, end):
            end = comma.end()
        else:  # the last one takes the comma before it along
            parts[-1] = parts[-1].rstrip().removesuffix(",")
        at = end
    return "".join([*parts, text[at:]])


def _with_category(annotation: str, number: str) -> str:
    edited, count = CATEGORY.subn(lambda found: found[1] + number, annotation)
    if count == 1:
        return edited
    members = json.loads(annotation)  # something inside it has a category too
    return json.dumps(members | {"category_id": type(members["category_id"])(number)})
