"""The fold notebook: where it is, its parameters, and its execution by papermill."""

import ast
import json
import logging
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from .._utils.files import atomic
from ..errors import InputError, require_choice
from .fold import NOTEBOOK

TEMPLATE = Path(__file__).with_name(NOTEBOOK)
_LONGEST_SOCKET_FOLDER = 90  # characters


def read_parameters() -> None:
    """Check the parameters that papermill has given a notebook, and read those that came as text.

    Call it in any cell after the one that is tagged `parameters`. A name that is not in that cell
    stops the notebook, where papermill would run on with the default. A parameter whose default is
    a dictionary or a list also takes one as text, as in `-p settings '{"epochs": 3}'`, and takes
    `None` for an empty one.
    """
    from IPython import get_ipython

    namespace = get_ipython().user_ns
    for before, cell in pairwise(namespace["In"]):
        if cell.startswith("# Parameters\n"):  # papermill's cell, which follows the defaults
            defaults = _assignments(before)
            for name in _assignments(cell):
                require_choice("parameter", name, defaults)
                namespace[name] = _read_value(name, namespace[name], defaults[name])


def _assignments(cell: str) -> dict[str, ast.expr]:
    statements = [node for node in ast.parse(cell).body if isinstance(node, ast.Assign)]
    return {ast.unparse(node.targets[0]): node.value for node in statements}


def _read_value(name: str, value: Any, default: ast.expr) -> Any:
    kind = {ast.Dict: dict, ast.List: list, ast.Tuple: list}.get(type(default))
    if kind is None:
        return value
    if isinstance(value, str):
        for parse in (ast.literal_eval, json.loads):
            with suppress(ValueError, SyntaxError, TypeError):
                value = parse(value)
                break
    if value is None or str(value).lower() == "none":
        return kind()
    if kind is list and isinstance(value, str) and not value.startswith(("[", "{")):
        return [part.strip() for part in value.split(",")]
    if kind is list and isinstance(value, list | tuple | int | float):
        return list(value) if isinstance(value, list | tuple) else [value]
    if kind is dict and isinstance(value, dict):
        return value
    example = '{"name": 1, "other": "text"}' if kind is dict else '["a", "b"]'
    raise InputError(f"The parameter {name} must have the form '{example}', got {value!r}.")


@contextmanager
def own_kernel() -> Iterator[Any]:
    """Yield the manager of a kernel of this Python, whichever is installed as python3."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from jupyter_core.utils import run_sync

    with tempfile.TemporaryDirectory() as sockets:
        manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        # Local sockets, unlike ports, are closed to a shared machine's other users and jobs.
        if os.name == "posix" and len(sockets) < _LONGEST_SOCKET_FOLDER:
            manager.transport, manager.ip = "ipc", f"{sockets}/k"
        try:
            yield manager
        finally:
            if manager.has_kernel:
                run_sync(manager.shutdown_kernel)()


def execute(
    notebook: Path, target: Path, parameters: Mapping[str, Any], kernel: Any = None
) -> None:
    """Run `notebook` into `target`. If a cell fails, it is kept beside as `*.failed.ipynb`."""
    import papermill

    logging.getLogger("papermill").setLevel(logging.ERROR)
    failed = target.with_suffix(".failed.ipynb")
    with atomic(target) as temporary, nullcontext(kernel) if kernel else own_kernel() as manager:
        try:  # papermill takes braces in a path for fields to fill, unless they are doubled
            papermill.execute_notebook(
                *(re.sub("([{}])", r"\1\1", str(path)) for path in (notebook, temporary)),
                dict(parameters),
                kernel_name="python3",
                km=manager,
                progress_bar=False,
                request_save_on_cell_execute=False,
            )
        except (papermill.PapermillExecutionError, RuntimeError) as error:  # or the kernel died
            if temporary.exists():
                temporary.replace(failed)
            cause = getattr(error, "evalue", error)
            raise InputError(f"{failed}: the notebook stopped: {cause}") from None
    failed.unlink(missing_ok=True)
