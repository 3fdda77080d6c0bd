"""A purified folder while a run writes to it: the run's inputs, and what the folder remembers."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dmlp_cli.cleaning import adapted
from dmlp_cli.cleaning.findings import Findings
from dmlp_cli.cleaning.fitting import Method
from dmlp_cli.cleaning.inputs import Inputs, Request, load_inputs
from dmlp_cli.cleaning.job import Job, build_job, check_order
from dmlp_cli.cleaning.memory import Memory
from dmlp_cli.cleaning.result import Result, solve
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.purified import FILES, LABELS, REPORT
from dmlp_cli.data.stored.verdict_file import digest_of_verdicts
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter


@dataclass
class Workspace:
    folder: Path
    request: Request
    inputs: Inputs
    """Without what the folder remembers."""
    memory: Memory
    overwrite: bool
    absorbed: str | None
    """The digest of an edited labels.csv, if `memory` has all its edits."""

    @classmethod
    def open(cls, folder: Path, request: Request, overwrite: bool, reporter: Reporter) -> "Workspace":
        """Refuses now, if the result could not be written later."""
        writing.check_not_input(folder / LABELS, request.files)
        writing.check_replaceable(folder, [name for name in FILES if name != LABELS], overwrite, request.files)
        seen = writing.digest(folder / LABELS) if (folder / LABELS).is_file() else None
        inputs = load_inputs(request, reporter)
        memory = Memory.of(folder, inputs, request.tables.encoding, overwrite, reporter)
        if not memory.is_about(inputs.data):
            raise DmlpError(f"The verdicts in {folder} are about other classes. Choose another folder with --out.")
        if not memory.holds_every_edit:
            writing.check_replaceable(folder, [LABELS], overwrite)
        if memory.unsaved:
            reporter.note(f"{len(memory.unsaved):,} edits and rejections are kept in {memory.file.path} from now on.")
        return cls(folder, request, inputs, memory, overwrite, seen if memory.holds_every_edit else None)

    @cached_property
    def findings(self) -> Findings:
        return Findings.of(self.inputs.data)

    def job(self, reporter: Reporter) -> Job:
        job = build_job(self.memory.added_to(self.inputs, reporter), self.findings, reporter)
        check_order(job, self.request)
        return job

    def solve(self, method: Method, reporter: Reporter) -> Result:
        """With the tuned networks' scores, if the method asks for them and the folder has them."""
        job = self.job(reporter)
        scores = adapted.load(self.folder, job, method.seed) if method.adapt else None
        if method.adapt and not scores:
            reporter.warn("The networks were tuned on other data, and are not used. Run dmlp purify --adapt again.")
        return solve(job, method, reporter, scores)

    def write(self, result: Result, report: writing.Writer) -> None:
        self.memory.save()
        own = {"request": self.request.to_json(self.folder), "verdicts": digest_of_verdicts(self.folder)}
        result.purified.summary["inputs"] |= own
        absorbed = [LABELS] if self.absorbed and self.absorbed == writing.digest(self.folder / LABELS) else []
        writing.write_files(self.folder, result.writers() | {REPORT: report}, self.overwrite, absorbed)
