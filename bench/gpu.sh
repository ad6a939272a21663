#!/bin/sh
# Checks and times the GPU backend on real hardware, with the binaries in bin/. See docs/benchmarks.md, or --help.
set -eu
PYTHONPATH=$(cd "$(dirname "$0")/.." && pwd)${PYTHONPATH:+:$PYTHONPATH} exec "${PYTHON:-python3}" -m bench.gpu "$@"
