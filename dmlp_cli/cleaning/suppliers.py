"""Find the annotators, and the values of the table's other columns, whose labels are far less reliable."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from dmlp_cli.audit.suppliers import FEWEST_MISTAKES, rate_suppliers
from dmlp_cli.cleaning.job import Job
from dmlp_cli.data.tables.headers import ANNOTATOR, plain
from dmlp_cli.purifier.problem import UNLABELLED
from dmlp_cli.tensors import tensor_of

# A column with more values than this share of a sample of its rows holds names or numbers, not suppliers.
ROWS_SAMPLED, MOST_DISTINCT = 20_000, 0.25


@dataclass(frozen=True)
class Supplier:
    column: str
    value: str
    labels: int
    wrong: float
    """The share of its labels that were changed."""
    others: float
    is_unreliable: bool
    """Whether it has far more of them than the rest, beyond chance."""


def rate_annotators(job: Job, labels: Tensor) -> list[Supplier]:
    """Worst first. `labels` are the purified ones."""
    if not (votes := [vote for vote in job.votes if vote.annotator]):
        return []
    voted, final = job.classes.codes([vote.label for vote in votes]), labels[[vote.row for vote in votes]]
    suppliers = _rated("annotator", [vote.annotator for vote in votes], voted, voted != final)
    return [supplier for supplier in suppliers if supplier.labels >= FEWEST_MISTAKES]


def unreliable_values(job: Job, labels: Tensor) -> list[Supplier]:
    """Of every carried column, worst first. Rows with votes do not count, since their given label is no evidence."""
    given, fitted = job.rows.given, job.representatives[job.problem.fitted]
    rows = fitted[(given != UNLABELLED).index_fill_(0, tensor_of(vote.row for vote in job.votes), False)[fitted]]
    found = list[Supplier]()
    for name, column in job.inputs.data.listing.extra.items() if len(rows) else ():
        sample = column[:: 1 + len(column) // ROWS_SAMPLED]
        if 1 < len(set(sample)) <= MOST_DISTINCT * len(sample) and not (job.votes and plain(name) in ANNOTATOR):
            cells = [column[row] for row in rows.tolist()]
            found += _rated(name, cells, given[rows], given[rows] != labels[rows])
    return sorted(
        (each for each in found if each.is_unreliable), key=lambda each: each.labels * (each.others - each.wrong)
    )


def supplier_numbers(job: Job, suppliers: Sequence[Supplier]) -> Tensor:
    """For each row of the problem: a number for each unreliable value of the worst column, and 0 for all its others."""
    values = [supplier.value for supplier in suppliers if supplier.column == suppliers[0].column]
    number = {value: at for at, value in enumerate(values, 1)}
    column = job.inputs.data.listing.extra[suppliers[0].column]
    return tensor_of(number.get(column[row], 0) for row in job.representatives.tolist())


def _rated(column: str, cells: list[str], given: Tensor, is_wrong: Tensor) -> list[Supplier]:
    number = {value: at for at, value in enumerate(dict.fromkeys(cells))}
    rated = rate_suppliers(tensor_of(map(number.__getitem__, cells)), given, is_wrong)
    fields = (each.tolist() for each in (rated.labels, rated.wrong, rated.others, rated.is_unreliable))
    suppliers = [
        Supplier(column, value, labels, round(wrong, 4), round(others, 4), is_unreliable)
        for value, labels, wrong, others, is_unreliable in zip(number, *fields, strict=True)
    ]
    return [suppliers[at] for at in rated.surprise.argsort(descending=True, stable=True).tolist()]
