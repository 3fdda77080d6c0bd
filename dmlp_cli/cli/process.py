"""Settings for the whole process. The command line owns its process, and the Python API changes none of them."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from dmlp_cli import limits

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # Importing torch and reading tables make millions of lasting objects, which collections only rescan.
    gc.set_threshold(1_000_000)
    # OpenMP threads spin for milliseconds as they wait, which slows a job tenfold or more on a shared machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    if limits.cpu_quota():  # torch would start a thread for each of the host's cores
        os.environ.setdefault("OMP_NUM_THREADS", str(limits.cores()))
    # dmlp reports each image or table that it cannot read, so the libraries' remarks on the others are noise.
    warnings.filterwarnings("ignore", module=r"(PIL|openpyxl)\.")
    logging.getLogger("tifffile").disabled = True
    # Have glibc reuse large blocks. Otherwise every step's tensors are paged in afresh, at a tenth of its time.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)


@contextmanager
def leaving_quickly() -> Iterator[None]:
    """After a success, skip the fifth of a second that unloading torch takes. Threads and exit handlers still end."""
    succeeded = False

    @atexit.register  # the first to be registered is the last to run
    def leave() -> None:
        if succeeded:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(0)

    try:
        yield
    except SystemExit as end:
        succeeded = not end.code
        raise
