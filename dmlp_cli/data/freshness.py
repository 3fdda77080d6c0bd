"""Hold stored features and labels against the user's table and images as they are now."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from shlex import quote

from dmlp_cli.data.boxes.reading import Detection
from dmlp_cli.data.images.contents import NO_DIGEST, as_texts, read_contents, rows_with
from dmlp_cli.data.images.crops import Crop
from dmlp_cli.data.images.decoders import UnreadableImage, read_size
from dmlp_cli.data.images.listing import Listing, list_images, listing_of_table, with_shard_splits
from dmlp_cli.data.images.locating import locate_images
from dmlp_cli.data.images.sources import Encoded, Images, Shards
from dmlp_cli.data.stored.feature_file import FeatureSet, features_header, open_features
from dmlp_cli.data.stored.origin import TableRecord
from dmlp_cli.data.stored.purified import LABELS, VERDICTS, Purified
from dmlp_cli.data.stored.verdict_file import has_newer_verdicts
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.progress import Reporter, Silent
from dmlp_cli.settings import DEFAULT_ENCODER, TableOptions

DEFAULT_FEATURES = "feats.safetensors"


def brought_up_to_date(data: FeatureSet, images: Images | None, has_labels: bool, reporter: Reporter) -> FeatureSet:
    """With today's labels, and without the rows that are gone. `has_labels` means that a table was just joined."""
    path, record = Path(data.matrix.name), data.table
    earlier, listing, added = data.contents, data.listing, 0
    if earlier is None:  # made by another tool, or in version 1
        return data
    files, current = list(earlier.files), None
    if has_labels:
        pass
    elif images and (annotations := data.asked.get("annotations")):
        current = Detection.again(images.place, annotations).rows(Silent())[1]
    elif record and not record.path.exists():
        reporter.warn(f"{record.path} is gone, so the labels stored in {path} are used. Pass others with --labels.")
    elif record and record.has_changed():
        reporter.note(f"{record.path} has changed, so its labels are read again.")
        record = TableRecord.of(record.path, record.options)
        present = list(dict.fromkeys(filter(None, [*files, *(images.files if images else ())])))
        current = listing_of_table(record.read(reporter), present, data.images or path, reporter, warn_of_others=False)
        current = with_shard_splits(current, images)
    elif not record and isinstance(images, Shards) and images.stamps(files) != [*map(tuple, earlier.stamps.tolist())]:
        current = list_images(images, None, Silent(), TableOptions(label_column=data.asked["label_column"]))
    if current:
        listing, added = _relabelled(listing, current), len(set(current.files or ()) - {"", *files})

    command, gone = _features_command(data, images), []
    if images:
        now = read_contents(images, files, earlier)
        differs = now.digests != earlier.digests
        gone = (differs & (now.digests == NO_DIGEST)).nonzero()[:, 0].tolist()
        if replaced := [listing.ids[row] for row in (differs & (now.digests != NO_DIGEST)).nonzero()[:, 0].tolist()]:
            raise DmlpError(
                f"{len(replaced):,} images have been replaced since they were encoded: {some_of(replaced)}. "
                f"Run {command}, which encodes only those."
            )
        others = sorted(set(images.files).difference(files))
        added = max(added, len(others) - data.unlisted)
        if gone and others and not record:
            moved = rows_with(earlier.digests[gone], read_contents(images, others, None).digests) >= 0
            if moved.any():
                raise DmlpError(
                    f"{int(moved.sum()):,} images have been moved or renamed, which may have changed their class. "
                    f"Run {command}, which need not encode them again."
                )
        listing = replace(listing, problems=listing.problems | dict.fromkeys(gone, "the image has been removed"))
    if removed := len(listing.problems) - len(data.listing.problems):
        reporter.warn(f"{removed:,} rows have been removed since {path} was made, and are skipped. Run {command}.")
    if added > 0:
        reporter.warn(f"{added:,} images have been added since {path} was made, and are left out. Run {command}.")
    return replace(data, listing=listing, table=record)


