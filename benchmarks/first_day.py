"""Small real sets with no or few trusted rows, beside cleanlab. A clean case is also given look-alike noise."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import mean

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

import dmlp_cli
from benchmarks.cases import Case, case_parser, find_cases, load_case
from benchmarks.common import percent, print_hardware, print_table

TRUSTED_ROWS, SEEDS = (0, 40, 200), 3


def look_alike_labels(case: Case, rate: float, generator: torch.Generator) -> Tensor:
    """People err toward a class that the image resembles, here four times as often on the hardest as the easiest."""
    features, own = case.problem.features[:].float(), one_hot(case.truth, case.problem.classes).bool()
    points = normalize(features - features.mean(0))
    likeness = points @ normalize(own.T.float() @ points).T
    rivals = likeness.masked_fill(own, -torch.inf)
    by_ease = (likeness[own] - rivals.amax(1)).argsort()
    chance = torch.empty(len(own)).index_copy_(0, by_ease, torch.linspace(1.6 * rate, 0.4 * rate, len(own)))
    mistaken = torch.multinomial((10 * rivals).softmax(1), 1, generator=generator)[:, 0]
    return torch.where(torch.rand(len(own), generator=generator) < chance, mistaken, case.truth)


def peer_accuracies(case: Case) -> list[float]:
    """cleanlab's flagged rows relabelled, over each of three classifiers."""
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.neighbors import KNeighborsClassifier

    points, given, found = normalize(case.problem.features[:].float()).numpy(), case.problem.given, []
    for model in (LogisticRegression(max_iter=300), LogisticRegression(C=10, max_iter=300), KNeighborsClassifier(10)):
        folds = KFold(5, shuffle=True, random_state=0)
        beliefs = cross_val_predict(model, points, given.numpy(), cv=folds, method="predict_proba")
        flagged = torch.from_numpy(find_label_issues(given.numpy(), beliefs, n_jobs=1))
        found.append(percent(torch.where(flagged, torch.from_numpy(beliefs.argmax(1)), given) == case.truth))
    return found


def measure(case: Case, rate: float, first_seed: int) -> list[object]:
    runs, peers = [], []
    for seed in range(first_seed, first_seed + SEEDS):
        generator = torch.Generator().manual_seed(seed + 1)
        if rate:
            case = replace(case, problem=replace(case.problem, given=look_alike_labels(case, rate, generator)))
        peers += [peer_accuracies(case)] if rate or not peers else []
        run, drawn = [percent(case.problem.given == case.truth)], torch.randperm(len(case.truth), generator=generator)
        for count in TRUSTED_ROWS:
            trusted = {int(row): int(case.truth[row]) for row in drawn[:count]}
            result = dmlp_cli.purify_arrays(case.problem.features, case.problem.given, trusted, seed=seed, device="cpu")
            is_right = torch.tensor(list(map(int, result.labels))) == case.truth
            run += [percent(is_right[drawn[count:]]), 100 * result.summary["noise_rate"]]
        runs.append(run)
    given, *ours = map(mean, zip(*runs, strict=True))
    figures = (given, max(map(mean, zip(*peers, strict=True))), *ours[::2], ours[1])
    return [f"{figure:.1f}" for figure in figures]


def main() -> None:
    parser = case_parser(__doc__)
    parser.add_argument("--noise", nargs="+", type=int, default=[0, 3, 30], help="percentages, for the clean cases")
    args = parser.parse_args()

    def rows() -> Iterator[list[object]]:
        for folder in find_cases(args.data, args.cases):
            case = load_case(folder)
            is_clean = torch.equal(case.problem.given, case.truth)
            for rate in args.noise if is_clean else [0]:
                yield [folder.name, f"{rate}%" if is_clean else "its own", *measure(case, rate / 100, args.seed)]

    header = ["set", "noise", "given", "cleanlab", *(f"{count} trusted" for count in TRUSTED_ROWS), "its noise rate"]
    print_table(header, rows())
    print_hardware()


if __name__ == "__main__":
    main()
