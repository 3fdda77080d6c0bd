"""report.html and to_verify.html: the page as one file, for someone without dmlp."""

import html
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from dmlp_cli.cleaning.result import Result
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.purified import REPORT
from dmlp_cli.data.stored.safe_names import Names
from dmlp_cli.progress import Reporter
from dmlp_cli.review.board import Board
from dmlp_cli.review.bundle import page_with
from dmlp_cli.review.cards import Texts, make_cards
from dmlp_cli.review.overview import describe, overview_of
from dmlp_cli.review.queue import Queue, Turns
from dmlp_cli.review.thumbnails import thumbnails

MOST_CARDS, FEWEST_CARDS, MOST_AUDITED, MOST_COMPARED = 400, 100, 150, 200
# Large photos take long to decode, so the report shows fewer of them.
MOST_BYTES_DECODED = 200_000_000


def report_of(result: Result, reporter: Reporter) -> bytes:
    return _or_notice(lambda: _report(result, reporter), REPORT, reporter)


def selection_page(path: Path, result: Result, queue: Queue, turns: Turns, reporter: Reporter) -> bytes:
    content = {"title": "Labels to verify"}
    return _or_notice(lambda: _page(result, queue, turns, content, download_name(path), reporter), path.name, reporter)


def _or_notice(make: Callable[[], bytes], name: str, reporter: Reporter) -> bytes:
    """A page is a side product, so no failure in making it may cost the labels."""
    try:
        return make()
    except Exception as error:
        message = f"{name} could not be made ({type(error).__name__}: {error}). The other results are whole."
    reporter.warn(message)
    return f"<!doctype html><meta charset=utf-8><p>{html.escape(message)}".encode(errors="replace")


def _report(result: Result, reporter: Reporter) -> bytes:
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
    content = {"title": "Purified labels", "overview": overview_of(board)}
    download = Names().claim(f"{name}-verdicts", ".csv")
    return _page(result, queue, Turns(rows[:count], is_random[:count]), content, download, reporter)


def _is_compared(card: dict[str, Any], relative: dict[str, Any]) -> bool:
    """A file has room for few pictures, so it shows only the relatives that the audit acted on."""
    return relative["is_duplicate"] or ("leak" in card["reasons"] and relative["is_held_out"])


def download_name(page: Path) -> str:
    return f"{page.stem}-verdicts.csv"


def _page(
    result: Result, queue: Queue, turns: Turns, content: dict[str, Any], download: str, reporter: Reporter
) -> bytes:
    board, texts, inputs = queue.board, Texts.of(result.purified), queue.board.summary["inputs"]
    cards = make_cards(queue, texts, turns.rows.tolist(), turns.is_random.tolist())
    pictures = {}
    if result.job.inputs.pictures:
        images, files = result.job.inputs.pictures
        relatives = (other["row"] for card in cards for other in card["relatives"] if _is_compared(card, other))
        examples = (row for card in cards for rows in card["examples"] for row in rows)
        rows = list(dict.fromkeys([*turns.rows.tolist(), *relatives, *examples]))[: len(cards) + MOST_COMPARED]
        pictures = dict(zip(rows, thumbnails(images, [files[row] for row in rows], reporter), strict=True))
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
    content["sitting"] = formats.fingerprint(origin, download, texts.ids, texts.digests)
    return page_with(content | describe(board.summary, texts), is_served=False)
