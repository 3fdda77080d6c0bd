"""Which class a typed name means, and whether a table could hold it."""

import re
from collections.abc import Sequence

from dmlp_cli.data.classes import same_class
from dmlp_cli.errors import DmlpError

LONGEST_NAME = 200
# A table would read such a name as several labels. The page uses the same pattern.
UNFIT_NAME = re.compile(r"^[\s\[\(\{]|\s$|[\|;,\x00-\x1f\ud800-\udfff]|\d \d")


def class_meant(name: str, classes: Sequence[str], may_be_new: bool) -> str:
    if len(name) > LONGEST_NAME:
        raise DmlpError(f"The name of a class may have {LONGEST_NAME} characters, and this one has {len(name):,}.")
    if like := next((known for known in classes if same_class(known, name)), None):
        return like
    if not may_be_new:
        raise DmlpError(f"{name!r} is not a class of this data set.")
    if UNFIT_NAME.search(name):
        raise DmlpError(f"{name!r} would read as several labels. Choose a name without commas or brackets.")
    return name
