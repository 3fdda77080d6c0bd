"""What the page says about a data set as a whole."""

from pathlib import Path
from typing import Any

import numpy as np

from dmlp_cli.review.board import Board
from dmlp_cli.review.cards import Texts
from dmlp_cli.review.class_names import LONGEST_NAME, UNFIT_NAME
from dmlp_cli.terms import BOX_REASON_MEANINGS, REASON_MEANINGS, RULE_MEANINGS

WIDEST_MATRIX, SOURCES_SHOWN, MOST_VALUES = 20, 8, 200
FIGURES = (
    "training_rows",
    "changed",
    "proposed",
    "suspect",
    "corrected",
    "spot_checks",
    "actions",
    "reasons",
    "noise_rate",
    "noise_range",
    "assessment",
    "held_out",
)


def data_set_name(summary: dict[str, Any]) -> str:
    inputs = summary["inputs"]
    names = [inputs["images"] or inputs["features_file"], (inputs["table"] or {}).get("path")]
    return ", ".join(Path(name).name for name in names if name)


def describe(summary: dict[str, Any], texts: Texts) -> dict[str, Any]:
    """A column with too many values to list is filtered by typing."""
    values = {name: set(column) for name, column in texts.columns.items()}
    columns = [[name, sorted(own) if len(own) <= MOST_VALUES else None] for name, own in values.items()]
    has_boxes = bool(summary["inputs"].get("annotations"))
    return {
        "name": data_set_name(summary),
        "meanings": {
            name: text for name, text in REASON_MEANINGS.items() if has_boxes or name not in BOX_REASON_MEANINGS
        },
        "has_boxes": has_boxes,
        "rules": RULE_MEANINGS,
        "columns": columns,
        "has_held_out": bool(summary["held_out"]),
        "unfit_name": UNFIT_NAME.pattern,
        "longest_name": LONGEST_NAME,
    }


def overview_of(board: Board) -> dict[str, Any]:
    summary = board.summary
    sizes = zip(summary["classes"], summary["rows_before"], summary["rows_after"], strict=True)
    return {key: summary[key] for key in FIGURES} | {
        "conflicts": summary["copies"]["in_conflict"],
        "sources": summary["sources"][:SOURCES_SHOWN],
        "sizes": list(sizes),
        "matrix": _noise_matrix(board),
    }


def _noise_matrix(board: Board) -> dict[str, Any]:
    """Of the training rows now in each class, how many were given each label. With many classes, the most confused."""
    names, confusions = board.summary["classes"], board.summary["confusions"][:WIDEST_MATRIX]
    involved = (name for each in confusions for name in (each["label"], each["given"]))
    shown = set(list(dict.fromkeys([*involved, *names]))[:WIDEST_MATRIX])
    codes = [code for code, name in enumerate(names) if name in shown]
    place, size = np.full(len(board.classes) + 1, len(codes)), len(codes) + 1  # one more place takes all the others
    place[codes] = range(len(codes))
    counts = np.bincount((place[board.label] * size + place[board.given])[board.is_training], minlength=size**2)
    return {"classes": [names[code] for code in codes], "rows": counts.reshape(size, size)[:-1, :-1].tolist()}
