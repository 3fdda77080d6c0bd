"""Fill the page with a purified result, or with rows to verify."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files as package_files
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dmlp_cli.cleaning.result import Result
from dmlp_cli.data.images.listing import Listing
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.stored.purified import ACTIONS, Purified
from dmlp_cli.purifier.decisions import RELABEL, REVIEW
from dmlp_cli.review.thumbnails import thumbnails
from dmlp_cli.tensors import rank_within_class

Pictures = tuple[Images, list[str]] | None
MOST_CARDS, FEWEST_CARDS = 1200, 120
# Large photos take long to decode, so the report shows fewer of them.
MOST_BYTES_DECODED = 200_000_000
WIDEST_MATRIX = 20
SUGGESTIONS = 3


def write_report(path: Path, result: Result) -> None:
    purified, top_classes, pictures = result.purified, result.outcome.likeliest, result.job.inputs.pictures
    summary, names = purified.summary, purified.summary["classes"]
    rows = _rows_to_show(purified, top_classes[:, 0])
    if pictures:
        sizes = (size or 0 for size in pictures[0].sizes([pictures[1][row] for row in rows]))
        rows = rows[: max(FEWEST_CARDS, sum(total <= MOST_BYTES_DECODED for total in accumulate(sizes)))]
    details = zip(rows, purified.confidence[rows].tolist(), top_classes[rows, :SUGGESTIONS].tolist(), strict=True)
    cards = [
        {
            "id": purified.ids[row],
            "label": purified.labels[row],
            "given": purified.given_labels[row],
            "confidence": round(confidence, 3),
            "action": purified.actions[row],
            "suggestions": [names[code] for code in likeliest],
            "sampled": "targeted",
        }
        for row, confidence, likeliest in details
    ]
    shown = ("rows", "actions", "changed", "noise_rate", "noise_range", "assessment", "rows_before", "rows_after")
    overview = {key: summary[key] for key in shown} | {"matrix": _noise_matrix(summary)}
    content = {"title": "Purified labels", "overview": overview, "download": "verdicts.csv"}
    _write(path, content, names, cards, rows, pictures, f"report:{summary['inputs']['features']}")


def write_selection(
    path: Path,
    listing: Listing,
    rows: list[int],
    sampled: list[str],
    classes: list[str],
    pictures: Pictures,
    fingerprint: str,
) -> None:
    cards = [
        {
            "id": listing.ids[row],
            "label": listing.labels[row],
            "given": listing.labels[row],
            "action": how,
            "sampled": how,
        }
        for row, how in zip(rows, sampled, strict=True)
    ]
    content = {"title": "Labels to verify", "download": f"{path.stem}-verdicts.csv"}
    _write(path, content, classes, cards, rows, pictures, f"select:{fingerprint}:{path.stem}")


def _rows_to_show(purified: Purified, classes: Tensor) -> list[int]:
    """Changed rows, surest first, in turns with doubtful ones, least sure first. Each class gets its share."""
    code = {name: number for number, name in enumerate(ACTIONS)}
    actions = torch.tensor(list(map(code.__getitem__, purified.actions)))
    rows, turns = [], []
    for action, sign in ((RELABEL, -1), (REVIEW, 1)):
        chosen = (actions == action).nonzero()[:, 0]
        sizes = torch.bincount(classes[chosen])
        rows.append(chosen)
        turns.append(
            (rank_within_class(sign * purified.confidence[chosen], classes[chosen]) * sizes[classes[chosen]]).round()
        )
    return torch.cat(rows)[torch.cat(turns).argsort(stable=True)[:MOST_CARDS]].tolist()


def _noise_matrix(summary: dict[str, Any]) -> dict[str, Any]:
    """Of the rows now in each class, the share that was given each label. With many classes, the most confused."""
    sizes = dict(zip(summary["classes"], summary["rows_after"], strict=True))
    moved = {(each["label"], each["given"]): each["rows"] for each in summary["confusions"]}
    moved |= {(name, name): rows for name, rows in zip(summary["classes"], summary["rows_unchanged"], strict=True)}
    involved = Counter(
        name for each in summary["confusions"][:WIDEST_MATRIX] for name in (each["label"], each["given"])
    )
    shown = set(list(dict.fromkeys([*involved, *sizes]))[:WIDEST_MATRIX])
    names = [name for name in sizes if name in shown]
    shares = [[round(moved.get((true, given), 0) / max(1, sizes[true]), 4) for given in names] for true in names]
    return {"classes": names, "shares": shares}


def _write(
    path: Path,
    content: dict[str, Any],
    classes: Sequence[str],
    cards: list[dict[str, Any]],
    rows: list[int],
    pictures: Pictures,
    key: str,
) -> None:
    if pictures:
        for card, url in zip(cards, thumbnails(pictures[0], [pictures[1][row] for row in rows]), strict=True):
            card["picture"] = url
    # With every < escaped, no name can close the element that holds the data.
    data = json.dumps(content | {"classes": classes, "cards": cards, "key": f"dmlp:{key}"}).replace("<", "\\u003c")
    assets = package_files(__package__)
    page, style = (assets.joinpath(name).read_text("utf-8") for name in ("page.html", "page.css"))
    script = "".join(assets.joinpath(name).read_text("utf-8") for name in ("page.js", "overview.js", "gallery.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    path.write_bytes(page.format(style=style, script=script, digest=digest, data=data).encode())
