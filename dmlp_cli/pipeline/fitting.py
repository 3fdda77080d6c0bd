"""What `train` and `pretrain` share: the output folder's rules, and running a plugin in the loop."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from dmlp_cli import processes
from dmlp_cli.data import stored, writing
from dmlp_cli.encoders import CONFIG, LOCAL_DIR, WEIGHTS, Network
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter
from dmlp_cli.registry import Offer
from dmlp_cli.training import checkpoint
from dmlp_cli.training.loop import METRICS, fit
from dmlp_cli.training.run import Run


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    overwrite: bool

    def check_not_encoder(self, name: str) -> None:
        if Path(name.removeprefix(LOCAL_DIR)).resolve() == self.path.resolve() and (self.path / CONFIG).is_file():
            raise DmlpError(
                f"{name} is the encoder to start from, and inputs are never replaced. Choose another --out."
            )

    def holds(self, fingerprint: str, other_files: Iterable[str] = ()) -> bool:
        """Whether it already holds the finished result. Refuses to lose any other result, finished or not."""
        config, saved, is_done = self.path / CONFIG, self.path / checkpoint.CHECKPOINT, False
        names = [CONFIG, WEIGHTS, METRICS, *other_files]
        processes.on_first(lambda: writing.check_replaceable(self.path, names, self.overwrite))
        if self.overwrite:
            if processes.rank() == 0 and not _can_resume(saved, fingerprint):
                saved.unlink(missing_ok=True)
        else:
            resumes = checkpoint.belongs_to(saved, fingerprint)
            is_done = (
                config.exists()
                and stored.read_json(config).get("dmlp", {}).get("training", {}).get("fingerprint") == fingerprint
            )
            if not is_done and (config.exists() or (saved.exists() and not resumes)):
                what = "a result" if config.exists() else "an unfinished run"
                raise DmlpError(
                    f"{self.path} holds {what} with other settings, labels or images. "
                    "Choose another folder with --out, or pass --overwrite to replace it."
                )
        processes.wait_for_all()
        return is_done and (self.path / WEIGHTS).exists()

    def finish(self, writers: Mapping[str, writing.Writer], trained: bool) -> None:
        if processes.rank() == 0:
            no_epochs: dict[str, writing.Writer] = {} if trained else {METRICS: lambda path: None}
            writing.write_files(self.path, no_epochs | dict(writers), self.overwrite)
            (self.path / checkpoint.CHECKPOINT).unlink(missing_ok=True)
        processes.wait_for_all()


def run_plugin(
    offer: Offer,
    options: Any,
    run: Run,
    out: OutputFolder,
    fingerprint: str,
    seed: int,
    monitor: Callable[[Network, int], dict[str, float]],
    reporter: Reporter,
) -> tuple[Network, checkpoint.History]:
    """The first network that the method made, trained and on the CPU, and each epoch's metrics."""
    torch.manual_seed(seed)  # the same in every process, so that the replicas start equal
    method = offer.load()(options, run)
    if not run.networks:
        raise DmlpError(f"The {offer.plugin.owner} made no network. Its method must call run.learner() in __init__.")
    network = run.networks[0].network
    history = fit(method, out.path, fingerprint, seed, lambda epochs: monitor(network.eval(), epochs), reporter)
    return network.cpu().eval(), history


def _can_resume(saved: Path, fingerprint: str) -> bool:
    """False for a damaged checkpoint too, where `checkpoint.belongs_to` would refuse it."""
    with suppress(DmlpError):
        return checkpoint.belongs_to(saved, fingerprint)
    return False
