"""`dmlp select`: choose which rows a person should verify."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count as counting
from pathlib import Path

import numpy as np

from dmlp_cli.cleaning.fitting import Method
from dmlp_cli.cleaning.inputs import load
from dmlp_cli.cleaning.memory import Memory, OtherLabels
from dmlp_cli.cleaning.request import Request
from dmlp_cli.cleaning.result import solve
from dmlp_cli.cleaning.workspace import Workspace
from dmlp_cli.data.images.contents import DIGEST_COLUMN
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.purified import check_not_a_result
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import choose_device
from dmlp_cli.paths import PathLike, optional_path, path_list
from dmlp_cli.progress import Reporter
from dmlp_cli.review.board import Board
from dmlp_cli.review.pages import download_name, selection_page
from dmlp_cli.review.queue import Queue, Turns
from dmlp_cli.settings import TableOptions

DEFAULT_NAME = "to_verify"
FEWEST_BY_DEFAULT, MOST_BY_DEFAULT, DEFAULT_PER_CLASS = 200, 2000, 5
MOST_ROWS = 20_000


@dataclass(frozen=True)
class Selection:
    out: Path
    page: Path
    download: str
    """The name of the table that the page gives."""
    ids: list[str]
    sampled: list[str]
    """For each id, `random` or `targeted`."""


def select(
    features: PathLike = "feats.safetensors",
    *,
    labels: PathLike | None = None,
    val: PathLike | Sequence[PathLike] | None = None,
    votes: PathLike | None = None,
    purified: PathLike = "purified",
    unlabelled: Sequence[str] = (),
    new_classes: Sequence[str] = (),
    count: int | None = None,
    out: PathLike | None = None,
    images: PathLike | None = None,
    seed: int = 0,
    device: str | None = None,
    overwrite: bool = False,
    check_order: bool = True,
    tables: TableOptions = TableOptions(),
    reporter: Reporter = Reporter(),
) -> Selection:
    """Write a table of rows to verify, and a page to verify them in. `val` holds the rows verified so far."""
    if count is not None and not 1 <= count <= MOST_ROWS:
        raise DmlpError(f"--count must be from 1 to {MOST_ROWS:,}, not {count}.")
    val, labels = path_list(val), optional_path(labels)
    # The page's verdicts may be filled in though the table is not, so an earlier round is never replaced unasked.
    table = Path(out) if out else _unused_name()
    page = table.with_suffix(".html")
    if table.suffix.lower() != ".csv":
        raise DmlpError(f"--out must name a .csv file, not {table}.")
    check_not_a_result(table)
    with writing.sole_writer(table, is_folder=False):
        writing.check_replaceable(table.parent, [table.name, page.name], overwrite, [labels, *val])
        request = Request(
            Path(features),
            labels,
            val,
            optional_path(votes),
            None,
            optional_path(images),
            unlabelled,
            new_classes,
            tables,
            check_order,
        )
        loaded = load(request, reporter)
        try:
            memory = Memory(Path(purified), loaded, False, reporter)
        except OtherLabels:  # the default folder may belong to another set of labels, and is then left out
            memory = Memory(Path(os.devnull), loaded, False, reporter)
        # Nothing is written to the purified folder.
        job = Workspace(memory.folder, memory, overwrite=False, seen=None).job(Method(), reporter)
        if not (job.problem.untrusted & job.problem.fitted).any():
            raise DmlpError("Every row is already verified.")

        result = solve(job, Method(seed=seed, device=choose_device(device)), reporter)
        queue = Queue(Board.of(result.purified, result.soft_labels), seed)
        usual = max(FEWEST_BY_DEFAULT, DEFAULT_PER_CLASS * len(job.classes), 2 * queue.spot_checks_wanted)
        turns = queue.turns(queue.is_training, count or min(MOST_BY_DEFAULT, usual))
        if len(turns.rows) == queue.is_training.sum():  # all the rows, in random order, are a fair sample
            turns = Turns(np.random.default_rng(seed).permutation(turns.rows), np.ones_like(turns.is_random))
        listing, rows = job.inputs.data.listing, turns.rows.tolist()
        ids, given = [listing.ids[row] for row in rows], [listing.labels[row] for row in rows]
        sampled = ["random" if is_random else "targeted" for is_random in turns.is_random]
        columns = {
            "id": ids,
            "label": [""] * len(ids),
            "given_label": given,
            "sampled": sampled,
            "action": [""] * len(ids),
            DIGEST_COLUMN: [job.inputs.data.digests[row] for row in rows],
        }
        writers: dict[str, writing.Writer] = {
            table.name: lambda path: write_csv(path, columns),
            page.name: lambda path: path.write_bytes(selection_page(page, result, queue, turns, reporter)),
        }
        writing.write_files(table.parent, writers, overwrite)
    return Selection(table, page, download_name(page), ids, sampled)


def _unused_name() -> Path:
    names = (Path(f"{DEFAULT_NAME}-{number}.csv" if number > 1 else f"{DEFAULT_NAME}.csv") for number in counting(1))
    return next(name for name in names if not name.exists() and not name.with_suffix(".html").exists())
