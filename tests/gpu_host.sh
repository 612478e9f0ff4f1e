#!/usr/bin/env bash
# GPU hosts lag behind the pins. On Python 3.12 and torch 2.11 or earlier, compile the source and run
# the GPU check uninstalled, on the CPU. It requires micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PYTHONPYCACHEPREFIX=$scratch/bytecode

micromamba create --yes --prefix "$scratch/env" --override-channels --channel conda-forge \
    python=3.12 'pytorch[version="<=2.11",build=cpu_mkl*]' numpy scipy safetensors > /dev/null
"$scratch/env/bin/python" -m compileall -q src
"$scratch/env/bin/python" benchmarks/check_gpu.py --device cpu --steps 1
