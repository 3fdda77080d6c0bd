#!/usr/bin/env bash
# The CUDA tests and benchmarks, in under ten minutes. Needs dmlp's dependencies, pytest and pytest-xdist, but no network.
set -uo pipefail
cd "$(dirname "$0")/.."
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
python -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$site" . || exit
export PYTHONPATH=$site PYTHONUNBUFFERED=1
python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch sees no GPU.")' || exit

status=0
run() { python -m "$@" || status=1; }
run pytest -q --tb=short tests/test_cuda_*.py
run benchmarks.scale --device cuda --loaded --shapes 50000x384x10 50000x384x100 1000000x2048x14
run benchmarks.timings --only purify-votes purify-images purify-adapt train-default
run benchmarks.features_speed --device cuda --random-weights --count 16384 --photo-size 500 375
run benchmarks.train_speed --device cuda --count 10240
exit $status
