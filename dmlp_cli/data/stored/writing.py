"""Writes that are atomic, and that replace only what dmlp itself wrote and nobody has edited."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch
from safetensors import SafetensorError

from dmlp_cli import processes
from dmlp_cli.data.stored import locking, writing
from dmlp_cli.data.stored.locking import staging
from dmlp_cli.data.stored.open_file import close_readers
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter, Silent

LEDGER = ".dmlp-files.json"
SECONDS_FOR_LEDGER = 60
Writer = Callable[[Path], object]


@contextmanager
def explaining_write_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        remedy = "Free some space"
        if isinstance(error, PermissionError):
            remedy = "Check the permissions, close what has it open (a spreadsheet, or dmlp review)"
        raise DmlpError(
            f"Cannot write {target}: {getattr(error, 'strerror', None) or error}. "
            f"Earlier results are unchanged. {remedy}, or choose another place with --out."
        ) from error


@contextmanager
def sole_writer(out: Path, is_folder: bool = True) -> Iterator[None]:
    """Keep other runs from `out`, and clear away what killed ones left there."""
    place = out.resolve()
    lock = place / locking.FOLDER_LOCK if is_folder else place.with_name(f".{place.name}{locking.LOCK}")
    with ExitStack() as stack:
        with explaining_write_errors(out):
            try:
                stack.enter_context(locking.holding(lock))
            except TimeoutError as error:
                raise DmlpError(f"Another dmlp run is writing {out}. Wait for it, or choose another --out.") from error
        locking.clear_abandoned(lock.parent)
        yield


def write_file(path: Path, writer: Writer) -> None:
    """Replace one file, whatever is there."""
    with explaining_write_errors(path), staging(path.parent) as scratch:
        _replace(_stage(scratch / path.name, writer), path)


def write_files(folder: Path, writers: Mapping[str, Writer], overwrite: bool, absorbed: Collection[str] = ()) -> None:
    """Replace several files, or none if any cannot be written. Other files in the folder stay.

    The edits to the `absorbed` files have been kept elsewhere.
    """
    check_replaceable(folder, [name for name in writers if name not in absorbed], overwrite)
    with explaining_write_errors(folder), staging(folder) as scratch:
        digests = {name: digest(_stage(scratch / name, writer)) for name, writer in writers.items()}
        # Runs that write different files into one folder share its ledger.
        with locking.holding(folder / f"{LEDGER}{locking.LOCK}", SECONDS_FOR_LEDGER):
            ledger = _read_ledger(folder)
            # The old digest stays listed, in case this process dies between the renames.
            ledger |= {name: [new, *ledger.get(name, [])[:1]] for name, new in digests.items()}
            _stage(scratch / LEDGER, lambda path: write_json(path, ledger))
            for name in (LEDGER, *writers):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                _replace(scratch / name, folder / name)


def check_replaceable(folder: Path, names: Iterable[str], overwrite: bool, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse before any work is done, if the results could not be written afterwards."""
    with explaining_write_errors(folder), staging(folder):
        ledger, inputs = _read_ledger(folder), list(inputs)
    for name, path in ((name, folder / name) for name in names if (folder / name).exists()):
        check_not_input(path, inputs)
        if path.is_dir():
            raise DmlpError(f"{path} is a folder. Choose another name with --out.")
        if not overwrite and digest(path) not in ledger.get(name, []):
            cause = "has been edited since dmlp wrote it" if name in ledger else "was not written by dmlp"
            raise DmlpError(f"{path} {cause}. Choose another place with --out, or pass --overwrite to replace it.")


def is_as_written(path: Path) -> bool:
    return digest(path) in _read_ledger(path.parent).get(path.name, [])


def check_not_input(path: Path, inputs: Iterable[Path | None]) -> None:
    if path.exists() and any(source and source.exists() and source.samefile(path) for source in inputs):
        raise DmlpError(f"{path} is an input of this command, and inputs are never replaced. Choose another --out.")


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stage(path: Path, writer: Writer) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    usual_mode = path.stat().st_mode
    writer(path)
    path.chmod(usual_mode)  # safetensors leaves its files private to their owner
    with path.open("rb+") as file:
        os.fsync(file.fileno())
    return path


def _replace(staged: Path, path: Path) -> None:
    try:
        staged.replace(path)
    except PermissionError:
        # Windows cannot replace an open file, and a result that the caller of the Python API still holds may read it.
        close_readers(path)
        staged.replace(path)


def _read_ledger(folder: Path) -> dict[str, list[str]]:
    with suppress(OSError, ValueError):
        return dict(json.loads((folder / LEDGER).read_bytes()))
    return {}


@contextmanager
def together(device: torch.device, out: Path, reporter: Reporter, is_folder: bool = True) -> Iterator[Reporter]:
    """Join torchrun's other processes as the one run that writes `out`. Only the first of them reports."""
    with processes.joined(device), ExitStack() as stack:
        processes.on_first(lambda: stack.enter_context(writing.sole_writer(out, is_folder)))
        yield Silent() if processes.rank() else reporter
