"""The folds of a run through papermill: a process and an executed notebook for each."""

from collections.abc import Sequence
from pathlib import Path

from ..models import make_model
from ..progress import progress
from .fold import NOTEBOOK, RECORD
from .notebook import TEMPLATE, execute
from .plan import Plan
from .run_folder import Run, load_run, write_results
from .running import list_folds


def run_batch(plan: Plan, models: Sequence[str], blocks: Sequence[str] | None, run: Path) -> Run:
    """Execute the fold notebook for each fold that lacks one. A finished fold is not retrained."""
    for model, block in progress(list_folds(plan, models, blocks, run), "Folds", unit="fold"):
        folder = run / make_model(model).name / block
        if not ((folder / RECORD).exists() and (folder / NOTEBOOK).exists()):
            parameters = {
                "data": str(plan.dataset.path),
                "test_block": block,
                "model": model,
                "profile": plan.profile,
                "seed": plan.seed,
                "merge": plan.merge,
                "out": str(run),
            }
            execute(TEMPLATE, folder / NOTEBOOK, parameters)
    write_results(run)
    return load_run(run)
