"""A row as the page shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

import numpy as np

from dmlp_cli.data.stored.purified import ACTIONS, REASONS, Purified
from dmlp_cli.review.board import RULES, Board
from dmlp_cli.review.queue import Queue

CHOICES, MOST_RELATIVES = 3, 7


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
        outline | _details(queue.board, texts, row) | {"is_random": drawn, "is_class_check": row in queue.class_checks}
        for row, outline, drawn in zip(rows, outlines(queue.board, rows), is_random, strict=True)
    ]


def outlines(board: Board, rows: Sequence[int]) -> list[dict[str, Any]]:
    """As little of each row as a bulk verdict needs."""
    columns = board.given, board.first_choice, board.held_out, board.is_disputed, board.rule
    return [
        {"row": row, "given": board.name(given), "first": board.name(first), "rule": RULES[rule]}
        | {"is_held_out": is_held_out, "is_disputed": is_disputed}
        for row, given, first, is_held_out, is_disputed, rule in zip(
            rows, *(column[list(rows)].tolist() for column in columns), strict=True
        )
    ]


def _details(board: Board, texts: Texts, row: int) -> dict[str, Any]:
    chance = _chances(board, row)
    offered = dict.fromkeys([int(board.first_choice[row]), int(board.given[row]), *chance])
    codes, quality = [code for code in offered if code >= 0][:CHOICES], float(board.label_quality[row])
    return _image(board, texts, row) | {
        "label": board.name(board.label[row]),
        "action": ACTIONS[board.action[row]],
        "label_quality": None if isnan(quality) else round(quality, 6),
        "outlier_score": round(float(board.outlier_score[row]), 4) or None,
        "choices": [{"label": board.name(code), "chance": round(chance.get(code, 0), 3)} for code in codes],
        "examples": [[other for other in board.examples.get(code, ()) if other != row] for code in codes],
        "columns": [[name, column[row]] for name, column in texts.columns.items()],
        **_relatives(board, texts, row),
    }


def _chances(board: Board, row: int) -> dict[int, float]:
    """The posterior, rescaled so that the card agrees with the confidence in labels.csv."""
    chances = dict(zip(board.likeliest[row].tolist(), board.probabilities[row].tolist(), strict=True))
    label, confidence = int(board.label[row]), float(board.confidence[row])
    if isnan(confidence) or RULES[board.rule[row]] in ("outlier", "placeholder"):
        return chances
    rest = sum(chance for code, chance in chances.items() if code != label) or 1
    return {code: (1 - confidence) * chance / rest for code, chance in chances.items()} | {label: confidence}


def _relatives(board: Board, texts: Texts, row: int) -> dict[str, Any]:
    """A few of the row's group, and every near-duplicate that it represents on its own side of the split."""
    if (size := int(board.group_sizes[row])) == 1:
        return {"group": None, "group_size": 1, "relatives": [], "duplicates": []}
    others = np.flatnonzero(board.group == board.group[row])
    others = others[others != row]
    is_same_side = board.held_out[others] == board.held_out[row]
    is_duplicate = board.representative[others] == board.representative[row]
    shown = others[np.lexsort((is_same_side, ~is_duplicate))][:MOST_RELATIVES].tolist()
    return {
        "group": texts.ids[board.group[row]],
        "group_size": size,
        "relatives": [
            _image(board, texts, other)
            | {"is_duplicate": bool(board.representative[other] == board.representative[row])}
            for other in shown
        ],
        "duplicates": [
            _image(board, texts, other)
            for other in others[(board.representative[others] == row) & is_same_side].tolist()
        ],
    }


def _image(board: Board, texts: Texts, row: int) -> dict[str, Any]:
    return {
        "row": row,
        "id": texts.ids[row],
        "digest": texts.digests[row],
        "given": board.name(board.given[row]),
        "is_held_out": bool(board.held_out[row]),
        "reasons": [name for bit, name in enumerate(REASONS) if board.reasons[row] >> bit & 1],
    }
