"""Label Studio's tasks, which carry our labels as predictions."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

from dmlp_cli.errors import DmlpError

LOCAL_FILES = "/data/local-files/?d="
ID_KEY, CONTROL = "dmlp_id", "label"
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def task(row_id: str, url: str, label: str, confidence: float, details: dict[str, str]) -> dict[str, Any]:
    choice = {"from_name": CONTROL, "to_name": "image", "type": "choices", "value": {"choices": [label]}}
    return {
        # People review the tasks they choose to, so their verdicts are no fair sample.
        "data": {"image": url, ID_KEY: row_id, "sampled": "targeted", **details},
        "predictions": [{"model_version": "dmlp", "score": confidence, "result": [choice]}],
    }


def local_prefix(images: Path | None) -> str:
    """Label Studio serves a file only from a storage below its document root, so the root is the folder above."""
    return url(LOCAL_FILES, f"{images.resolve().name}/") if images else LOCAL_FILES


def set_up_steps(tasks: Path, config: Path, images: Path | None, is_local: bool) -> str:
    steps = [f"Create a project, and paste {config} into its Labeling Interface, under Code."]
    if is_local and images:
        root = shlex.quote(str(images.resolve().parent))
        steps.insert(0, f"LOCAL_FILES_SERVING_ENABLED=true LOCAL_FILES_DOCUMENT_ROOT={root} label-studio start")
        steps.append(f"In Settings, Cloud Storage, add a Local files source at {images.resolve()}. Do not sync it.")
    elif is_local:
        steps.append("The images' folder is unknown, so no picture will show. Export with --images or --url-prefix.")
    steps += [f"Import {tasks}.", "Export your answers as JSON or CSV, for dmlp purify --val."]
    return "\n".join(["In Label Studio:", *(f"  {number}. {step}" for number, step in enumerate(steps, 1))])


def url(prefix: str, file: str) -> str:
    return prefix + quote(file, errors="surrogateescape")


def labelling_config(classes: Sequence[str]) -> str:
    if name := next(filter(NOT_XML.search, classes), None):
        raise DmlpError(
            f"The class {name!r} has a control character, which Label Studio cannot hold. Rename it and purify again."
        )
    choices = "".join(f"    <Choice value={quoteattr(name)}/>\n" for name in classes)
    return (
        '<View>\n  <Image name="image" value="$image"/>\n'
        f'  <Choices name="{CONTROL}" toName="image" choice="single">\n{choices}  </Choices>\n</View>\n'
    )
