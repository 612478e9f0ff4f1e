#!/usr/bin/env bash
# In a fresh clone and a new environment of $PYTHON: install the committed library from a wheel and
# from a git URL, run the docs' examples with each, and then run `make demo`.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

git clone --quiet "$checkout" clone
"${PYTHON:-python3}" -m venv clone/.venv
PATH="$scratch/clone/.venv/bin:$PATH"
python --version
pip wheel --quiet --no-deps ./clone
if python -m zipfile --list paretovae-*.whl | grep '\.pth'; then
    echo "The library's wheel must not contain the start-up hook." >&2
    exit 1
fi

for source in paretovae-*.whl "git+file://$checkout"; do
    pip install --quiet --no-compile -c clone/constraints.txt "$source"
    if pip list | grep -iE 'snakemake|jupyter|papermill'; then
        echo "The library must not require the workflow's packages." >&2
        exit 1
    fi
    python clone/tests/helpers/doc_examples.py
    pip uninstall --quiet --yes paretovae
done

make -C clone demo
if pip list | grep -iE '^(pot|scikit-image|pytest) '; then
    echo "make demo must not install the tests' packages." >&2
    exit 1
fi
