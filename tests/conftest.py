import os
from contextlib import nullcontext

import pytest
from hypothesis import settings

os.environ["HF_HUB_OFFLINE"] = "1"
# On tiny tensors, threads only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["COLUMNS"] = "160"
for name in ("FORCE_COLOR", "GITHUB_ACTIONS", "PY_COLORS"):
    os.environ.pop(name, None)
pytest.register_assert_rewrite("tests.helpers")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Commands write their default outputs into the current folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def gpu():
    """The real one, or else a pretend one that checks where tensors are."""
    import torch

    from tests.pretend_gpu import pretend_gpu

    with nullcontext() if torch.cuda.is_available() else pretend_gpu():
        yield
