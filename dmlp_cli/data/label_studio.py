"""Label Studio's JSON: tasks that carry our labels as predictions, and the verdicts in its export."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, unquote
from xml.sax.saxutils import quoteattr

from dmlp_cli.errors import DmlpError

LOCAL_FILES = "/data/local-files/?d="
ID_KEY = "dmlp_id"
# Label Studio puts eight hex digits before the name of an uploaded file.
UPLOAD_PREFIX = re.compile(r"^/data/upload/\d+/(?:[0-9a-f]{8}-)?")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def task(row_id: str, url: str, label: str, confidence: float, details: dict[str, str]) -> dict[str, Any]:
    choice = {"from_name": "label", "to_name": "image", "type": "choices", "value": {"choices": [label]}}
    return {
        # People review the tasks they choose to, so their verdicts are no fair sample.
        "data": {"image": url, ID_KEY: row_id, "sampled": "targeted", **details},
        "predictions": [{"model_version": "dmlp", "score": confidence, "result": [choice]}],
    }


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
        f'  <Choices name="label" toName="image" choice="single">\n{choices}  </Choices>\n</View>\n'
    )


def is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) or "annotation_id" in record


def verdicts(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A row for each annotation that a person submitted, or one blank row. Predictions are no verdicts."""
    data = record.get("data", record)
    url = str(data.get("image", ""))
    row_id = data.get(ID_KEY) or unquote(UPLOAD_PREFIX.sub("", url.removeprefix(LOCAL_FILES)))
    labels = [
        result["value"]["choices"]
        for annotation in record.get("annotations") or []
        if not annotation.get("was_cancelled")
        for result in annotation.get("result", [])
        if "choices" in result.get("value", {})
    ]
    if "annotation_id" in record:  # the JSON-MIN export
        chosen = record.get("label", record.get("choice"))
        labels = [chosen["choices"] if isinstance(chosen, dict) else chosen]
    for label in labels or [None]:
        yield {"id": row_id, "label": label, "sampled": data.get("sampled", "")}
