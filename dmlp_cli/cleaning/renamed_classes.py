"""Classes that the user has renamed or merged since the last run, as by renaming a folder. Verdicts follow them."""

from collections import Counter, defaultdict
from collections.abc import Collection

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.stored.purified import Purified

# A class of fewer images may be gone because they were corrected.
LEAST_SHARE_MOVED, FEWEST_MOVED = 0.9, 3


def absent_classes(names: Collection[str], labels: Collection[str]) -> set[str]:
    present = list(set(labels) - {""})
    return set(Classes.extending(present, names).added) if names else set()


def renamed_classes(gone: Collection[str], before: Purified, data: FeatureSet) -> dict[str, str]:
    """The new name of each class that is gone, if nearly all its images now have one label."""
    labels = data.listing.labels
    by_digest, by_id = dict(zip(data.digests, labels, strict=True)), dict(zip(data.listing.ids, labels, strict=True))
    now: dict[str, Counter[str]] = defaultdict(Counter)
    for name, digest, given in zip(before.ids, before.digests, before.given_labels, strict=True):
        if given in gone and (label := by_digest.get(digest) if digest else by_id.get(name)) is not None:
            now[given][label] += 1
    tops = {old: counts.most_common(1)[0] for old, counts in now.items()}
    names = {
        old: new
        for old, (new, rows) in tops.items()
        if new and rows >= max(FEWEST_MOVED, LEAST_SHARE_MOVED * now[old].total())
    }
    # Several classes under one new name may be another, coarser set of labels for the same images.
    uses = Counter(names.values())
    return {old: new for old, new in names.items() if uses[new] == 1 or new in before.summary["classes"]}
