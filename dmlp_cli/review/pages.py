"""report.html and to_verify.html: the page as one file, for someone without dmlp."""

from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from dmlp_cli.cleaning.result import Result
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.safe_names import Names
from dmlp_cli.review.board import Board
from dmlp_cli.review.bundle import page_with
from dmlp_cli.review.cards import Texts, make_cards
from dmlp_cli.review.overview import describe, overview_of
from dmlp_cli.review.queue import Queue, Turns
from dmlp_cli.review.thumbnails import thumbnails

MOST_CARDS, FEWEST_CARDS, MOST_AUDITED, MOST_COMPARED = 400, 100, 150, 200
# Large photos take long to decode, so the report shows fewer of them.
MOST_BYTES_DECODED = 200_000_000


def write_report(path: Path, result: Result) -> None:
    """The head of the queue, and then the rows that only the audit or the held-out check flagged."""
    board = Board.of(result.purified, result.soft_labels)
    queue, (images, files) = Queue(board), result.job.inputs.pictures or (None, [])
    turns, flagged = queue.turns(queue.is_training, MOST_CARDS), (board.reasons != 0) & ~board.does("trusted")
    flagged[turns.rows] = False
    rest = queue.by_gain[flagged[queue.by_gain]]
    rest = rest[np.argsort((board.reasons[rest] == 1) & ~board.held_out[rest], kind="stable")][:MOST_AUDITED]
    rows, is_random = np.concatenate([turns.rows, rest]), np.pad(turns.is_random, (0, len(rest)))
    sizes = (size or 0 for size in images.sizes([files[row] for row in rows])) if images else [0] * len(rows)
    count = max(FEWEST_CARDS, sum(total <= MOST_BYTES_DECODED for total in accumulate(sizes)))
    inputs = board.summary["inputs"]
    name = Path((inputs["table"] or {}).get("path") or inputs["images"] or inputs["features_file"]).stem
    content = {"title": "Purified labels", "overview": overview_of(board.summary)}
    _write(
        path, result, queue, Turns(rows[:count], is_random[:count]), content, Names().claim(f"{name}-verdicts", ".csv")
    )


def write_selection(path: Path, result: Result, queue: Queue, turns: Turns) -> None:
    _write(path, result, queue, turns, {"title": "Labels to verify"}, download_name(path))


def download_name(page: Path) -> str:
    return f"{page.stem}-verdicts.csv"


def _write(path: Path, result: Result, queue: Queue, turns: Turns, content: dict[str, Any], download: str) -> None:
    board, texts, inputs = queue.board, Texts.of(result.purified), queue.board.summary["inputs"]
    cards = make_cards(queue, texts, turns.rows.tolist(), turns.is_random.tolist())
    pictures = {}
    if result.job.inputs.pictures:
        images, files = result.job.inputs.pictures
        copies = (copy["row"] for card in cards for copy in card["copies"])
        examples = (row for card in cards for rows in card["examples"] for row in rows)
        rows = list(dict.fromkeys([*turns.rows.tolist(), *copies, *examples]))[: len(cards) + MOST_COMPARED]
        pictures = dict(zip(rows, thumbnails(images, [files[row] for row in rows]), strict=True))
    # The browser keeps verdicts by where the labels come from, which stays the same as images are added.
    table = inputs["table"] or {"path": None, "options": {}}
    origin = (
        inputs["images"] or inputs["features_file"],
        table["path"],
        table["options"].get("label_column"),
        inputs["label_column"],
    )
    content |= {"classes": board.classes, "cards": cards, "pictures": pictures, "has_pictures": bool(pictures)}
    content |= {"rows": len(board), "download": download, "key": f"dmlp:{formats.fingerprint(origin, download)}:"}
    path.write_bytes(page_with(content | describe(board.summary, texts), is_served=False))
