"""Label Studio's tasks, its labelling interface, and the steps that set up a project for them."""

import json
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from dmlp_cli.plugin import DmlpError, ExportRow, ExportTask
from dmlp_plugins.label_studio import Options

TASKS, REVIEW_TASKS, CONFIG = "tasks.json", "review.json", "labeling_config.xml"
LOCAL_FILES = "/data/local-files/?d="
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write(options: Options, task: ExportTask) -> None:
    rows, images = task.rows, task.images
    if not task.has_image_files:  # Label Studio shows only files
        places = task.write_class_folders(lambda row: "images")
        rows = [row._replace(file=place.removeprefix("images/")) for row, place in zip(rows, places, strict=True)]
        images = task.out.resolve() / "images"
    # Label Studio serves a file only from a storage below its document root, so the root is the folder above.
    local = _url(LOCAL_FILES, f"{images.name}/" if images else "")
    prefix, config = local if options.url_prefix is None else options.url_prefix, _interface(task.classes)

    def writer(review: bool) -> Callable[[Path], object]:
        tasks = (json.dumps(_task(row, prefix)) for row in rows if (row.action == "review") == review)
        return lambda path: path.write_text("[\n" + ",\n".join(tasks) + "\n]\n")

    task.write_files(
        {TASKS: writer(False), REVIEW_TASKS: writer(True), CONFIG: lambda path: path.write_text(config, "utf-8")}
    )
    task.reporter.note(_set_up_steps(task.out, images, options.url_prefix is None))


def _task(row: ExportRow, prefix: str) -> dict[str, Any]:
    choice = {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": [row.label]}}
    # People review the tasks they choose to, so their verdicts are no fair sample.
    details = {"dmlp_id": row.id, "sampled": "targeted", "given_label": row.given_label, "action": row.action}
    details |= {"split": row.split} if row.split else {}
    return {
        "data": {"image": _url(prefix, row.file)} | details,
        "predictions": [{"model_version": "dmlp", "score": row.confidence, "result": [choice]}],
    }


def _url(prefix: str, file: str) -> str:
    return prefix + quote(file, errors="surrogateescape")


def _interface(classes: Sequence[str]) -> str:
    if name := next(filter(NOT_XML.search, classes), None):
        raise DmlpError(
            f"The class {name!r} has a control character, which Label Studio cannot hold. Rename it and purify again."
        )
    choices = "".join(f"    <Choice value={quoteattr(name)}/>\n" for name in classes)
    return (
        '<View>\n  <Image name="image" value="$image"/>\n'
        f'  <Choices name="label" toName="image" choice="single">\n{choices}  </Choices>\n'
        '  <Choices name="dmlp_reject" toName="image">\n'
        '    <Choice value="Reject this image"/>\n  </Choices>\n</View>\n'
    )


def _set_up_steps(out: Path, images: Path | None, is_local: bool) -> str:
    steps = [f"Create a project, and paste {out / CONFIG} into its Labeling Interface, under Code."]
    if is_local and images:
        root = shlex.quote(str(images.parent))
        steps.insert(0, f"LOCAL_FILES_SERVING_ENABLED=true LOCAL_FILES_DOCUMENT_ROOT={root} label-studio start")
        steps.append(f"In Settings, Cloud Storage, add a Local files source at {images}. Do not sync it.")
    elif is_local:
        steps.append("The images' folder is unknown, so no picture will show. Export with --images or --url-prefix.")
    steps += [
        f"Import {out / TASKS} and {out / REVIEW_TASKS}.",
        "Export your answers as JSON or CSV, for dmlp purify --val.",
    ]
    return "\n".join(["In Label Studio:", *(f"  {number}. {step}" for number, step in enumerate(steps, 1))])
