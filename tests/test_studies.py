import numpy as np
import pytest

import whalebench_nb as wb
from whalebench_nb.chapters import studies
from whalebench_nb.chapters.runs import stored_run
from whalebench_nb.chapters.studies import recall_by_snr, single_call_study

from support import ToneDetector, table_of


def test_each_variant_differs_from_the_others():
    settings = {name: str(model.settings) for name, model in studies.variants().items()}
    assert len(set(settings.values())) == len(settings)


def test_a_model_of_one_pitch_loses_its_calls_at_another(data, monkeypatch):
    monkeypatch.setattr(studies, "variants", lambda: {"tones": ToneDetector()})
    monkeypatch.setattr(studies, "SPEED_FACTORS", {"same": 1.001, "higher": 1.04})
    table = studies.ablation_study(data)
    assert table[["tcr", "same", "higher"]].mean().tolist() == [1, 1, 0]


def test_single_calls_are_scored_on_each_held_out_block(data):
    table = single_call_study(data, model="support:ToneDetector")
    assert table["block"].unique().tolist() == ["east", "north", "west"]
    assert table[["f1", "count_error"]].mean().tolist() == [1, 0]


def test_the_snr_of_a_box_is_its_power_over_its_bands(data):
    for table in map(table_of, data.glob("*/*.wav")):
        table.write_text(table.read_text().replace("20\t30\tD", "55\t65\tD"))
    fold = wb.run_fold(data, "east", model=ToneDetector())
    table = recall_by_snr([fold], data)
    noise = 0.02**2 * 11 / 125
    assert table["snr_db"].tolist() == pytest.approx([10 * np.log10(1 + 0.005 / noise)] * 2, abs=1)
    assert table[["calls", "found"]].to_numpy().tolist() == [[2, 2], [2, 2]]
    table_of(next(data.glob("west/*.wav"))).write_text(
        table_of(next(data.glob("east/*.wav"))).read_text()
    )
    with pytest.raises(wb.InputError, match="not the data of these folds"):
        recall_by_snr([fold], data)


def test_a_curve_passes_through_the_folds_own_point():
    fold = stored_run().fold("fcn", "sim-casey2014")
    curve, dot, _ = wb.plots.tradeoff([fold]).axes[0].lines
    at_one_percent = np.interp(0.01, *curve.get_data())
    assert at_one_percent == pytest.approx(fold.metrics["tcr_at_1pct_nmr"], abs=0.05)
    assert np.ravel(dot.get_data()).tolist() == [fold.metrics["nmr"], fold.metrics["tcr"]]
