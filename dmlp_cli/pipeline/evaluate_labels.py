"""`dmlp evaluate --purified`: score purified labels against the true ones."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.matching import check_shared_classes, warn_of_spellings
from dmlp_cli.data.stored.purified import LABELS, read_purified
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.paths import PathLike
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions
from dmlp_cli.tensors import mask_of, tensor_of


@dataclass(frozen=True)
class LabelScores:
    """Shares are fractions, or None where there is nothing to divide by."""

    rows: int
    accuracy_before: float | None
    accuracy: float | None
    fixed: int
    broken: int
    flag_precision: float | None
    flag_recall: float | None


def evaluate_labels(
    purified: PathLike, labels: PathLike, *, tables: TableOptions = TableOptions(), reporter: Reporter = Reporter()
) -> LabelScores:
    """Score the rows that `labels` gives a true label for. Trusted, held-out, dropped and skipped rows do not count."""
    result, table = read_purified(Path(purified), tables.encoding), read_table(Path(labels), tables, reporter)
    index = IdIndex(result.ids, result.files, result.images.name if result.images else "", result.extra)
    located = index.locate(table)
    if absent := located.count(None):
        reporter.warn(f"{absent:,} ids in {table.path} are not in {Path(purified) / LABELS}, and are not scored.")
    classes = Classes.extending(result.summary["classes"], result.labels + result.given_labels, table.labels)
    truth = _one_for_each_row(located, classes.codes(table.labels), len(result.ids))
    counts = mask_of(len(truth), tensor_of(result.training_rows)) & tensor_of(
        map("trusted".__ne__, result.actions), bool
    )
    at = (counts & (truth >= 0)).nonzero()[:, 0]
    if not len(at):
        raise DmlpError(
            f"{table.path} has no label for any row that was not trusted. Pass the true labels of other rows."
        )

    check_shared_classes(classes, result.labels, table.labels, f"The labels in {table.path}")
    warn_of_spellings(classes, reporter)
    true = truth[at]
    given, flagged = classes.codes(result.given_labels)[at], result.is_label_issue[at]
    before, after = given == true, classes.codes(result.labels)[at] == true
    wrong = ~before & (given >= 0)

    def share(hits: Tensor) -> float | None:
        return float(hits.double().mean()) if len(hits) else None

    fixed, broken = int((after & ~before).sum()), int((before & ~after).sum())
    return LabelScores(
        len(at), share(before), share(after), fixed, broken, share(wrong[flagged]), share(flagged[wrong])
    )


def _one_for_each_row(located: list[int | None], codes: Tensor, rows: int) -> Tensor:
    """-1 for a row with no true label, or with two."""
    at = tensor_of(rows if row is None else row for row in located)[codes >= 0]
    low, high = (
        torch.full((rows + 1,), -1).scatter_reduce_(0, at, codes[codes >= 0], end, include_self=False)[:-1]
        for end in ("amin", "amax")
    )
    return low.masked_fill_(low != high, -1)
