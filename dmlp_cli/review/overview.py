"""What the page says about a data set as a whole."""

from collections import Counter
from pathlib import Path
from typing import Any

from dmlp_cli.review.cards import Texts
from dmlp_cli.terms import REASON_MEANINGS

WIDEST_MATRIX, SOURCES_SHOWN, MOST_VALUES = 20, 8, 200
FIGURES = (
    "training_rows",
    "changed",
    "proposed",
    "suspect",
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
    return {"name": data_set_name(summary), "meanings": REASON_MEANINGS, "columns": columns}


def overview_of(summary: dict[str, Any]) -> dict[str, Any]:
    sizes = zip(summary["classes"], summary["rows_before"], summary["rows_after"], strict=True)
    return {key: summary[key] for key in FIGURES} | {
        "conflicts": summary["copies"]["in_conflict"],
        "sources": summary["sources"][:SOURCES_SHOWN],
        "sizes": list(sizes),
        "matrix": _noise_matrix(summary),
    }


def _noise_matrix(summary: dict[str, Any]) -> dict[str, Any]:
    """Of the rows now in each class, how many were given each label. With many classes, the most confused."""
    names, confusions = summary["classes"], summary["confusions"]
    moved = {(each["label"], each["given"]): each["rows"] for each in confusions}
    moved |= {(name, name): rows for name, rows in zip(names, summary["rows_unchanged"], strict=True)}
    involved = Counter(name for each in confusions[:WIDEST_MATRIX] for name in (each["label"], each["given"]))
    shown = set(list(dict.fromkeys([*involved, *names]))[:WIDEST_MATRIX])
    names = [name for name in names if name in shown]
    return {"classes": names, "rows": [[moved.get((true, given), 0) for given in names] for true in names]}
