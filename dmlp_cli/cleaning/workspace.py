"""A purified folder while a run writes to it: the run's inputs, and what the folder remembers."""

import shutil
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path

from dmlp_cli.cleaning import adapted
from dmlp_cli.cleaning.findings import Findings
from dmlp_cli.cleaning.fitting import Method
from dmlp_cli.cleaning.inputs import load
from dmlp_cli.cleaning.job import Job, build_job, check_order
from dmlp_cli.cleaning.memory import Memory
from dmlp_cli.cleaning.request import Request
from dmlp_cli.cleaning.result import Result, solve
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.purified import FILES, LABELS, REPORT, SUMMARY
from dmlp_cli.data.stored.verdict_file import digest_of_verdicts
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter

EDITED = "edited"


@dataclass
class Workspace:
    folder: Path
    memory: Memory
    overwrite: bool
    seen: str | None
    """The digest of labels.csv when its edits were read."""

    @classmethod
    def open(cls, folder: Path, request: Request, overwrite: bool, reporter: Reporter) -> Workspace:
        """Refuses now, if the result could not be written later."""
        writing.check_not_input(folder / LABELS, request.files)
        is_ours = (folder / SUMMARY).is_file() and (folder / LABELS).is_file()
        names = [name for name in FILES if name != LABELS or not is_ours]
        writing.check_replaceable(folder, names, overwrite, request.files)
        seen = _digest_of_labels(folder)
        return cls(folder, Memory(folder, load(request, reporter), overwrite, reporter), overwrite, seen)

    @cached_property
    def findings(self) -> Findings:
        request = self.memory.request
        return Findings.of(self.memory.inputs.data, request.group_column, request.skip_duplicates)

    def job(self, method: Method, reporter: Reporter) -> Job:
        job = build_job(self.memory.with_verdicts(reporter), self.findings, reporter, method.preset == "auto")
        check_order(job, self.memory.request)
        return job

    def solve(self, method: Method, reporter: Reporter) -> Result:
        """With the tuned networks' scores, if the method asks for them and the folder has them."""
        job = self.job(method, reporter)
        if method.adapt and (logits := adapted.load(self.folder, job, method.seed)) is not None:
            job = adapted.with_scores(job, logits)
        elif method.adapt:
            reporter.warn("The networks were tuned on other data, and are not used. Run dmlp purify --adapt again.")
        return solve(job, method, reporter)

    def write(self, result: Result, report: bytes, reporter: Reporter) -> None:
        folder, labels = self.folder, self.folder / LABELS
        if _digest_of_labels(folder) != self.seen:
            raise DmlpError(f"{labels} was saved during this run. Run dmlp purify again, which takes in its edits.")
        if self.seen and not writing.is_as_written(labels):
            # Only labels and actions become verdicts. Notes and other changes live on in the copy.
            copy = next(path for n in count(1) if not (path := folder / EDITED / f"labels-{n}.csv").exists())
            writing.write_file(copy, partial(shutil.copyfile, labels))
            reporter.note(f"{labels} had been edited, and is kept as {copy}. Only labels and actions carry over.")
        self.memory.save()
        own = {"request": self.memory.request.to_json(folder), "verdicts": digest_of_verdicts(folder)}
        result.purified.summary["inputs"] |= own | {"made_in": str(folder.resolve()), "renamed": self.memory.renamed}
        writers = result.writers() | {REPORT: lambda path: path.write_bytes(report)}
        writing.write_files(folder, writers, self.overwrite, [LABELS])


def _digest_of_labels(folder: Path) -> str | None:
    return writing.digest(folder / LABELS) if (folder / LABELS).is_file() else None
