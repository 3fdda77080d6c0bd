"""The peer: cleanlab on a 5-fold logistic probe's probabilities. Flagged rows take the probe's class.

It imports neither torch nor dmlp, so that its time as a process is its own.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from safetensors.numpy import load_file
from sklearn import linear_model, model_selection, preprocessing

FOLDS = 5


def repair(folder: Path) -> pd.DataFrame:
    """A label and a flag for each row. cleanlab has no notion of trust, so trusted labels just replace given ones."""
    given, trusted = (pd.read_csv(folder / name, dtype=str, na_filter=False) for name in ("noisy.csv", "clean.csv"))
    known = given["id"].map(trusted.set_index("id")["label"]).fillna(given["label"]).astype("category")
    targets = known.cat.codes.to_numpy(np.int64)
    embeddings = load_file(folder / "feats.safetensors")["features"]
    out_of_fold = model_selection.cross_val_predict(
        linear_model.LogisticRegression(max_iter=1000),
        preprocessing.normalize(embeddings.astype(np.float32)),
        targets,
        method="predict_proba",
        cv=FOLDS,
        n_jobs=-1,
    )
    issues = find_label_issues(targets, out_of_fold, n_jobs=1)
    targets[issues] = out_of_fold[issues].argmax(axis=1)
    return given.assign(label=known.cat.categories[targets], is_label_issue=issues)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, help="one case's folder")
    parser.add_argument("out", type=Path, help="the CSV file to write")
    args = parser.parse_args()
    repair(args.case).to_csv(args.out, index=False)


if __name__ == "__main__":
    main()
