"""The one exception that stands for a user's mistake, and helpers for its messages."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

LINES_SHOWN = 10


class DmlpError(Exception):
    """A problem the user can fix. Its message names the cause and the remedy."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest names; empty if none is near."""
    close = get_close_matches(name, list(known), n=3, cutoff=0.6)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def some_of(names: Sequence[object], limit: int = 5) -> str:
    shown = ", ".join(repr(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def listed(heading: str, lines: Sequence[str]) -> str:
    more = [f"and {len(lines) - LINES_SHOWN:,} more"] * (len(lines) > LINES_SHOWN)
    return "\n  ".join([heading, *lines[:LINES_SHOWN], *more])


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
