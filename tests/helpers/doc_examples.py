"""Run the Python and `paretovae` examples of the docs, on small files, in a scratch directory.

It imports only the library's own dependencies, so it runs where nothing else is installed.
"""

import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from examples import ROOT, generate_claims
from PIL import Image

PAGES = ("README.md", "docs/estimator.md", "docs/files.md", "docs/denoise.md", "docs/library.md")


def run_examples(directory):
    """Return the names of the files that the examples wrote."""
    generate_claims(300).to_csv(directory / "claims.csv", index=False)
    (directory / "noisy_photos").mkdir()
    Image.effect_noise((40, 30), 200).save(directory / "noisy_photos/a.png")
    given = {path.name for path in directory.iterdir()}

    text = "".join((ROOT / page).read_text("utf-8") for page in PAGES)
    program = "".join(re.findall(r"```python\n(.*?)```", text, re.S))
    subprocess.run([sys.executable, "-c", program], cwd=directory, check=True)
    for line in dict.fromkeys(re.findall(r"^paretovae (.*)", text, re.M)):
        command = [Path(sys.executable).with_name("paretovae"), *shlex.split(line, comments=True)]
        subprocess.run(command, cwd=directory, check=True)
    return {path.name for path in directory.iterdir()} - given


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        written = run_examples(Path(scratch))
    expected = {"claims.model", "synthetic.csv", "reconstructed.csv", "scores.csv", "clean_photos"}
    if not expected <= written:
        sys.exit(f"The examples did not write {expected - written}")
