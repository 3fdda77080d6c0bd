"""Match another table's labels to a data set's or a model's classes, and tell the user what was assumed."""

from collections.abc import Collection, Sequence
from pathlib import Path

from torch import Tensor

from dmlp_cli.data import new_classes
from dmlp_cli.data.classes import Classes
from dmlp_cli.data.stored.purified import LABELS, Purified
from dmlp_cli.errors import DmlpError, listed, some_of
from dmlp_cli.progress import Reporter


def warn_of_spellings(classes: Classes, reporter: Reporter) -> None:
    if pairs := [f"{spelling!r} as {name!r}" for spelling, name in classes.respelled.items()]:
        reporter.warn(listed("Some class names are spelled in several ways:", pairs))


def check_shared_classes(
    classes: Classes, ours: Sequence[str], theirs: Sequence[str], subject: str, remedy: str = ""
) -> None:
    first, second = (sorted(set(labels) - {""}) for labels in (ours, theirs))
    if first and second and not set(classes.codes(first).tolist()) & set(classes.codes(second).tolist()):
        raise DmlpError(
            f"{subject} ({some_of(second)}) share no class with the data ({some_of(first)}). "
            f"Use the same class names in both, and check --label-column.{remedy}"
        )


def codes_among(known: list[str], labels: Sequence[str], subject: str, reporter: Reporter) -> tuple[Tensor, list[str]]:
    """Labels as numbers into `known`, matched by name, and `known` followed by any other names. Blanks are -1."""
    classes = Classes.extending(known, labels)
    check_shared_classes(classes, known, labels, subject)
    warn_of_spellings(classes, reporter)
    return classes.codes(labels), classes.names


def edited_classes(
    purified: Purified, folder: Path, given_labels: bool, confirmed: Collection[str], reporter: Reporter
) -> Classes:
    """The classes in labels.csv as it is now. Someone editing it may have typed Cat for cat, or a new name."""
    labels = purified.given_labels if given_labels else purified.labels
    labels = [labels[row] for row in purified.training_rows]
    classes = Classes.extending(purified.summary["classes"], labels)
    sizes = purified.summary["rows_before" if given_labels else "rows_after"]
    new_classes.check_edits(classes, sizes, classes.codes(labels), confirmed, folder / LABELS)
    warn_of_spellings(classes, reporter)
    new_classes.warn_of_new(classes, confirmed, f"Some labels in {folder / LABELS}", reporter)
    return classes
