"""Labels from a crowd's votes, by dmlp and by cleanlab. A case also holds votes.csv: id, label, annotator."""

import tempfile
from pathlib import Path

import pandas as pd
from cleanlab.multiannotator import get_label_quality_multiannotator
from sklearn import linear_model, model_selection, preprocessing

import dmlp_cli
from benchmarks.cases import FEATURES, GIVEN, case_parser, find_cases, load_case, positions
from benchmarks.common import percent, print_table


def measure(folder: Path, seed: int) -> list[object]:
    case, votes = load_case(folder), pd.read_csv(folder / "votes.csv", dtype=str)
    with tempfile.TemporaryDirectory() as out:
        inputs = {"labels": folder / GIVEN, "out": out, "seed": seed}
        plain, voted = (
            dmlp_cli.purify(folder / FEATURES, votes=each, **inputs) for each in (None, folder / "votes.csv")
        )
    votes["label"] = positions(votes["label"], case.class_names).numpy()
    wide = votes.pivot(index="id", columns="annotator", values="label").loc[plain.ids].reset_index(drop=True)
    unit, given = preprocessing.normalize(case.problem.features[:].float()), case.problem.given
    probe = linear_model.LogisticRegression(max_iter=1000)
    beliefs = model_selection.cross_val_predict(probe, unit, given.numpy(), method="predict_proba")
    consensus = get_label_quality_multiannotator(wide, beliefs, verbose=False)["label_quality"]["consensus_label"]
    ours = (positions(result.labels, case.class_names) for result in (plain, voted))
    labels = (given, given.new_tensor(consensus.to_numpy(int)), *ours)
    return [folder.name, *(percent(each == case.truth) for each in labels)]


def main() -> None:
    args = case_parser(__doc__).parse_args()
    folders = [folder for folder in find_cases(args.data, args.cases) if (folder / "votes.csv").exists()]
    header = ["case", "majority", "cleanlab's consensus", "dmlp on the majority", "dmlp on the votes"]
    print_table(header, (measure(folder, args.seed) for folder in folders))


if __name__ == "__main__":
    main()
