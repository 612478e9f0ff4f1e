"""The step that draws a figure, by executing its notebook."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import jupytext
import papermill
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from paretovae.errors import ParetoVAEError

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
# Not TMPDIR, which can be longer than the 104 bytes of a socket's path.
SOCKET_DIRECTORY = "/tmp"


def execute_notebook(
    source: str,
    parameters: dict[str, Any],
    png: Path,
    pdf: Path,
    notebook: Path,
    **inputs: Path | list[Path],
) -> None:
    """Execute the jupytext `source` with `parameters`, and with each of `inputs` under its name.

    The executed `notebook` is kept, also when it fails. It runs in its own directory, as it does
    for a reader who opens it.
    """
    notebook = notebook.absolute()
    notebook.parent.mkdir(parents=True, exist_ok=True)

    def format_relative_path(path: Path) -> str:
        return os.path.relpath(path.resolve(), notebook.parent.resolve())

    # Through JSON, since papermill would pass a tuple as a string.
    parameters = {**parameters, **inputs, "outputs": [png, pdf]}
    parameters = json.loads(json.dumps(parameters, default=format_relative_path))
    with tempfile.TemporaryDirectory(dir=SOCKET_DIRECTORY) as temporary_directory:
        _isolate_kernel(Path(temporary_directory))
        template, document = (
            Path(temporary_directory) / "figure.ipynb",
            jupytext.reads(source, "py"),
        )
        document.metadata["kernelspec"] = KERNEL
        jupytext.write(document, template)
        # Papermill only warns about a parameter that the notebook lacks.
        if unknown := parameters.keys() - papermill.inspect_notebook(template).keys():
            raise ParetoVAEError(f"the notebook of {png.stem} has no parameter {min(unknown)}")
        # Unix sockets, since notebooks that start together race for TCP ports.
        kernel = AsyncKernelManager(
            kernel_name=KERNEL["name"], transport="ipc", ip=f"{temporary_directory}/kernel"
        )
        try:
            papermill.execute_notebook(
                template, notebook, parameters, progress_bar=False, cwd=notebook.parent, km=kernel
            )
        except papermill.PapermillExecutionError as error:
            raise ParetoVAEError(f"{error.ename}: {error.evalue}. See {notebook}") from error
        finally:
            if kernel.has_kernel:
                run_sync(kernel.shutdown_kernel)(now=True)


def _isolate_kernel(directory: Path) -> None:
    """Isolate the kernel from the user's kernel specs, start-up scripts and matplotlibrc."""
    (directory / "matplotlibrc").touch()
    for name in ("JUPYTER_PATH", "MPLBACKEND", "PYTHONSTARTUP"):
        os.environ.pop(name, None)
    os.environ.update(
        JUPYTER_PREFER_ENV_PATH="1",
        IPYTHONDIR=str(directory),
        MATPLOTLIBRC=str(directory / "matplotlibrc"),
    )
