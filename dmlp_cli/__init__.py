"""dmlp's Python API. Names are imported on first use, so that `dmlp --help` does not wait for torch."""

from dmlp_cli.errors import DmlpError as DmlpError
from dmlp_cli.progress import Reporter as Reporter
from dmlp_cli.settings import Optimisation as Optimisation
from dmlp_cli.settings import PaperSettings as PaperSettings
from dmlp_cli.settings import TableOptions as TableOptions
lazy from dmlp_cli.networks.models import load_model as load_model
lazy from dmlp_cli.pipeline.evaluate_labels import evaluate_labels as evaluate_labels
lazy from dmlp_cli.pipeline.evaluate_model import evaluate_model as evaluate_model
lazy from dmlp_cli.pipeline.export import export as export
lazy from dmlp_cli.pipeline.features import features as features
lazy from dmlp_cli.pipeline.predict import predict as predict
lazy from dmlp_cli.pipeline.pretrain import pretrain as pretrain
lazy from dmlp_cli.pipeline.purify import purify as purify
lazy from dmlp_cli.pipeline.purify import purify_arrays as purify_arrays
lazy from dmlp_cli.pipeline.review_labels import review_labels as review_labels
lazy from dmlp_cli.pipeline.select import select as select
lazy from dmlp_cli.pipeline.train import train as train
