"""A container's limits on memory, cores and shared memory."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from dmlp_cli import limits
from dmlp_cli.data.images import loading
from dmlp_cli.data.images.sources import Folder
from dmlp_cli.specs import Preprocessing
from tests.helpers import make_images

CONTAINERS = {
    "nested v2": (
        "0::/pod/job",
        {
            "pod/job/memory.max": "max",
            "pod/job/cpu.max": "max 100000",
            "pod/memory.max": "9000",
            "pod/memory.current": "5000",
            "pod/memory.stat": "anon 2000\nactive_file 1000\ninactive_file 2000\n",
            "pod/cpu.max": "250000 100000",
        },
    ),
    "v1, whose own group is mounted as the root": (
        "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n1:name=systemd:/docker/1f",
        {
            "memory/memory.limit_in_bytes": "8000",
            "memory/memory.usage_in_bytes": "1500",
            "memory/memory.stat": "total_inactive_file 500\n",
            "cpu/cpu.cfs_quota_us": "300000\n",
            "cpu/cpu.cfs_period_us": "100000\n",
            "cpu/docker/cpu.cfs_quota_us": "-1\n",
            "cpu/docker/cpu.cfs_period_us": "100000\n",
        },
    ),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_cgroup_limits(name, monkeypatch):
    membership, files = CONTAINERS[name]
    for path, text in (files | {"membership": membership}).items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    monkeypatch.setattr(limits, "MEMBERSHIP", Path("membership"))
    monkeypatch.setattr(limits, "CGROUPS", Path())
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    assert (limits.free_host_memory(), limits.cores()) == (7000, 3)


def test_workers_decode_without_shared_memory(tmp_path, monkeypatch):
    case, decode = make_images(tmp_path, rows=6), loading.decode_batch
    expected = decode(Folder(case.source), case.ids, Preprocessing(8)).pixels
    monkeypatch.setattr(shutil, "disk_usage", lambda path, full=shutil.disk_usage("."): full._replace(free=0))
    monkeypatch.setattr(loading, "cores", lambda: 2)
    monkeypatch.setattr(loading, "decode_batch", lambda *inputs: decode(*inputs)._replace(problems={0: os.getpid()}))
    batches = list(
        loading.decode_batches(Folder(case.source), [case.ids[:3], case.ids[3:]], Preprocessing(8), torch.device("cpu"))
    )
    assert torch.equal(torch.cat([batch.pixels for batch in batches]), expected)
    assert len({os.getpid(), *(batch.problems[0] for batch in batches)}) == 3
    assert not any(batch.pixels.is_shared() for batch in batches)
