"""A row as the page shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmlp_cli.data.stored.purified import ACTIONS, REASONS, Purified
from dmlp_cli.review.board import Board
from dmlp_cli.review.queue import Queue

CHOICES, MOST_COPIES = 3, 7


@dataclass(frozen=True)
class Texts:
    """What stays the same while the labels change."""

    ids: list[str]
    digests: list[str]
    columns: dict[str, list[str]]

    @classmethod
    def of(cls, purified: Purified) -> Texts:
        return cls(purified.ids, purified.digests, purified.extra)


def make_cards(queue: Queue, texts: Texts, rows: Sequence[int], is_random: Sequence[bool]) -> list[dict[str, Any]]:
    return [
        _card(queue.board, texts, row) | {"is_random": drawn, "is_class_check": row in queue.class_checks}
        for row, drawn in zip(rows, is_random, strict=True)
    ]


def _card(board: Board, texts: Texts, row: int) -> dict[str, Any]:
    given, label = int(board.given[row]), int(board.label[row])
    chance = dict(zip(board.likeliest[row].tolist(), board.probabilities[row].tolist(), strict=True))
    first = int(board.predicted[row]) if board.held_out[row] else label
    codes = [code for code in dict.fromkeys([first, given, *chance]) if code >= 0][:CHOICES]
    is_grouped = board.group_sizes[row] != 1
    copies = np.flatnonzero(board.standing == board.standing[row])[: MOST_COPIES + 1].tolist() if is_grouped else []
    return {
        "row": row,
        "id": texts.ids[row],
        "digest": texts.digests[row],
        "given": board.name(given),
        "label": board.name(label),
        "action": ACTIONS[board.action[row]],
        "reasons": [name for bit, name in enumerate(REASONS) if board.reasons[row] >> bit & 1],
        "is_held_out": bool(board.held_out[row]),
        "choices": [{"label": board.name(code), "chance": round(chance.get(code, 0), 3)} for code in codes],
        "examples": [[other for other in board.examples.get(code, ()) if other != row] for code in codes],
        "copies": [
            {"row": other, "id": texts.ids[other], "given": board.name(board.given[other])}
            for other in copies
            if other != row
        ],
        "columns": [[name, column[row]] for name, column in texts.columns.items()],
    }
