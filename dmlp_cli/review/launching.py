"""Open the page in the user's browser. A command line is visible to every user, so the token goes in a file."""

import html
import os
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# It is in the purified folder, since sandboxed browsers cannot read the temporary one.
REDIRECT = ".dmlp-review.html"


@contextmanager
def browser_at(address: str, folder: Path) -> Iterator[None]:
    path, target = folder.resolve() / REDIRECT, html.escape(address)
    path.unlink(missing_ok=True)
    with open(path, "x", encoding="ascii", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0; url={target}"><a href="{target}">Review</a>')
    threading.Thread(target=webbrowser.open, args=(path.as_uri(),), daemon=True).start()
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
