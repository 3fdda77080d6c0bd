"""purify --adapt: cross-fitting, resuming, and the tuned networks as one more scorer."""

import json
from pathlib import Path

import numpy
import pytest
import torch
from torch.nn.functional import one_hot

import dmlp_cli as api
from dmlp_cli.cleaning import adapted
from dmlp_cli.cleaning.fitting import Method
from dmlp_cli.cleaning.request import Request
from dmlp_cli.cleaning.workspace import Workspace
from dmlp_cli.training import adaptation
from tests import training
from tests.helpers import dmlp, read_rows, write_table
from tests.training import space as space


def adapt(space, **settings):
    return api.purify(space.features("vit"), val=space.case.clean, adapt=True, device="cpu", **settings)


def test_no_network_scores_a_row_that_it_learned_from(space, monkeypatch):
    learned, scored, scores, fit = [], [], adaptation._Tuner.scores, adaptation.fit
    monkeypatch.setattr(
        adaptation, "fit", lambda method, driver, *rest: learned.append(driver.rows) or fit(method, driver, *rest)
    )
    monkeypatch.setattr(
        adaptation._Tuner, "scores", lambda own, out, *rest: scored.append(out) or scores(own, out, *rest)
    )
    assert adapt(space).summary["adapted"]["weight"] >= 0
    assert (torch.stack(scored).sum(0) == 1).all()
    assert all(len(rows) and not left_out[rows].any() for rows, left_out in zip(learned, scored, strict=True))


def test_a_run_resumes_and_a_finished_one_is_used_again(space):
    class Stopping(training.Messages):
        def note(self, message):
            if "network 3" in message:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        adapt(space, reporter=Stopping())
    adapt(space, reporter=(resumed := training.Messages()))
    assert "network 2" not in resumed.text and "network 3" in resumed.text
    adapt(space, out="unbroken")
    assert Path("unbroken/labels.csv").read_bytes() == Path("purified/labels.csv").read_bytes()
    assert not Path("purified", adaptation.UNFINISHED).exists()
    adapt(space, reporter=(again := training.Messages()))
    assert "used again" in again.text and "Tuning" not in again.text


@pytest.fixture
def blurred():
    """Features that part three classes poorly, and the true classes."""
    generator = torch.Generator().manual_seed(0)
    truth = torch.randint(3, (600,), generator=generator)
    given = torch.where(
        torch.rand(600, generator=generator) < 0.4, torch.randint(3, (600,), generator=generator), truth
    )
    features = torch.randn(600, 40, generator=generator) + 1.7 * one_hot(truth, 40)
    numpy.save("features.npy", features.numpy())
    write_table(Path("given.csv"), [(row, int(label)) for row, label in enumerate(given)], ("id", "label"))
    write_table(Path("clean.csv"), [(row, int(truth[row])) for row in range(150)], ("id", "label"))
    return truth


def solved(logits, val=(Path("clean.csv"),)):
    request, reporter = Request(Path("features.npy"), Path("given.csv"), list(val)), api.Reporter()
    workspace = Workspace.open(Path("purified"), request, False, reporter)
    Path("purified").mkdir(exist_ok=True)
    adapted.save(Path("purified"), workspace.job(Method(), reporter), 0, logits)
    return [workspace.solve(Method(adapt=is_on), reporter) for is_on in (True, False)]


def test_better_scores_are_used_and_the_classifier_still_reads_the_features(blurred):
    tuned, frozen = solved(5 * one_hot(blurred) + torch.randn(600, 3, generator=torch.Generator().manual_seed(1)))
    right = [(each.fit.decisions.label == blurred).float().mean() for each in (tuned, frozen)]
    assert tuned.purified.summary["adapted"]["weight"] > 0.3 and right[0] > max(0.97, right[1] + 0.05)
    assert abs(tuned.fit.assessment.after.value - right[0]) < 0.03
    assert tuned.fit.posterior.weight.shape == (3, 40)


@pytest.mark.parametrize("val", [(Path("clean.csv"),), ()])
def test_useless_scores_cost_next_to_nothing(blurred, val):
    tuned, frozen = solved(torch.randn(600, 3, generator=torch.Generator().manual_seed(1)), val=val)
    right = [(each.fit.decisions.label == blurred).float().mean() for each in (tuned, frozen)]
    assert right[0] > right[1] - 0.02


def test_embeddings_from_elsewhere_are_refused_and_never_advised_to_adapt(blurred, monkeypatch):
    words = ("purify", "--features", "features.npy", "--labels", "given.csv")
    dmlp(*words, "--adapt").refused("--adapt", "images")
    monkeypatch.setattr("dmlp_cli.cleaning.summary.WORTH_ADAPTING", 0)
    dmlp(*words).ok()
    summary = json.loads(Path("purified/summary.json").read_text())
    assert not summary["suggests_adapting"]
    assert len(read_rows("purified/labels.csv")) == 600
