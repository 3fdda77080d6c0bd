"""Which rows the page has asked for. `web/file_backend.js` does the same for the few rows of a file."""

from dataclasses import dataclass, field

import numpy as np

from dmlp_cli.data.stored.matrix import Array
from dmlp_cli.review.cards import Texts
from dmlp_cli.review.queue import Queue


@dataclass(frozen=True)
class Filters:
    """None leaves a filter off. Labels are the board's, as the overview's are, so that their counts agree."""

    show: str = "queue"
    """Or `judged`, `bulk`, `distinct` or `all`."""
    side: str | None = None
    """`training` or `held_out`."""
    reason: str | None = None
    given: str | None = None
    label: str | None = None
    group: str | None = None
    search: str | None = None
    """Part of an id."""
    order: str | None = None
    """`label_quality` or `outlier_score`."""
    columns: list[tuple[str, str]] = field(default_factory=list)

    def rows(self, queue: Queue, texts: Texts, among: Array) -> Array:
        """Those of `among` that match. They keep its order, unless another is asked for."""
        board = queue.board
        mask = np.ones(len(board), bool)
        if self.side:
            mask &= {"training": board.is_training, "held_out": board.held_out}[self.side]
        if self.reason:
            mask &= board.has(self.reason)
        code = {name: number for number, name in enumerate(board.classes)} | {"": -1}
        for wanted, column in ((self.given, board.given), (self.label, board.label)):
            if wanted is not None:
                mask &= column == code.get(wanted, -2)
        if self.group:
            mask &= np.isin(board.group, board.group[[name == self.group for name in texts.ids]])
        if self.search:
            part = self.search.lower()
            mask &= [part in name.lower() for name in texts.ids]
        for name, value in self.columns:
            mask &= [cell == value for cell in texts.columns[name]]
        rows = among[mask[among]]
        if self.order:
            key = {"label_quality": board.label_quality, "outlier_score": -board.outlier_score}[self.order]
            return rows[np.argsort(key[rows], kind="stable")]
        return rows
