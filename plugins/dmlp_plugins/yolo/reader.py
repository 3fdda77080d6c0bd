"""YOLO's label files: on each line a class number, then a box or a polygon in shares of the image."""

import math
import posixpath
import re
from collections import defaultdict

from dmlp_cli.plugin import Annotations, Box, BoxEdits, BoxRequest, name_of_class, number_of_class
from dmlp_plugins.yolo.config import NAME_LISTS, find_config, splits_of

LAST_LABELS_FOLDER = re.compile(r"(.*/|)labels/", re.IGNORECASE)
CLASS = re.compile(r"[^\s\ufeff]+")
A_BOX = re.compile(rb"(\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t]+[-+.\deE]+){4}")


def read(request: BoxRequest) -> Annotations | None:
    home = posixpath.dirname(request.named or "")
    texts = [file for file in request.files if file.lower().endswith(".txt") and not NAME_LISTS.search(file)]
    image_of = {file: image for file in texts if (image := _image_of(file, request))}
    image_of = {file: image for file, image in image_of.items() if file.startswith(f"{home}/")} or image_of
    image_of = {file: image for file, image in image_of.items() if LAST_LABELS_FOLDER.match(file)} or image_of
    config = find_config(request, list(image_of)) if image_of else None
    # Text files beside images may be captions.
    if not config and (request.named or not any(A_BOX.match(request.read(file)) for file in list(image_of)[:50])):
        return None
    folders, names = set(map(posixpath.dirname, image_of)), config.names if config else {}
    orphans = [file for file in texts if file not in image_of and posixpath.dirname(file) in folders]
    image_of |= {file: "" for file in orphans if A_BOX.match(request.read(file))}
    boxes, line_of, has_keypoints = [], [], bool(config and "kpt_shape" in config.settings)
    for file, image in image_of.items():
        for line, text in enumerate(request.text(file).split("\n")):
            if cells := text.removeprefix("\ufeff").split():
                try:
                    number, edges = _parse(cells, has_keypoints)
                except ValueError as error:
                    raise request.error(file, line + 1, str(error)) from error
                boxes.append(Box(file, image, name_of_class(number, names) if names else str(number), edges))
                line_of.append(line)

    def rewrite(edits: BoxEdits) -> dict[str, bytes]:
        by_file: dict[str, dict[int, str | None]] = defaultdict(dict)
        numbered = names or {box.label: box.label for box in boxes}
        for box, label in edits.items():
            listed_in = config.file if config else str(request.folder)
            by_file[boxes[box].file][line_of[box]] = label and number_of_class(label, numbered, listed_in)
        contents = {file: request.read(file) for file in (*image_of, *([config.file] if config else []))}
        return contents | {file: _edited(request, file, own) for file, own in by_file.items()}

    return Annotations(boxes, splits_of(config, request) if config else {}, rewrite)


def _image_of(file: str, request: BoxRequest) -> str:
    """As Ultralytics has it, `labels` stands for `images`. Darknet keeps the two together."""
    if not request.is_beside_images:
        return request.image_named(posixpath.basename(file), file)
    if found := LAST_LABELS_FOLDER.match(file):
        places = (f"{found[1]}{folder}{file[found.end() :]}" for folder in ("images/", "Images/", "JPEGImages/", ""))
        return next(filter(None, map(request.image_at, (*places, file))), "")
    return request.image_at(file)


def _parse(cells: list[str], has_keypoints: bool) -> tuple[int, tuple[float, float, float, float]]:
    try:
        number, *values = map(float, cells)
    except ValueError:
        raise ValueError(f"{' '.join(cells)[:60]!r} is not a class number and coordinates") from None
    if not (number.is_integer() and math.isfinite(sum(values))):
        raise ValueError("the class must be a whole number, and the coordinates finite")
    if len(values) in (4, 5) or (has_keypoints and len(values) > 4):  # a fifth is a model's confidence
        x, y, width, height = values[:4]
        return int(number), (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"it has {len(values)} coordinates. A box has 4, and a polygon an even number from 6")
    return int(number), (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))


def _edited(request: BoxRequest, file: str, numbers: dict[int, str | None]) -> bytes:
    lines = re.split(r"(?<=\n)", request.text(file))
    for line, number in numbers.items():
        lines[line] = "" if number is None else CLASS.sub(number, lines[line], count=1)
    return "".join(lines).encode(request.encoding or "utf-8")
