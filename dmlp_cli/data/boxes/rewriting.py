"""Write a detection data set's annotation files back, with only classes changed."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from dmlp_cli.data.boxes.reading import Detection
from dmlp_cli.data.classes import same_class
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.errors import DmlpError


def write_annotations(purified: Purified, images: Path, labels: Mapping[str, str], out: Path, overwrite: bool) -> None:
    """`labels` are by id. Only a person drops a box: without it, a detector learns the object as background."""
    found = Detection.again(images, purified.summary["inputs"]["annotations"])
    number_of, boxes = {str(region): number for number, region in found.regions.items()}, found.annotations.boxes
    edits: dict[int, str | None] = {}
    for name, file, given, action in zip(
        purified.ids, purified.files or (), purified.given_labels, purified.actions, strict=True
    ):
        if (label := None if action == "drop" else labels.get(name, given)) == given:
            continue
        if (number := number_of.get(file)) is not None and (not given or same_class(boxes[number].label, given)):
            edits[number] = label
        elif number is None and action == "drop":  # it has been removed already
            continue
        elif number is None or boxes[number].label != label:
            raise DmlpError(
                f"The box {name!r} has changed since it was purified. Run dmlp features and dmlp purify again."
            )
    contents = found.annotations.rewrite(edits)
    for name in contents:
        writing.check_not_input(out / name, [found.request.folder / name])
    writing.write_files(
        out, {name: partial(Path.write_bytes, data=content) for name, content in contents.items()}, overwrite
    )
