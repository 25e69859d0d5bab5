"""The folds of a run through papermill: a process and an executed notebook for each."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from ..models import make_model
from ..progress import progress
from .detections import Detections
from .fold import NOTEBOOK, fold_folder, is_finished
from .notebook import TEMPLATE, execute
from .plan import Plan
from .run_folder import Run, load_run, write_results
from .running import check_folds


def run_batch(
    plan: Plan,
    models: Sequence[str | Detections],
    blocks: Sequence[str] | None,
    run: Path,
    *,
    jobs: int = 1,
) -> Run:
    """Execute the fold notebook for each fold that lacks one, `jobs` at a time.

    A finished fold is not trained again.
    """

    def run_notebook(fold: tuple[str | Detections, str]) -> None:
        model, block = fold
        folder = fold_folder(run, make_model(model).name, block)
        if not (is_finished(folder) and (folder / NOTEBOOK).exists()):
            parameters = {
                "data": str(plan.dataset.path),
                "test_block": block,
                "model": model if isinstance(model, str) else model.name,
                "profile": plan.profile,
                "seed": plan.seed,
                "merge": plan.merge,
                "out": str(run),
                "reading": plan.dataset.reading.choices(),
                "detections": None if isinstance(model, str) else str(model.path),
            }
            execute(TEMPLATE, folder / NOTEBOOK, parameters)

    folds = list(product(models, check_folds(plan, models, blocks, run)))
    with ThreadPoolExecutor(jobs) as pool:
        # In the main thread, papermill can shut its kernel down on Ctrl-C.
        finished = (pool.map if jobs > 1 else map)(run_notebook, folds)
        for _ in progress(finished, "Folds", unit="fold", total=len(folds)):
            pass
    write_results(run)
    return load_run(run)
