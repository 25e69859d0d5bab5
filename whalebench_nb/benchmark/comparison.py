"""Compares models over held-out blocks and seeds, by their paired differences."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from ..errors import InputError, warn
from ..metrics import ALWAYS_NOISE_F, tcr_at_nmr, window_scores
from ..published import DATA
from .fold import COMPARED, SCORES, Fold, columns_of, name_overrides, settings_in_use
from .results import Run, finished_folds, load_run

ALWAYS_NOISE = "always Noise"
STORED_RESULTS = DATA / "results"
_LONGEST_DIFFERENCE = 40  # characters in a model's name, beyond which a hash stands for them
Folds = Fold | Run | str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Models side by side. Every interval is a 95% interval over the held-out blocks.

    Attributes
    ----------
    results : DataFrame
        A row for each `model`, `block` and `seed`, with `tcr`, `nmr`, `cmr`, `f` and
        `tcr_at_1pct_nmr`.
    summary : DataFrame
        A row for each `model` and `metric`: the `mean`, the interval from `low` to `high`, the
        numbers of `blocks` and `seeds`, and `seed_std`, the standard deviation between seeds
        within a block, pooled over the blocks.
    differences : DataFrame
        A row for each `model`, `other` and `metric`: the `mean` of the model's value minus the
        other's, its interval from `low` to `high`, the number of `blocks`, and on how many of them
        the model's value is `higher`. A detector that always answers Noise is one of the others.
    simulated : bool
        Whether the data is simulated.
    """

    results: pd.DataFrame
    summary: pd.DataFrame
    differences: pd.DataFrame
    simulated: bool


def compare(runs: Folds | Iterable[Folds], *, baselines: bool = False) -> Comparison:
    """Compare the models of one or more runs on the same data, over blocks and seeds.

    Every number is computed anew from the window scores of the folds.

    The seeds of a model are averaged within each block first. They repeat one test, so they make
    each block's value more exact, but they do not add blocks. Only the blocks that every model
    has are used. The intervals are Student's, and are not adjusted for the number of pairs.

    Parameters
    ----------
    runs : Run, Fold, path, or several of them
        Run folders, for example one for each seed or setting. A model that was trained with
        different profiles, settings or code counts as several models.
    baselines : bool
        Add the book's stored folds that were made from the same data, with the same classes and
        at the same rate. They have names such as `stored-cnn (standard)`.

    Returns
    -------
    Comparison
        With the tables `results`, `summary` and `differences`.
    """
    folds: list[Fold] = []
    for run in [runs] if isinstance(runs, Fold | str | os.PathLike) else runs:
        folds += [run] if isinstance(run, Fold) else run if isinstance(run, Run) else load_run(run)
    if not folds:
        raise InputError("There is no fold to compare. Give at least one run.")
    for fold in folds:
        if difference := _other_test(fold, folds[0]):
            raise InputError(
                f"{fold.folder or fold}: was tested on {difference} than "
                f"{folds[0].folder or folds[0]}, so their scores cannot be compared."
            )
    results = _on_shared_blocks(_results(folds))
    given = set(results["model"])
    if baselines:
        results = pd.concat([results, *_baselines(folds, set(results["block"]))], ignore_index=True)
    metrics, models = list(COMPARED), list(results["model"].unique())
    grouped = results.groupby(["model", "block"])[metrics]
    by_block, variances = grouped.mean(), grouped.var()

    summary = {
        model: mean_interval(by_block.loc[model]).assign(
            seeds=results.loc[results["model"] == model, "seed"].nunique(),
            seed_std=variances.loc[model].mean() ** 0.5,
        )
        for model in models
    }
    paired = {
        (model, other): by_block.loc[model] - by_block.loc[other]
        for model, other in combinations(models, 2)
        if model in given
    }
    paired |= {(name, ALWAYS_NOISE): by_block.loc[name, ["f"]] - ALWAYS_NOISE_F for name in models}
    differences = {
        pair: mean_interval(table).assign(higher=(table > 0).sum())
        for pair, table in paired.items()
    }
    return Comparison(
        results,
        pd.concat(summary, names=["model", "metric"]).reset_index(),
        pd.concat(differences, names=["model", "other", "metric"]).reset_index(),
        folds[0].simulated,
    )


def mean_interval(by_block: pd.DataFrame) -> pd.DataFrame:
    """Compute the mean of each column over blocks, with its 95% confidence interval.

    The interval is Student's, which treats the blocks as independent. Folds share most of their
    training data, so it is somewhat too narrow. With very few blocks it can reach outside 0 to 1.
    The value of each block then says more.

    Parameters
    ----------
    by_block : DataFrame
        A row for each block, and a column for each metric. For a paired comparison of two models,
        pass the differences.

    Returns
    -------
    DataFrame
        A row for each metric, with its `mean`, `low`, `high` and the number of `blocks`.

    Examples
    --------
    >>> mean_interval(pd.DataFrame({"f": [0.8, 0.85, 0.9]})).round(2)
       mean   low  high  blocks
    f  0.85  0.73  0.97       3
    """
    mean, blocks = by_block.mean(), by_block.count()
    margin = by_block.sem() * stats.t.ppf(0.975, blocks - 1)
    return pd.DataFrame(
        {"mean": mean, "low": mean - margin, "high": mean + margin, "blocks": blocks}
    )


