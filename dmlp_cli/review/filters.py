"""Which rows the page has asked for. `web/file_backend.js` does the same for the few rows of a file."""

from dataclasses import dataclass, field

import numpy as np

from dmlp_cli.data.stored.matrix import Array
from dmlp_cli.review.board import Board
from dmlp_cli.review.cards import Texts


@dataclass(frozen=True)
class Filters:
    """None leaves a filter off."""

    judged: bool | None = None
    reason: str | None = None
    given: str | None = None
    label: str | None = None
    search: str | None = None
    """Part of an id."""
    columns: list[tuple[str, str]] = field(default_factory=list)

    @property
    def is_queue(self) -> bool:
        return self == Filters(judged=False)

    def mask(self, board: Board, texts: Texts, judged: Array, verdicts: dict[int, str]) -> Array:
        """`verdicts` has the labels that people have given since the board was made."""
        mask = np.ones(len(board), bool) if self.judged is None else judged == self.judged
        if self.reason:
            mask &= board.has(self.reason)
        code = {name: number for number, name in enumerate(board.classes)} | {"": -1}
        if self.given is not None:
            mask &= board.given == code.get(self.given, -2)
        if self.label is not None:
            is_labelled = board.label == code.get(self.label, -2)
            is_labelled[list(verdicts)] = [label == self.label for label in verdicts.values()]
            mask &= is_labelled
        if self.search:
            part = self.search.lower()
            mask &= [part in name.lower() for name in texts.ids]
        for name, value in self.columns:
            mask &= [cell == value for cell in texts.columns[name]]
        return mask
