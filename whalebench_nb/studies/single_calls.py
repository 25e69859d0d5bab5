"""Leave-one-block-out for single calls: how well they are found, counted and timed."""

import pandas as pd

from ..benchmark.plan import Data, make_plan
from ..detection import detect
from ..labels import ALL_MERGES
from ..metrics import event_scores
from ..models import make_model


def single_call_study(data: Data, *, model: str = "fcn", seed: int = 0) -> pd.DataFrame:
    """Return a row for each held-out block and class, scored by BioDCASE's rule.

    The thresholds are the model's own, and so come from the training blocks alone.
    """
    plan, tables = make_plan(data, profile="quick", seed=seed, merge=ALL_MERGES), []
    for block in plan.test_blocks(None):
        training, held_out = plan.split(block)
        fitted = make_model(model)
        fitted.fit(training, classes=plan.classes_of(training), profile=plan.profile, seed=seed)
        found = pd.concat(detect(one.path, model=fitted).assign(file=one.file) for one in held_out)
        scores = event_scores(pd.concat(one.calls.assign(file=one.file) for one in held_out), found)
        tables.append(scores.by_class.reset_index().assign(block=block, seed=seed, f1=scores.f1))
    return pd.concat(tables, ignore_index=True)
