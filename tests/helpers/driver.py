"""A mock of NVIDIA's `nvidia-smi`, which lists GPUs that do not exist."""

import os

SCRIPT = """#!/bin/sh
case "$1" in
    --query-gpu=uuid) printf '{uuids}' ;;
    --query-gpu=uuid,driver_version,compute_cap) printf '{rows}' ;;
    --query-gpu=uuid,memory.total,compute_mode) printf '{memory_rows}' ;;
    *) exit 2 ;;
esac
"""
CUDA_12_COMMAND = (
    "-m pip install torch==2.14.1+cu126 --index-url https://download.pytorch.org/whl/cu126"
)


def install_mock_driver(directory, driver="550.54.15", capabilities=("8.0",), memories=()):
    """Return a PATH on which the mock comes first. The default is an A100 on a CUDA 12 driver."""
    gpus = {f"GPU-mock{index}": capability for index, capability in enumerate(capabilities)}
    uuids = "".join(f"{uuid}\\n" for uuid in gpus)
    rows = "".join(f"{uuid}, {driver}, {capability}\\n" for uuid, capability in gpus.items())
    memory_rows = "".join(f"GPU-mock{index}, {row}\\n" for index, row in enumerate(memories))
    program = directory / "nvidia-smi"
    program.write_text(SCRIPT.format(uuids=uuids, rows=rows, memory_rows=memory_rows))
    program.chmod(0o755)
    return f"{directory}{os.pathsep}{os.environ['PATH']}"
