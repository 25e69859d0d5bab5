"""A scan's one current rule for making calls, and the changes that a user can ask for."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

from ..._utils.files import read_json, validated, write_json
from ...errors import InputError, require_choice
from ...events.calls import CallRule

FORMAT_VERSION = 1
CURRENT, SWEPT, EXPORTED = "rule.json", "thresholds.json", "export.json"
Threshold = float | Mapping[str, float] | str | os.PathLike[str] | None
Rules = Mapping[str, CallRule]


def choose_rules(
    folder: Path,
    model: Mapping[str, Any],
    threshold: Threshold,
    gap_s: float | None,
    shortest_s: float | None,
) -> dict[str, CallRule]:
    """Return each class's rule. Whatever is not given stays as it is in the current one."""
    of_model = {name: CallRule(**model["rules"][name]) for name in model["classes"]}
    if isinstance(threshold, str | os.PathLike):
        rules = of_model | ({} if threshold == "model" else _read(Path(threshold), model))
    else:
        rules = of_model | _current(folder, model)
        limits = threshold if isinstance(threshold, Mapping) else dict.fromkeys(of_model, threshold)
        for name, limit in limits.items():
            require_choice("class", name, of_model)
            if limit is not None:
                rules[name] = replace(rules[name], threshold=_threshold(limit, model))
    for name, rule in rules.items():
        if shortest_s is not None:
            rule = replace(rule, shortest_s=_number("shortest length in seconds", shortest_s))
        if gap_s is not None:
            rule = replace(rule, gap_s=_number("gap in seconds", gap_s), song_gap_s=0.0)
            # A longer gap must not gather blips, which were too short alone, into calls.
            if (
                gap_s > of_model[name].gap_s
                and shortest_s is None
                and (rule.shortest_s or rule.margin_s)
            ):
                rule = replace(rule, gap_s=of_model[name].gap_s, song_gap_s=rule.gap_s)
        rules[name] = rule
    return rules


def write_rules(path: Path, model: Mapping[str, Any], rules: Rules, **more: Any) -> None:
    """Write rules with the fingerprint of the model that they are for."""
    content = {"model": model["fingerprint"], **more, "rules": rules}
    write_json(path, content, version=FORMAT_VERSION)


def _current(folder: Path, model: Mapping[str, Any]) -> dict[str, CallRule]:
    """In a scan of an earlier release, the last sweep or export has set the current rule."""
    if (folder / CURRENT).exists():
        return _read(folder / CURRENT, model)
    stored = [folder / name for name in (SWEPT, EXPORTED) if (folder / name).exists()]
    return _read(max(stored, key=lambda path: path.stat().st_mtime), model) if stored else {}


def _read(path: Path, model: Mapping[str, Any]) -> dict[str, CallRule]:
    """Read stored rules. What they leave out stays as the model has it."""
    path = path / SWEPT if path.is_dir() else path
    advice = "`export --threshold model` goes back to the model's own."
    content = read_json(path, version=FORMAT_VERSION, advice=advice)
    if path.name != EXPORTED and content.get("model", "") != model["fingerprint"]:
        raise InputError(f"{path}: these thresholds are for another model.")
    stored, rules = validated(dict[str, dict[str, Any]], content.get("rules"), path, advice), {}
    for name, rule in stored.items():
        require_choice(f"class in {path}:", name, model["classes"])
        given = {key: value for key, value in rule.items() if value is not None}
        rules[name] = validated(CallRule, model["rules"][name] | given, path, advice)
    return rules


def _threshold(value: Any, model: Mapping[str, Any]) -> float:
    from ...models.registry import BUILT_IN

    bounds = (0, 1) if model["name"] in BUILT_IN else (-math.inf, math.inf)
    return _number("threshold", value, *bounds)


def _number(what: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    if not (isinstance(value, Real) and math.isfinite(value) and least <= float(value) <= most):
        bounds = f" of at least {least:g}" * math.isfinite(least)
        bounds += f" and at most {most:g}" * math.isfinite(most)
        raise InputError(f"The {what} must be a number{bounds}, got {value!r}.")
    return float(value)
