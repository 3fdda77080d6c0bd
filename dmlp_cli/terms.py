"""The reasons that a row can carry, as the terminal and the pages explain them. This does not import torch."""

REASON_MEANINGS = {
    "label": "The given label looks wrong.",
    "unsure": "dmlp is not sure of the class.",
    "outlier": "Like no class. It has no weight in training.",
    "blank": "Nothing can be seen. It is dropped, unless it is held out.",
    "dark": "Far darker than the rest.",
    "duplicate": "A copy of another image. Copies share one label.",
    "leak": "A training copy of a held-out image. It is dropped.",
    "rejected": "A person rejected it. It is dropped.",
}