def _other_test(fold: Fold, other: Fold) -> str | None:
    """Say what sets the test of one fold apart from that of the other, if anything does."""
    if fold.rate != other.rate:
        return "windows of another sampling rate"
    if fold.fingerprint != other.fingerprint:
        return "other data"
    if fold.record["classes"] != other.record["classes"]:
        return "other classes"
    return None


def _baselines(folds: list[Fold], blocks: set[str]) -> list[pd.DataFrame]:
    """Return the results of each stored model that has the test of `folds` on all of `blocks`."""
    given = {fold.folder.resolve() for fold in folds if fold.folder}
    stored = [
        fold
        for folder in sorted(STORED_RESULTS.resolve().iterdir())
        for fold in finished_folds(folder)
        if fold.block in blocks and fold.folder not in given and not _other_test(fold, folds[0])
    ]
    by_model = _results(stored, stored=True).groupby("model", sort=False)
    found = [rows for _, rows in by_model if set(rows["block"]) == blocks]
    if not found:
        warn("No stored result was made from this data with these classes, so none is added.")
    return found


def _results(folds: list[Fold], *, stored: bool = False) -> pd.DataFrame:
    """Return a row for each fold, under a name that tells each model's variants apart."""
    seen: dict[tuple[str, str, int], Fold] = {}
    for name, fold in zip(_names(folds, stored=stored), folds, strict=True):
        if (key := (name, fold.block, fold.seed)) in seen:
            raise InputError(
                f"{fold.folder or fold}: has the model, the settings and the seed of "
                f"{seen[key].folder or seen[key]}, and would be counted twice. Leave one run out, "
                "or give each model its own name."
            )
        seen[key] = fold
    rows = [(*key, *_recompute(fold)) for key, fold in seen.items()]
    return pd.DataFrame(rows, columns=["model", "block", "seed", *COMPARED])


def _recompute(fold: Fold) -> list[float]:
    """Compute the compared metrics from a fold's windows."""
    y_true, y_score, y_pred = (
        columns_of(fold.scores, kind) for kind in ("truth", "score", "predicted")
    )
    # A class that was not trained is stored with the score 0, but ranks below any other score.
    untrained = [name for name in y_score if not (y_score[name].any() or y_pred[name].any())]
    try:
        scores = window_scores(y_true, y_pred)
    except InputError as error:
        raise InputError(f"{fold.folder}: its {SCORES} is damaged. {error}") from None
    at_1pct = tcr_at_nmr(y_true, y_score.assign(**dict.fromkeys(untrained, -np.inf)), nmr=0.01)
    return [*scores.as_dict().values(), at_1pct]


def _names(folds: list[Fold], *, stored: bool) -> list[str]:
    """Name each fold's model, with whatever sets it apart from the others of its name."""
    with_profile = stored or len({fold.profile for fold in folds}) > 1
    labels = [
        (fold.model_name, fold.profile * with_profile, name_overrides(fold)) for fold in folds
    ]
    # A run that was finished after an upgrade still holds one model, so its releases are joined.
    places = [fold.folder.parent if fold.folder else fold for fold in folds]
    codes = defaultdict(set)
    for place, fold in zip(places, folds, strict=True):
        release = fold.record["versions"]["whalebench"]
        codes[place].add(fold.record.get("code", {}).get("sha256", release)[:8])
    traits = [
        settings_in_use(fold.record["settings"]) | {"code": "+".join(sorted(codes[place]))}
        for place, fold in zip(places, folds, strict=True)
    ]
    names = []
    for label, trait in zip(labels, traits, strict=True):
        namesakes = [each for other, each in zip(labels, traits, strict=True) if other == label]
        difference = ", ".join(
            f"{key}={value}"
            for key, value in sorted(trait.items())
            if any(each.get(key, ...) != value for each in namesakes)
        )
        if len(difference) > _LONGEST_DIFFERENCE:
            difference = f"variant {hashlib.sha256(difference.encode()).hexdigest()[:8]}"
        variant = ", ".join(filter(None, [*label[1:], difference]))
        names.append(f"{'stored-' * stored}{label[0]} ({variant})".removesuffix(" ()"))
    return names


def _on_shared_blocks(results: pd.DataFrame) -> pd.DataFrame:
    shared = results.groupby("block")["model"].transform("nunique") == results["model"].nunique()
    if not shared.any():
        raise InputError("The models have no held-out block in common. Finish their runs first.")
    if left_out := sorted(set(results.loc[~shared, "block"])):
        warn(f"Not every model has these blocks, so they are left out: {', '.join(left_out)}.")
    return results[shared].reset_index(drop=True)
