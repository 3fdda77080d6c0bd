"""Trusted or edited labels that are not among the given classes: most are slips, and some would rename a class."""

from collections import Counter
from collections.abc import Collection, Sequence

import torch
from torch import Tensor

from dmlp_cli.data.classes import Classes
from dmlp_cli.errors import LINES_SHOWN, DmlpError, did_you_mean, listed
from dmlp_cli.progress import Reporter

# A class is taken over when it keeps under this many rows for each that the new one has.
TAKEN_OVER_BELOW = 0.25


def warn_of_new(classes: Classes, confirmed: Collection[str], subject: str, reporter: Reporter) -> None:
    known, new = set(classes.names) - set(classes.added), _unconfirmed(classes, confirmed)
    if known and new:
        lines = [repr(name) + did_you_mean(name, known if at < LINES_SHOWN else ()) for at, name in enumerate(new)]
        reporter.warn(listed(f"{subject} are not among the given classes, and become new ones:", lines))


def check_moves(
    classes: Classes, before: Tensor, after: Tensor, confirmed: Collection[str], fewest_rows: int = 1
) -> None:
    """Refuse a new class that takes the place of the class that most of its rows came from."""
    sizes = torch.bincount(after[after >= 0], minlength=len(classes)).tolist()
    for name in _unconfirmed(classes, confirmed):
        sources = before[(after == classes.names.index(name)) & (before >= 0)]
        if len(sources) >= fewest_rows and sizes[old := int(sources.mode().values)] < TAKEN_OVER_BELOW * len(sources):
            raise _takeover(f"The trusted label {name!r}", name, classes.names[old])


def check_edits(
    classes: Classes, sizes: Sequence[int], labels: Tensor, confirmed: Collection[str], table: object
) -> None:
    """The same for an edited table, from the classes' stored `sizes`: a spreadsheet changes `given_label` too."""
    now = Counter(classes.spell(labels))
    emptied = {
        name: size for name, size in zip(classes.names, sizes, strict=False) if now[name] < TAKEN_OVER_BELOW * size
    }
    for name in _unconfirmed(classes, confirmed):
        if gaps := {old: abs(size - now[name]) for old, size in emptied.items() if 2 * now[name] >= size}:
            raise _takeover(f"In {table}, the label {name!r}", name, min(gaps, key=gaps.__getitem__))


def _unconfirmed(classes: Classes, confirmed: Collection[str]) -> list[str]:
    return [name for name in classes.added if name not in confirmed]


def _takeover(subject: str, new: str, old: str) -> DmlpError:
    return DmlpError(
        f"{subject} is not among the given classes, and would take over the class {old!r}. Spreadsheets change "
        f"names that look like dates or numbers. Write it as {old!r}, or confirm the new name with --new-class {new!r}."
    )
