"""A row's reasons and rules, as the terminal and the pages explain them. This does not import torch."""

from typing import Any

REASON_MEANINGS = {
    "label": "The given label may be wrong.",
    "unsure": "dmlp is not sure of the class.",
    "outlier": "Like no class. It has no weight in training.",
    "atypical": "Unlike the rest of its class, and worth a look. It stays in training.",
    "blank": "Nothing can be seen. It is dropped, unless it is held out.",
    "dark": "Far darker than the rest.",
    "duplicate": "A near-duplicate of another image. They train once.",
    "leak": "A training variant of a held-out image. Sure ones are dropped, unless they are many.",
    "rejected": "A person rejected it. It is dropped.",
}
BOX_REASON_MEANINGS = {
    "empty": "The box has no area. It is skipped.",
    "outside": "The box sticks out of its image. If it lies wholly outside, it is skipped.",
    "drawn_twice": "Nearly the same box as an earlier one on its image.",
    "unnamed_class": "Its class number has no name.",
}
REASON_MEANINGS |= BOX_REASON_MEANINGS

# In the order that they are tried.
RULE_MEANINGS = {
    "rejected": "A person rejected it.",
    "unreadable": "Its image is missing or unreadable.",
    "leak": "It is a training variant of a held-out image.",
    "verified_in_bulk": "A person set its label, along with many others.",
    "verified": "A person verified its label.",
    "blank": "Nothing can be seen.",
    "held_out": "It is held out, so only a person changes its label.",
    "verified_variant": "A person verified a near-duplicate of it, or a variant with the same given label.",
    "placeholder": "Its label is a placeholder, not a class.",
    "outlier": "It is like no class.",
    "harmful_fit": "Purifying broke more trusted labels than it fixed, so its label stays.",
    "one_class": "Its class and the predicted one may be one class, so its label stays.",
    "indistinct_classes": "The features do not tell its class from the predicted one, so its label stays.",
    "unsure": "Its likeliest class is not likely enough to apply unasked.",
    "unproven_change": "Changes of this kind may only be the features' mistakes.",
    "suspect": "Its label is suspect, but stays, since the features may be the ones at fault.",
    "likeliest_class": "It takes its likeliest class.",
}


def describe_crossing(summary: dict[str, Any]) -> str:
    """A warning, if related images are on both sides of the split and stay there."""
    if not (groups := summary.get("groups")) or not groups["held_out_with_relatives"]:
        return ""
    causes = [f"a shared {groups['column']!r}"] * bool(groups["column"]) + ["their looks"] * bool(groups["leaks_kept"])
    cause = " or ".join(causes)
    return (
        f"Held-out images with relatives in training{f', by {cause}' if cause else ''}: "
        f"{groups['held_out_with_relatives']:,}. "
        "Those relatives are not dropped, and may flatter a score. For a split without leaks, keep "
        "each value of the column group in labels.csv on one side."
    )