def check_current(purified: Purified, folder: Path, reporter: Reporter) -> None:
    """What is made from labels.csv must lack no verdict."""
    if purified.is_stale:
        raise DmlpError(
            f"{folder / LABELS} was saved from a copy that is older than the last run. Run dmlp purify again, "
            "which takes in its edits and keeps the newer verdicts."
        )
    if purified.summary["format_version"] > 1 and has_newer_verdicts(folder, purified.summary):
        raise DmlpError(
            f"{folder / VERDICTS} has changed since the last purify. Stop dmlp review, or run dmlp purify again."
        )
    if (deleted := purified.summary["rows"] - len(purified.ids)) > 0:
        raise DmlpError(
            f"{folder / LABELS} lacks {deleted:,} of its rows, as if it had been saved with a filter. Run dmlp purify "
            "again, which takes in its edits and brings the rows back. To leave a row out, set its action to drop."
        )
    if (table := purified.table) and table.has_changed():
        reporter.warn(f"{table.path} has changed since it was purified. To use the changes, run dmlp purify again.")


def check_same_images(purified: Purified) -> None:
    """A row's label must not go to another image that has taken its name."""
    try:
        images, files = locate_images(purified.listing, purified.images, None)
    except DmlpError:  # a command that needs the images says so itself
        return
    earlier, then = None, purified.digests
    with suppress(DmlpError):  # the features file's stamps spare reading every image
        if features_header(purified.features_file):
            data = open_features(purified.features_file, None, Silent())
            earlier = data.contents
            if not any(then):  # labels.csv has had digests since version 3
                known = dict(zip(data.listing.ids, data.digests, strict=True)) | data.former_digests
                then = [known.get(name, "") for name in purified.ids]
    now = as_texts(read_contents(images, files, earlier).digests) if any(then) else then
    changed = [row for row, (old, new) in enumerate(zip(then, now, strict=True)) if old and new and old != new]
    if replaced := [purified.ids[row] for row in changed if _is_an_image(images[files[row]])]:
        raise DmlpError(
            f"{len(replaced):,} images have been replaced since they were purified: {some_of(replaced)}. "
            "Run dmlp features and dmlp purify again."
        )


def _is_an_image(content: Encoded) -> bool:
    with suppress(UnreadableImage):
        return bool(read_size(content.path if isinstance(content, Crop) else content))
    return False


def _relabelled(stored: Listing, current: Listing) -> Listing:
    """The stored rows, in their order, with the current labels and columns."""

    def keys(listing: Listing) -> list[str]:
        return [file or name for name, file in zip(listing.ids, listing.files or listing.ids, strict=True)]

    row_of = {key: row for row, key in enumerate(keys(current))}
    rows = list(map(row_of.get, keys(stored)))
    cause = "the box has been moved or removed" if stored.has_boxes else "no longer in the table"
    gone = {at: cause for at, row in enumerate(rows) if row is None}
    listing = stored.labelled_as(current, rows)
    for row in gone:
        listing.labels[row] = stored.labels[row]
    return replace(listing, problems=stored.problems | gone)


def _features_command(data: FeatureSet, images: Images | None) -> str:
    def shown(path: Path) -> str:
        with suppress(ValueError):
            path = path.relative_to(Path.cwd())
        return quote(str(path))

    words = ["dmlp features", shown(images.place if images else data.images or Path())]
    if data.table:
        words += ["--labels", shown(data.table.path)]
        words += [
            f"--{key.replace('_', '-')} {quote(value)}" for key, value in vars(data.table.options).items() if value
        ]
    elif annotations := data.asked.get("annotations"):
        if annotations["labels"] and data.images:
            words += ["--labels", shown((data.images / annotations["labels"]).resolve())]
        words += ["--encoding", quote(annotations["encoding"])] if annotations["encoding"] else []
    elif column := data.asked.get("label_column"):
        words += ["--label-column", quote(column)]
    if data.encoder and data.encoder.name != DEFAULT_ENCODER:
        words += ["--encoder", quote(data.encoder.name)]
    if size := data.asked.get("image_size"):
        words.append(f"--image-size {size}")
    if ends := data.asked.get("value_range"):
        words.append("--value-range {:g} {:g}".format(*ends))
    if data.matrix.name != DEFAULT_FEATURES:
        words += ["--out", quote(data.matrix.name)]
    return " ".join(words)
