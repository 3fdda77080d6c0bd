"""Write images into class folders, under names that are safe on every common file system."""

import os
import re
import shutil
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from dmlp_cli.data import stored, writing
from dmlp_cli.data.delimited import write_csv
from dmlp_cli.errors import DmlpError

MANIFEST, SEAL = "files.csv", ".dmlp-export"
# Separators and characters that Windows refuses; dots that would hide a name or climb; and Windows' device names.
UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)).', re.IGNORECASE)
LONGEST_STEM_BYTES = 200


class Names:
    """Hands out names within one folder, no two of which a case-blind file system would confuse."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def claim(self, stem: str, suffix: str = "") -> str:
        stem = UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", stem)
        if len(encoded := os.fsencode(stem)) > LONGEST_STEM_BYTES:
            stem = encoded[: LONGEST_STEM_BYTES - 1].decode(errors="ignore") + "~"
        while True:
            key = unicodedata.normalize("NFC", stem + suffix).casefold()
            uses = self._uses[key] = self._uses.get(key, 0) + 1
            if uses == 1:
                return stem + suffix
            stem = f"{stem}-{uses}"


def check_replaceable(out: Path, overwrite: bool, inputs: Sequence[Path]) -> None:
    place = out.resolve()
    for source in (*(path.resolve() for path in inputs), Path.cwd()):
        if source.is_relative_to(place):
            raise DmlpError(f"{out} holds {source}, which an export would replace. Choose another folder with --out.")
    if place.is_relative_to(inputs[0].resolve()):
        raise DmlpError(f"{out} is inside the image folder, and inputs are never changed. Choose another --out.")
    if out.exists() and not out.is_dir():
        raise DmlpError(f"{out} is a file. Choose another folder with --out.")
    if out.exists() and any(out.iterdir()):
        if not (out / SEAL).exists():
            raise DmlpError(f"{out} holds files that are not a class-folder export. Choose another folder with --out.")
        if not overwrite and (out / SEAL).read_text() != _seal(out):
            raise DmlpError(
                f"{out} has been edited since dmlp wrote it. Choose another --out, or pass --overwrite to replace it."
            )


def write_class_folders(
    out: Path, images: Path, rows: Sequence[tuple[str, str, str, str]], copy: bool, on_progress: Callable[[float], None]
) -> None:
    """Each row is (id, file, part, label), and lands in `out/part/label/`. The folder appears whole or not at all."""
    out, images = out.resolve(), images.resolve()
    class_names, names_in, places = Names(), dict[str, Names](), []
    folder_of = {label: class_names.claim(label) for label in sorted({row[3] for row in rows})}
    with writing.explaining_write_errors(out), writing.staging(out.parent) as scratch:
        new = scratch / "new"
        new.mkdir()
        for done, (_, file, part, label) in enumerate(rows):
            folder = f"{part}/{folder_of[label]}"
            if folder not in names_in:
                names_in[folder] = Names()
                (new / folder).mkdir(parents=True)
            places.append(f"{folder}/{names_in[folder].claim(*os.path.splitext(os.path.basename(file)))}")
            (shutil.copyfile if copy else os.symlink)(f"{images}/{file}", f"{new}/{places[-1]}")
            if done % 256 == 0:
                on_progress(done)
        write_csv(
            new / MANIFEST, {"id": [row[0] for row in rows], "label": [row[3] for row in rows], "exported_as": places}
        )
        (new / SEAL).write_text(_seal(new))
        old = out.rename(scratch / "old") if out.exists() else None
        try:
            new.rename(out)
        finally:
            if old and not out.exists():
                old.rename(out)


def _seal(folder: Path) -> str:
    """Changes if any file is added, moved, removed or rewritten. A file manager's hidden files do not count."""
    found = []
    for place, _, names in os.walk(folder):
        inside = os.path.relpath(place, folder)
        statuses = ((name, os.lstat(f"{place}/{name}")) for name in names if not name.startswith("."))
        found += [(inside, name, status.st_size, status.st_mtime_ns) for name, status in statuses]
    return stored.fingerprint(sorted(found))
