"""A YOLO data set's classes and splits, from its YAML file or its plain list of names."""

import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from dmlp_cli.plugin import BoxRequest, DmlpError

NAME_LISTS = re.compile(r"(^|/)(classes\.txt|[^/]+\.names|_darknet\.labels)$", re.IGNORECASE)
SPLITS = {"train": "train", "val": "validation", "valid": "validation", "test": "test"}


@dataclass(frozen=True)
class Config:
    file: str
    names: dict[str, str]
    """By number."""
    settings: dict[str, Any] = field(default_factory=dict)


def find_config(request: BoxRequest, label_files: list[str]) -> Config | None:
    """Of several that differ, those beside or above the label files count."""
    files = [request.named] if request.named else request.files
    found = [
        config for file in files if file.lower().endswith((".yaml", ".yml")) and (config := _of_yaml(request, file))
    ]
    found = found or [_of_list(request, file) for file in files if NAME_LISTS.search(file)]
    folders = {f"/{posixpath.dirname(file)}/" for file in label_files}
    above = [
        each
        for each in found
        if any(f.startswith(posixpath.dirname(f"/{each.file}").rstrip("/") + "/") for f in folders)
    ]
    if not found:
        return None
    first, *others = above or found
    if other := next((each for each in others if each.names != first.names), None):
        raise DmlpError(
            f"{first.file} and {other.file} in {request.folder} list different classes. Name one with --labels."
        )
    return first


def splits_of(config: Config, request: BoxRequest) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for key, split in SPLITS.items():
        paths = config.settings.get(key) or []
        for path in [paths] if isinstance(paths, str) else paths:
            found.setdefault(split, []).extend(_images_in(path, config, request) if isinstance(path, str) else ())
    return found


def _images_in(path: str, config: Config, request: BoxRequest) -> list[str]:
    """The path is often another machine's, or relative to nothing, so its longest end that exists here is taken."""
    parts, home = (
        [part for part in re.split(r"[\\/]", path) if part not in ("", ".", "..")],
        posixpath.dirname(config.file),
    )
    for end in ("/".join(parts[start:]) for start in range(len(parts))):
        for place in (posixpath.join(home, end), end):
            if place.endswith(".txt") and place in request.files:
                return [request.image_named(line, place) for line in request.text(place).splitlines() if line.strip()]
            if images := [image for image in request.images if image.startswith(f"{place}/")]:
                return images
    return []


def _of_yaml(request: BoxRequest, file: str) -> Config | None:
    # Comments are often in the author's code page, and do not matter.
    text = request.read(file).decode(request.encoding or "utf-8-sig", errors="replace")
    if not (heading := re.search(r"^[\"']?names[\"']? *:", text, re.MULTILINE)):
        return None
    try:
        settings = yaml.load(text, yaml.BaseLoader)  # it makes only text, lists and dicts, so the class `no` stays text
    except yaml.YAMLError as error:
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise request.error(file, line, f"it is not valid YAML ({getattr(error, 'problem', error)})") from error
    names, line = (
        settings.get("names") if isinstance(settings, dict) else None,
        text.count("\n", 0, heading.start()) + 1,
    )
    names = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(names, dict) or not all(isinstance(name, str) for name in names.values()):
        raise request.error(file, line, "names must list the classes, or give one for each number")
    if "\ufffd" in "".join(names.values()):
        raise request.error(file, line, "the names are not UTF-8 text. Name their encoding with --encoding")
    return Config(file, {str(number): name.strip() for number, name in names.items()}, settings)


def _of_list(request: BoxRequest, file: str) -> Config:
    lines = request.text(file).removeprefix("\ufeff").rstrip().splitlines()
    return Config(file, {str(number): name.strip() for number, name in enumerate(lines)})
