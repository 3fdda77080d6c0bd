"""dmlp's Python API. Names are imported on first use, so that `dmlp --help` does not wait for torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dmlp_cli.errors import DmlpError as DmlpError
from dmlp_cli.progress import Reporter as Reporter
from dmlp_cli.settings import PaperSettings as PaperSettings
from dmlp_cli.settings import TableOptions as TableOptions

if TYPE_CHECKING:
    from dmlp_cli.pipeline.evaluate_labels import evaluate_labels as evaluate_labels
    from dmlp_cli.pipeline.features import features as features
    from dmlp_cli.pipeline.purify import purify as purify
    from dmlp_cli.pipeline.purify import purify_arrays as purify_arrays

_MODULE_OF = {"purify_arrays": "purify"} | {name: name for name in ("evaluate_labels", "features", "purify")}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"dmlp_cli.pipeline.{_MODULE_OF[name]}"), name)
