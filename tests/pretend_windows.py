"""Windows' rule that an open or mapped file cannot be replaced or removed, for this process's files, on Linux."""

import errno
import gc
import os
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import pytest

needs_proc = pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's /proc")


def mapped_files():
    return {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}


def open_files():
    found = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            found.add(os.readlink(descriptor))
    return found


def refusing(function, paths, refused):
    def checked(*args, **kwargs):
        folder = "" if kwargs.get("dir_fd") is None else f"/proc/self/fd/{kwargs['dir_fd']}"
        for path in (os.path.realpath(os.path.join(folder, each)) for each in args[:paths]):
            if path in mapped_files() | open_files():
                # Removing a lock that is held may fail, and filelock has other code for Windows.
                refused.extend([] if path.endswith(".lock") else [path])
                raise PermissionError(errno.EACCES, "Access is denied", path)
        return function(*args, **kwargs)

    return checked


@contextmanager
def pretend_windows():
    """Gives the list of the files that were refused. No garbage collection happens to close one in time."""
    refused = []
    with ExitStack() as stack:
        for name, paths in {"replace": 2, "rename": 2, "unlink": 1, "remove": 1}.items():
            stack.enter_context(patch.object(os, name, refusing(getattr(os, name), paths, refused)))
        stack.callback(gc.enable)
        gc.disable()
        yield refused
