"""The verdicts in Label Studio's JSON, JSON-MIN and CSV exports."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.data.tables import headers
from dmlp_cli.data.tables.grid import Grid
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions

ANNOTATION = "annotation_id"
# As in the tasks that dmlp exports.
ID_KEY, CONTROL, REJECTION = "dmlp_id", "label", "dmlp_reject"
# An uploaded file gets eight hex digits before its name.
SERVED = re.compile(r"^(?:https?://[^/]+)?/?(?:data/local-files/?\?d=|(?:data/)?upload/\d+/(?:[0-9a-f]{8}-)?)")
NOT_ANSWERS = {
    ANNOTATION, ID_KEY, "id", "annotator", "created_at", "updated_at", "lead_time", "agreement",
    "sampled", "given_label", "action", REJECTION,
}  # fmt: skip


def is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict)


def annotations(task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A task's submitted annotations as JSON-MIN has them, or one blank row. Predictions are no verdicts."""
    # The task's other data, which may hold an old label, is nobody's answer.
    known = {key: value for key, value in task["data"].items() if key in NOT_ANSWERS or _is_image(str(value))}
    submitted = [each for each in task.get("annotations") or [] if not each.get("was_cancelled")]
    for annotation in [each for each in submitted if each.get("ground_truth")] or submitted or [{}]:
        answers = {
            result.get("from_name", CONTROL): result["value"]["choices"]
            for result in annotation.get("result", [])
            if "choices" in result.get("value", {})
        }
        about = {ANNOTATION: "id", "lead_time": "lead_time", "annotator": "completed_by"}
        yield known | answers | {name: annotation.get(key) for name, key in about.items()}


def is_export(grid: Grid) -> bool:
    """Other tools also number their annotations, but do not serve images from Label Studio's addresses."""
    return ANNOTATION in grid.header and (
        bool({ID_KEY, "lead_time"} & {*grid.header})
        or {"annotator", "id"} <= {*grid.header}
        or any(SERVED.match(cell) for column in grid.columns for cell in column[:1])
    )


def verdicts(grid: Grid, path: Path, options: TableOptions, reporter: Reporter, as_votes: bool = False) -> Grid:
    """One row for each image, with its annotators' commonest answer to the class control. As votes, every answer."""
    columns = dict(zip(grid.header, grid.columns, strict=True))
    blank = [""] * len(grid.row_numbers)
    images = [name for name, column in columns.items() if name != ID_KEY and _is_image(next(iter(column), ""))]
    urls = columns.get(options.id_column or "") or columns.get(next(iter(images), "image"), blank)
    ids = [own or unquote(SERVED.sub("", url)) for own, url in zip(columns.get(ID_KEY, blank), urls, strict=True)]
    answers = [name for name, column in columns.items() if name not in {*NOT_ANSWERS, *images} and any(column)]
    control = _class_control(answers, ID_KEY in columns, path, options)

    id_name = options.id_column if options.id_column in columns else None
    label_name = control if headers.plain(control) == headers.plain(options.label_column or "") else "label"
    if as_votes:
        cells = [ids, list(map(_choice, columns.get(control, blank))), columns.get("annotator", blank)]
        return Grid([id_name or "id", label_name, "annotator"], cells, grid.row_numbers)

    first: dict[str, int] = {}
    votes: dict[str, Counter[str]] = {}
    for index, (name, cell) in enumerate(zip(ids, columns.get(control, blank), strict=True)):
        first.setdefault(name, index)
        votes.setdefault(name, Counter()).update([_choice(cell)] if cell else [])
    labels = [_majority(counts) for counts in votes.values()]
    if disputed := [name for name, counts in votes.items() if len(counts) > 1]:
        ties = sum(not _majority(votes[name]) for name in disputed)
        reporter.warn(
            f"Annotators disagree on {len(disputed):,} images in {path}, such as {disputed[0]!r}. "
            f"The commonest answer counts, and the {ties:,} with a tie get no label."
        )
    others = {"sampled": [columns["sampled"][at] for at in first.values()]} if "sampled" in columns else {}
    if rejected := {name for name, cell in zip(ids, columns.get(REJECTION, blank), strict=True) if cell}:
        others["action"] = ["drop" * (name in rejected) for name in first]
    return Grid(
        [id_name or "id", label_name, *others],
        [list(first), labels, *others.values()],
        [grid.row_numbers[at] for at in first.values()],
    )


def _class_control(answers: list[str], is_ours: bool, path: Path, options: TableOptions) -> str:
    """`choice` is the control in Label Studio's own template. Beside it, `label` may be imported data."""
    for names in ([options.label_column or ""], [CONTROL] * is_ours, [*headers.USUAL["label"], "choice"]):
        if found := [name for name in answers if headers.plain(name) in map(headers.plain, names)]:
            answers = found
            break
    if len(answers) > 1:
        raise DmlpError(
            f"{path} has answers to several questions: {some_of(answers)}. "
            "Name the one that holds the class with --label-column."
        )
    return next(iter(answers), CONTROL)


def _is_image(cell: str) -> bool:
    return bool(SERVED.match(cell)) or has_image_suffix(cell)


def _choice(cell: str) -> str:
    """A control that allows several choices is exported as an object. Several stay a list, which is refused later."""
    with suppress(ValueError, KeyError):
        if cell.startswith("{"):
            choices = json.loads(cell)["choices"]
            return choices[0] if len(choices) == 1 else json.dumps(choices, ensure_ascii=False)
    return cell


def _majority(counts: Counter[str]) -> str:
    (best, most), (_, next_most), *_ = [*counts.most_common(2), ("", 0), ("", 0)]
    return best if most > next_most else ""
