"""The benchmarks' baselines must really learn, or beating them would show nothing."""

import pytest

from benchmarks.baselines.curves import BASELINES
from benchmarks.baselines.linear import Classifier, Schedule
from benchmarks.common import CPU
from tests.synthetic import clusters, share


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_improves_noisy_labels(name):
    data = clusters(noise=0.5)
    problem = data.problem()
    truth = data.truth[problem.untrusted]

    *_, last = BASELINES[name](Classifier(problem, Schedule(batch=200), CPU, seed=0))

    assert share(last.labels == truth) > share(data.given[problem.untrusted] == truth) + 0.3
    assert share(last.predictions == truth) > 0.9
