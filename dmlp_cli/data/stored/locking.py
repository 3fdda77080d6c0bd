"""One run at a time for each output, and scratch folders that do not outlive their run."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

STAGING, LOCK = ".dmlp-staging-", ".lock"
FOLDER_LOCK = f".dmlp{LOCK}"


@contextmanager
def holding(lock: Path, seconds: float = 0) -> Iterator[None]:
    """Raises `Timeout` if another run holds the lock. The system releases it when a run is killed."""
    created = [each for each in lock.parents if not each.exists()]
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(lock, timeout=seconds):
            try:
                yield
            finally:
                # Safe while it is held: filelock tries again if the file that it locked is gone.
                with suppress(OSError):
                    lock.unlink()
    finally:
        with suppress(OSError):
            for each in created:
                each.rmdir()


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder on the same disk as `folder`, so that moving files out of it is atomic."""
    scratch = folder / f"{STAGING}{secrets.token_hex(6)}"
    with holding(scratch.with_suffix(LOCK)):
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def clear_abandoned(folder: Path) -> None:
    """Remove the scratch folders of killed runs. A live run holds its own folder's lock."""
    for scratch in {path.with_suffix("") for path in folder.glob(f"{STAGING}*")}:
        with suppress(Timeout, OSError), holding(scratch.with_suffix(LOCK)):
            shutil.rmtree(scratch, ignore_errors=True)
