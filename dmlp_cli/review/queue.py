"""Which rows a person should judge first, and how much is left to gain."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dmlp_cli.data.stored.matrix import Array
from dmlp_cli.review.board import Board

# Between two spot checks: while the summary asks for more of them, and afterwards.
TARGETED_AT_FIRST, TARGETED_LATER = 1, 4
# No feature can show that a whole class is misnamed. It is taken to be this likely, until a person has seen one row.
CHANCE_OF_MISNAMING, MOST_FOR_A_CLASS = 0.003, 0.45
# That of the highest outlier score. The others are worth less, in proportion.
WORTH_OF_AN_OUTLIER, WORTH_IF_ATYPICAL = 0.7, 0.4
# Correcting only the held-out labels that the model doubts would flatter it, so they come after the training rows.
WORTH_IF_HELD_OUT = 0.02
NEXT_VERDICTS, LITTLE_GAIN = 50, 2.0
# The purifier's own count of what is left weighs as much as this many misses among the random rows.
MISSES_ASSUMED = 3.0


class Turns(NamedTuple):
    rows: Array
    is_random: Array


class Queue:
    def __init__(self, board: Board, seed: int = 0) -> None:
        self.board = board
        self.is_open = ~board.does("trusted", "skipped", "drop") & (board.duplicate_counts > 0)
        self.is_training = self.is_open & ~board.held_out
        self.spot_checks_wanted = max(board.summary["spot_checks"].values())
        self._lots = np.random.default_rng(seed).permutation(len(board))

    @cached_property
    def wrong(self) -> Array:
        """For each row, how many labels a verdict on it should fix: its own, and its copies'."""
        doubt = np.nan_to_num(1 - self.board.confidence.astype(np.float64))
        return doubt * self.board.duplicate_counts * self.is_open

    @cached_property
    def class_checks(self) -> dict[int, int]:
        """The most typical row of each class that has no verdict, with the size of the class."""
        board = self.board
        seen, sizes = set(board.label[board.does("trusted") & ~board.held_out].tolist()), board.summary["rows_after"]
        return {rows[0]: sizes[code] for code, rows in board.examples.items() if code not in seen}

    @cached_property
    def gain(self) -> Array:
        """That, or what else the verdict is worth."""
        board = self.board
        worth = (
            WORTH_OF_AN_OUTLIER * board.has("outlier")
            + WORTH_IF_ATYPICAL * board.has("atypical", "drawn_twice", "outside")
        ) * self.is_open
        gain = np.maximum(self.wrong, worth * board.outlier_score / max(1, board.outlier_score.max()))
        for row, size in self.class_checks.items():
            gain[row] = max(gain[row], min(MOST_FOR_A_CLASS, CHANCE_OF_MISNAMING * size))
        return np.where(board.held_out, WORTH_IF_HELD_OUT * gain, gain)

    @cached_property
    def by_gain(self) -> Array:
        """Every row."""
        return self._lots[np.argsort(-self.gain[self._lots], kind="stable")]

    def turns(self, among: Array, count: int, horizon: int = 0) -> Turns:
        """The first rows of a mask, with spot checks among them.

        The random rows of the next `horizon` turns are drawn first, or they would lack the most doubtful.
        """
        lots = self._lots[(among & self.is_training)[self._lots]]
        places = np.where(
            np.arange(length := max(count, horizon)) < self.spot_checks_wanted, TARGETED_AT_FIRST, TARGETED_LATER
        )
        places = (places + 1).cumsum() - 1
        reserved = lots[: np.searchsorted(places, length)]
        others = among.copy()
        others[reserved] = False
        targeted = self.by_gain[others[self.by_gain]][:count]
        turns = np.concatenate([np.arange(len(targeted)), places[: len(reserved)] - np.arange(len(reserved)) - 0.5])
        order = np.argsort(turns, kind="stable")[:count]
        return Turns(np.concatenate([targeted, reserved])[order], order >= len(targeted))

    def outlook(self, judged: Array) -> dict[str, Any]:
        """Wrong training labels likely left, those that the next verdicts should fix, and held-out suspects."""
        left = self.is_training & ~judged & ~self.board.has("outlier")
        wrong, assessment = self.wrong[left], self.board.summary["assessment"]
        expected, scale = float(wrong.sum()), 1.0
        if (after := assessment["after"]) and expected:
            misses, foreseen = assessment["rows"] * (1 - after["value"]), assessment["rows"] * expected / len(wrong)
            scale = (misses + MISSES_ASSUMED) / (foreseen + MISSES_ASSUMED)
        soon = float(self.wrong[self.turns(left, NEXT_VERDICTS).rows].sum())
        return {
            "left": round(expected * scale),
            "held_out": int((self.board.held_out & self.board.has("label") & ~judged).sum()),
            "next": NEXT_VERDICTS,
            "fixes": round(soon),
            "is_done": soon < LITTLE_GAIN,
        }
