"""Wrong labels left after rounds of verdicts: on rows from dmlp select, and on rows drawn at random."""

import random
import tempfile
from pathlib import Path

import dmlp_cli
from benchmarks.cases import FEATURES, GIVEN, TRUTH, case_parser, find_cases, write_labels
from benchmarks.common import print_table
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.data.tables.table import read_table

ROUNDS, VERDICTS = 4, 50


def measure(folder: Path, seed: int) -> list[object]:
    truth, inputs = read_table(folder / TRUTH), {"labels": folder / GIVEN, "seed": seed}
    true = dict(zip(truth.ids, truth.labels, strict=True))
    with tempfile.TemporaryDirectory() as name:
        scratch, chosen = Path(name), []
        for number in range(ROUNDS):
            out = scratch / f"{number}.csv"
            asked = dmlp_cli.select(folder / FEATURES, val=chosen, count=VERDICTS, out=out, purified=scratch, **inputs)
            write_csv(out, {"id": asked.ids, "label": [true[row] for row in asked.ids], "sampled": asked.sampled})
            chosen.append(out)
        drawn = random.Random(seed).sample(truth.ids, ROUNDS * VERDICTS)
        write_labels(scratch / "drawn.csv", drawn, map(true.get, drawn))
        results = [
            dmlp_cli.purify(folder / FEATURES, val=val, out=scratch / "purified", **inputs)
            for val in ([], [scratch / "drawn.csv"], chosen)
        ]
    columns = [results[0].given_labels, *(result.labels for result in results)]
    return [folder.name, *(sum(map(str.__ne__, labels, truth.labels, strict=True)) for labels in columns)]


def main() -> None:
    args = case_parser(__doc__).parse_args()
    header = ["case", "given", "no verdicts", f"{ROUNDS * VERDICTS} at random", f"{ROUNDS * VERDICTS} from select"]
    print_table(header, (measure(folder, args.seed) for folder in find_cases(args.data, args.cases)))


if __name__ == "__main__":
    main()
