"""Of several columns that could name a table's images, the one that does."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.data.tables import headers
from dmlp_cli.errors import DmlpError

ROWS_SAMPLED = 1000
# How surely a match means that the column names images: a number matches `7.png` by chance.
WHOLE_NAME, STEM, DOUBTFUL = range(3)


def naming_column(
    columns: Mapping[str, list[str]], matches: Callable[[str, str], list[int]], ids: Sequence[str], source: object
) -> str:
    """`matches` gives the places in `ids` that a column's cell could mean. If none do, the first column stands."""
    default = next(iter(columns))
    step = max(1, len(columns[default]) // ROWS_SAMPLED)
    cells = {name: column[::step] for name, column in columns.items()}
    found = {name: [matches(name, cell) if cell else [] for cell in sample] for name, sample in cells.items()}
    counts = {name: len({rows[0] for rows in found[name] if rows}) for name in columns}

    def rank(name: str) -> int:
        if name != default and headers.plain(name) not in headers.USUAL["id"]:
            return DOUBTFUL
        pairs = zip(cells[name], found[name], strict=True)
        if all(has_image_suffix(cell) or ids[rows[0]] == cell for cell, rows in pairs if rows):
            return WHOLE_NAME
        return DOUBTFUL if _are_row_numbers(columns[name]) else STEM

    if not (ranks := {name: rank(name) for name in columns if counts[name]}):
        return default
    best = max(counts[name] for name in ranks if ranks[name] < DOUBTFUL or min(ranks.values()) == DOUBTFUL)
    ranks = {name: each for name, each in ranks.items() if 2 * counts[name] >= best}
    rivals = [name for name in ranks if ranks[name] == min(ranks.values())]
    for first, second in combinations(rivals, 2):
        if any(a and b and len(a + b) == 2 and a != b for a, b in zip(found[first], found[second], strict=True)):
            raise DmlpError(
                f"In {source}, the columns {first!r} and {second!r} name different images. Choose with --id-column."
            )
    chosen = max(rivals, key=lambda name: (sum(len(rows) == 1 for rows in found[name]), counts[name]))
    if ranks[chosen] == DOUBTFUL and _are_row_numbers(columns[chosen]):
        for name in columns:
            if headers.plain(name) in headers.USUAL["id"] and headers.holds_images(columns[name]):
                raise DmlpError(
                    f"In {source}, {chosen!r} looks like row numbers, and the files in {name!r}, such as "
                    f"{cells[name][0]!r}, are not among the images. Check the folder, or choose with --id-column."
                )
    return chosen


def _are_row_numbers(column: list[str]) -> bool:
    """With gaps, since rows get deleted."""
    return all(cell.isdecimal() and cell == str(int(cell)) and int(cell) <= 2 * len(column) for cell in column)
