"""dmlp's Python API. Names are imported on first use, so that `dmlp --help` does not wait for torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dmlp_cli.errors import DmlpError as DmlpError
from dmlp_cli.progress import Reporter as Reporter
from dmlp_cli.settings import Optimisation as Optimisation
from dmlp_cli.settings import PaperSettings as PaperSettings
from dmlp_cli.settings import TableOptions as TableOptions

if TYPE_CHECKING:
    from dmlp_cli.networks.models import load_model as load_model
    from dmlp_cli.pipeline.evaluate_labels import evaluate_labels as evaluate_labels
    from dmlp_cli.pipeline.evaluate_model import evaluate_model as evaluate_model
    from dmlp_cli.pipeline.export import export as export
    from dmlp_cli.pipeline.features import features as features
    from dmlp_cli.pipeline.predict import predict as predict
    from dmlp_cli.pipeline.pretrain import pretrain as pretrain
    from dmlp_cli.pipeline.purify import purify as purify
    from dmlp_cli.pipeline.purify import purify_arrays as purify_arrays
    from dmlp_cli.pipeline.review_labels import review_labels as review_labels
    from dmlp_cli.pipeline.select import select as select
    from dmlp_cli.pipeline.train import train as train

_COMMANDS = (
    "evaluate_labels",
    "evaluate_model",
    "export",
    "features",
    "select",
    "predict",
    "pretrain",
    "purify",
    "review_labels",
    "train",
)
_MODULE_OF = {"load_model": "networks.models", "purify_arrays": "pipeline.purify"} | {
    name: f"pipeline.{name}" for name in _COMMANDS
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"dmlp_cli.{_MODULE_OF[name]}"), name)
