from dataclasses import replace

import pandas as pd
import pytest

import whalebench_nb as wb
from whalebench_nb.models import network as checkpoint

from support import ToneDetector, short_cnn, short_fcn

pytestmark = pytest.mark.filterwarnings("ignore:.*the same prediction")  # after so little training


def patient_cnn():
    """Halves its rate and keeps its best weights, which both depend on earlier epochs."""
    model = short_cnn()
    changes = {"epochs": 6, "halve_after": 1, "stop_after": 4, "learning_rate": 0.02}
    model.recipes = {"quick": replace(model.recipes["quick"], window_passes=None, **changes)}
    return model


@pytest.fixture
def epochs(monkeypatch):
    """The epochs that end. Training stops, as on Ctrl-C, after those that are in `stops`."""
    save, ended = checkpoint.save_checkpoint, type("Epochs", (list,), {"stops": ()})()

    def save_and_stop(training, path):
        save(training, path)
        ended.append(len(training.history))
        if ended[-1] in ended.stops:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "save_checkpoint", save_and_stop)
    return ended


@pytest.mark.parametrize(("make", "stop"), [(patient_cnn, 3), (lambda: short_fcn(3), 1)])
def test_a_fold_goes_on_from_its_last_epoch_to_the_same_end(data, tmp_path, epochs, make, stop):
    whole = wb.run_fold(data, "west", model=make())
    epochs.clear()
    epochs.stops = [stop]
    with pytest.raises(KeyboardInterrupt):
        wb.run_fold(data, "west", model=make(), out=tmp_path / "run")
    resumed = wb.run_fold(data, "west", model=make(), out=tmp_path / "run")
    assert epochs == whole.history["epoch"].tolist() and len(epochs) > stop
    pd.testing.assert_frame_equal(resumed.history, whole.history, check_exact=True)
    pd.testing.assert_frame_equal(resumed.scores, whole.scores, check_exact=True)
    assert not list(tmp_path.glob("run/**/.*"))


def test_train_resumes_only_its_own_sound_checkpoint(data, tmp_path, epochs):
    def train(**options):
        return wb.train(data, model=short_cnn(), out=tmp_path / "model", **options)

    def interrupted(**options):
        epochs.clear()
        with pytest.raises(KeyboardInterrupt):
            train(**options)
        return list(epochs)

    epochs.stops = [1]
    assert interrupted() == [1]
    [saved] = tmp_path.glob(".model.checkpoint-*")
    assert interrupted(seed=1) == [1]
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.warns(wb.InputWarning, match="is damaged"):
        assert interrupted() == [1]
    assert len(train().history) == 2 and epochs == [1, 2]
    assert not list(tmp_path.glob(".*"))


def test_a_network_within_a_users_model_is_never_resumed(data, tmp_path, epochs):
    trained = []

    class Twice(ToneDetector):
        def fit(self, recordings, **options):
            for _ in range(2):
                (network := short_cnn()).fit(recordings, **options)
                trained.extend(network.history["epoch"])
            super().fit(recordings, **options)

    wb.run_fold(data, "west", model=Twice, out=tmp_path / "run")
    assert trained == [1, 2, 1, 2] and not epochs
