"""Write images into class folders. Only what dmlp wrote there, and can write again, is ever removed."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dmlp_cli.data.stored import locking, writing
from dmlp_cli.data.stored.originals import Files
from dmlp_cli.data.stored.safe_names import Names
from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.data.tables.table import read_table
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter

MANIFEST, RECORD = "files.csv", ".dmlp-export"


@dataclass(frozen=True)
class Entry:
    """One image, which lands in `part/label/`."""

    id: str
    original: str
    part: str
    label: str


def check_place(out: Path, folders: Sequence[Path], originals: Iterable[str]) -> None:
    """`folders` are the images' folder, then any other input."""
    place = out.resolve()
    for source in (*(path.resolve() for path in folders), Path.cwd(), *_link_targets(originals)):
        if source.is_relative_to(place):
            raise DmlpError(
                f"{out} holds {source}, which is an input of this export. Choose another folder with --out."
            )
    if place.is_relative_to(folders[0].resolve()):
        raise DmlpError(f"{out} is inside the image folder, and inputs are never changed. Choose another --out.")
    if out.exists() and not out.is_dir():
        raise DmlpError(f"{out} is a file. Choose another folder with --out.")


def write_class_folders(
    out: Path,
    entries: Sequence[Entry],
    originals: Mapping[str, str],
    store: Files,
    link: bool,
    overwrite: bool,
    reporter: Reporter,
) -> list[str]:
    """Bring `out` up to date, and return each entry's place. `originals` has the file of every id, exported or not."""
    if not (out / RECORD).exists() and any(not name.startswith(".") for name in os.listdir(out)):
        raise DmlpError(f"{out} holds files that are not a class-folder export. Choose another folder with --out.")
    wanted, recorded = _choose_places(entries, store), _recorded(out, originals)
    # The record and the manifest can be edited, so only folders that are really in `out` are searched.
    parts = {place.partition("/")[0] for place in (*wanted, *recorded)} & set(os.listdir(out))
    ours, others = _sort_out(out, parts, recorded, store, overwrite)
    if lasting := {place: why for place, why in others.items() if has_image_suffix(place) or place in wanted}:
        place, why = next(iter(lasting.items()))
        found = f"{out / place} {why}" + (f", and {len(lasting) - 1:,} more are like it" if len(lasting) > 1 else "")
        if not overwrite:
            raise DmlpError(
                f"{out} has been edited since dmlp wrote it: {found}. dmlp never removes such files. "
                "Move them away, choose another --out, or pass --overwrite to export around them."
            )
        reporter.warn(f"{found}. Such files stay where they are, whatever labels.csv says.")
    current = {
        place
        for place, original in ours.items()
        if place in wanted and wanted[place].original == original and store.is_current(f"{out}/{place}", original, link)
    }
    todo = {place: entry.original for place, entry in wanted.items() if place not in current and place not in others}
    sources = {place: entry.original for place, entry in wanted.items()}
    table = {"id": [each.id for each in entries], "label": [each.label for each in entries], "exported_as": [*wanted]}

    with writing.explaining_write_errors(out), locking.staging(out) as scratch:
        with reporter.task("Exporting", len(todo), "images") as advance:
            store.stage(scratch, list(todo.values()), link, advance)
        # Old and new files are both on record until the old ones are gone, in case this process dies between.
        writing.write_file(out / RECORD, lambda path: path.write_text(json.dumps([*ours.items(), *sources.items()])))
        # The manifest of an export from before the ledger is known by the record beside it.
        is_unlisted = not (out / writing.LEDGER).exists()
        writing.write_files(out, {MANIFEST: lambda path: write_csv(path, table)}, overwrite or is_unlisted)
        for place in ours.keys() - current:
            os.unlink(f"{out}/{place}")
        for folder in {os.path.dirname(place) for place in todo}:
            (out / folder).mkdir(parents=True, exist_ok=True)
        for number, place in enumerate(todo):
            os.rename(f"{scratch}/{number}", f"{out}/{place}")
        for folder in {os.path.dirname(place) for place in ours}:
            with suppress(OSError):
                os.removedirs(out / folder)
        writing.write_file(out / RECORD, lambda path: path.write_text(json.dumps([*sources.items()])))
    return list(wanted)


def _link_targets(files: Iterable[str]) -> Iterator[Path]:
    """Every folder that the files lie in, or that a link passes through on the way to them."""
    folders: set[str] = set()
    for file in files:
        seen = set()
        while file not in seen:
            seen.add(file)
            folders.add(os.path.dirname(file))
            file = os.path.join(os.path.dirname(file), os.readlink(file)) if os.path.islink(file) else file
    return (Path(os.path.realpath(folder)) for folder in folders)


def _choose_places(entries: Sequence[Entry], store: Files) -> dict[str, Entry]:
    class_names, names_in, places = Names(), dict[str, Names](), {}
    folder_of = {label: class_names.claim(label) for label in sorted({entry.label for entry in entries})}
    parts = {
        part: "/".join(Names().claim(name) for name in part.split("/")) for part in {each.part for each in entries}
    }
    for entry in entries:
        folder = f"{parts[entry.part]}/{folder_of[entry.label]}"
        name = names_in.setdefault(folder, Names()).claim(*os.path.splitext(store.name(entry.original)))
        places[f"{folder}/{name}"] = entry
    return places


def _recorded(out: Path, originals: Mapping[str, str]) -> dict[str, list[str]]:
    """For each place that an earlier export wrote, where its original may be: where it was, or where its id is now."""
    pairs: list[Sequence[str]] = []
    with suppress(OSError, ValueError, TypeError):
        pairs += json.loads((out / RECORD).read_bytes())
    with suppress(DmlpError, KeyError):
        table = read_table(out / MANIFEST)
        pairs += zip(table.extra["exported_as"], (originals.get(name, "") for name in table.ids), strict=True)
    found: dict[str, list[str]] = {}
    for place, original in pairs:
        found.setdefault(place, []).append(original)
    return found


def _sort_out(
    out: Path, parts: set[str], recorded: dict[str, list[str]], store: Files, overwrite: bool
) -> tuple[dict[str, str], dict[str, str]]:
    """The files that can be written again, each with its original; and the others, each with what it is."""
    present = {place for part in parts for place in _files_in(out, part)}
    moved: dict[str, list[str]] = {}
    for place in recorded.keys() - present if overwrite else ():
        moved.setdefault(os.path.basename(place), []).extend(recorded[place])
    ours, others = {}, {}
    for place in sorted(present):
        path, originals = f"{out}/{place}", recorded.get(place) or moved.get(os.path.basename(place), [])
        if originals and os.path.islink(path):
            ours[place] = os.readlink(path)
        elif same := next((each for each in originals if store.is_copy(path, each)), None):
            ours[place] = same
        elif place not in recorded:
            others[place] = "was added or moved there"
        elif any(map(store.exists, originals)):
            others[place] = "differs from its original"
        else:
            others[place] = "is a copy whose original is gone"
    return ours, others


def _files_in(out: Path, folder: str) -> Iterator[str]:
    if not (out / folder).is_dir():
        return
    if (out / folder).is_symlink():
        raise DmlpError(f"{out / folder} is a link that dmlp did not make. Remove it, or choose another --out.")
    for entry in os.scandir(out / folder):
        yield from _files_in(out, f"{folder}/{entry.name}") if entry.is_dir() else [f"{folder}/{entry.name}"]
