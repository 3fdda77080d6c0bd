"""The rules of the folder that `train` or `pretrain` writes."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dmlp_cli import processes
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.errors import DmlpError
from dmlp_cli.networks.folders import CONFIG, LOCAL_DIR, WEIGHTS
from dmlp_cli.training import checkpoint
from dmlp_cli.training.loop import METRICS


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    overwrite: bool
    other_files: tuple[str, ...] = ()

    def check_not_encoder(self, name: str) -> None:
        if Path(name.removeprefix(LOCAL_DIR)).resolve() == self.path.resolve() and (self.path / CONFIG).is_file():
            raise DmlpError(
                f"{name} is the encoder to start from, and inputs are never replaced. Choose another --out."
            )

    def finished(self, fingerprint: str) -> formats.Header | None:
        """The header of this very run's result, if the folder holds it and is not to be overwritten."""
        processes.on_first(lambda: writing.check_replaceable(self.path, self._files, self.overwrite))
        return self._header(fingerprint) if not self.overwrite and (self.path / WEIGHTS).exists() else None

    def holds_first_version(self) -> bool:
        """Whether a run was cut short here by 0.1.0, which always tuned the whole network."""
        saved = self.path / checkpoint.CHECKPOINT
        return not self.overwrite and saved.exists() and checkpoint.read_header(saved)["format_version"] == 1

    def make_way(self, fingerprint: str) -> None:
        """Refuses to lose another run's result, finished or not. With `overwrite`, drops its checkpoint."""
        processes.on_first(lambda: (self._drop_checkpoint if self.overwrite else self._check_free)(fingerprint))

    def finish(self, make_writers: Callable[[], Mapping[str, writing.Writer]], trained: bool) -> None:
        def write() -> None:
            no_epochs: dict[str, writing.Writer] = {} if trained else {METRICS: lambda path: None}
            writing.write_files(self.path, no_epochs | dict(make_writers()), self.overwrite)
            (self.path / checkpoint.CHECKPOINT).unlink(missing_ok=True)

        processes.on_first(write)

    @property
    def _files(self) -> list[str]:
        return [CONFIG, WEIGHTS, METRICS, *self.other_files]

    def _header(self, fingerprint: str) -> formats.Header | None:
        config: dict[str, Any] = formats.read_json(self.path / CONFIG) if (self.path / CONFIG).exists() else {}
        return config["dmlp"] if config.get("dmlp", {}).get("training", {}).get("fingerprint") == fingerprint else None

    def _check_free(self, fingerprint: str) -> None:
        has_result, saved = (self.path / CONFIG).exists(), self.path / checkpoint.CHECKPOINT
        is_other = saved.exists() and not checkpoint.belongs_to(saved, fingerprint)
        if not self._header(fingerprint) and (has_result or is_other):
            raise DmlpError(
                f"{self.path} holds {'a result' if has_result else 'an unfinished run'} with other settings, labels "
                "or images. Choose another folder with --out, or pass --overwrite to replace it."
            )

    def _drop_checkpoint(self, fingerprint: str) -> None:
        saved = self.path / checkpoint.CHECKPOINT
        with suppress(DmlpError):  # a damaged one goes too
            if checkpoint.belongs_to(saved, fingerprint):
                return
        saved.unlink(missing_ok=True)
