#!/usr/bin/env bash
# Resolve the pins from wheels, without installing them, for each supported platform.
set -euo pipefail
cd "$(dirname "$0")/.."
export MACOSX_DEPLOYMENT_TARGET=14.0

# Arguments: the Python version, the extra, and the constraints file.
check_pins() {
    for platform in x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin; do
        echo "[$2] on Python $1, $platform"
        # Two small dependencies of Snakemake have no wheel.
        resolved=$(.venv/bin/uv pip compile pyproject.toml --extra "$2" -c "$3" \
            --python-version "$1" --python-platform $platform --quiet --no-header --no-annotate \
            --only-binary :all: --no-binary connection-pool --no-binary immutables)
        if grep -vxFf <(cut -d ' ' -f 1 "$3") <<< "$resolved"; then
            echo "$3 does not pin the packages above." >&2
            exit 1
        fi
    done
}

check_pins 3.14.2 test constraints.txt
check_pins 3.15 workflow constraints.txt
