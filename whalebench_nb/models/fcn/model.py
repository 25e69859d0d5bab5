"""The fcn: a fully convolutional network that scores every tenth of a second."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage, special

from ..._utils.files import validated
from ..._utils.parallel import thread_map
from ...audio.recording import Recording
from ...audio.timescale import to_true
from ...errors import InputError, option, require_choice
from ...events.calls import DEFAULT_GAP_S, Boxes, CallRule
from ...events.matching import IOU, greedy_matching, overlapping
from ...images import check_samples
from ...labels import label_windows
from ...metrics import DEFAULT_THRESHOLD, choose_thresholds
from ...training import Training, reset_keras
from ...windows import HOP_S, WHOLE_BAND, WINDOW_S, Array
from ..base import Scores, common_rate, describe_fit
from ..folder import CARD, read_network_card
from ..network import Checkpoints, Network, train
from .examples import ConcatenatedFeatures, Crops, concatenate_features, flank_s, split_segments
from .front_end import FRAME_S, Floats, count_frames
from .inference import Frames, Weights, at_every_frame
from .recipe import RECIPES, Design, FrameRecipe

_FINE_TUNING = {"learning_rate": 0.25, "epochs": 0.5}  # factors on the recipe
_CHUNK = 36_000  # frames that pass through the network at once
_VALIDATION_CROPS = 20
_CANDIDATES = special.expit(np.arange(-5, 5.01, 0.25)).round(4)
_SMOOTHING = 3  # candidates. A few hours of validation give a noisy curve of F1.
# The longest gap within a call, and the shortest call, as shares of a class's median core.
_GAP, _SHORTEST = 0.05, 0.35


class FCN(Network):
    """Dilated convolutions along a spectrogram, with a score and a band for each class.

    If `start` is a fitted fcn, `fit` fine-tunes a copy of its weights.
    """

    name = "fcn"
    recipes: Mapping[str, FrameRecipe] = RECIPES
    _network: Any

    def __init__(
        self,
        design: Design | None = None,
        recipes: Mapping[str, FrameRecipe] = RECIPES,
        *,
        start: "FCN | None" = None,
    ) -> None:
        super().__init__()
        self.design: Design = start.design if start else design or Design()
        self.recipes = dict(recipes)
        self._stored_thresholds: dict[str, float] = {}
        self._start = start
        self._loaded: Weights | None = None

    @property
    def network(self) -> Any:
        """The Keras network. A loaded model scores without it, and builds it when it is used."""
        if self._network is None and self._loaded:
            self._network = self.build(len(self.classes))
            self._loaded.assign_to(self._network)
        return self._network

    @network.setter
    def network(self, network: Any) -> None:
        self._network, self._loaded = network, None

    @property
    def context_s(self) -> float:
        """How much audio on either side of a frame can change its score."""
        slowed_s = np.ceil(self.design.receptive_radius * FRAME_S + self.design.front_end.context_s)
        return float(to_true(self.analysis_rate).seconds(slowed_s))

    @property
    def settings(self) -> dict[str, Any]:
        """The recipes and the design."""
        return super().settings | {"design": asdict(self.design)}

    @property
    def call_rules(self) -> Mapping[str, CallRule]:
        """How each class's frames become single calls.

        Training chooses one threshold for windows and another for calls. A threshold that you
        change in `thresholds` applies to both.
        """
        rules = {name: CallRule(**rule) for name, rule in self.training["call_rules"].items()}
        for name, threshold in (self.thresholds or {}).items():
            require_choice("class", name, rules)
            if threshold != self._stored_thresholds.get(name, threshold):
                rules[name] = replace(rules[name], threshold=threshold)
        return MappingProxyType(rules)

    def save(self, folder: Path) -> None:
        """Write the weights and `model.json`, with any threshold that was changed."""
        self._require_fit()
        self.training["call_rules"] = {name: asdict(rule) for name, rule in self.call_rules.items()}
        self._stored_thresholds = dict(self.thresholds or {})
        super().save(folder)

    def build(self, n_outputs: int) -> Any:
        """Return the untrained Keras network for `n_outputs` classes, with time as its first axis.

        Its outputs are the logit of each class, then the log of each class's low frequency, and
        then the log of each class's high frequency.
        """
        from .layers import build_network

        return build_network(self.design, n_outputs)

    def fit(
        self,
        recordings: Sequence[Recording],
        *,
        classes: Sequence[str],
        profile: str,
        seed: int,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        """Train on most of `recordings`, and choose the thresholds on the others."""
        from .layers import frame_loss

        require_choice("profile", profile, self.recipes)
        recipe, rng = self._recipe(profile, len(classes)), np.random.default_rng(seed)
        self.analysis_rate = rate = common_rate(recordings)
        if self._start and (start_rate := self._start.analysis_rate) != rate:
            raise InputError(
                f"The model to fine-tune works at {start_rate} Hz, and the data is read at {rate} "
                f"Hz. Give {option('rate', start_rate)}, or train a new model."
            )
        known_bands = self._start.trained_on.get("bands", {}) if self._start else {}
        if known_bands:
            recordings = [_with_bands(recording, known_bands) for recording in recordings]
        slowed = [recording.slowed() for recording in recordings]
        parts = split_segments(slowed, classes, recipe, rng)
        train_set, validation_set = concatenate_features(
            slowed, parts, classes, self.design.front_end, recipe.flank_share
        )
        if train_set.calls.empty:
            raise InputError(
                "fcn needs calls to learn from, but the training recordings have none."
            )

        reset_keras(seed)
        self.network, self.classes = self.build(len(classes)), list(classes)
        self._initialise_weights(train_set, recipe)
        train_crops = Crops(train_set, self.design, recipe, recipe.crops_an_epoch)
        validation_crops = Crops(validation_set, self.design, recipe, _VALIDATION_CROPS)
        grid = {"hop": round(HOP_S / FRAME_S / self.design.stride), "hops": round(WINDOW_S / HOP_S)}
        loss = frame_loss(window_weight=recipe.window_weight, **grid)
        training = Training(self.network, loss, train_crops, validation_crops, recipe, rng)
        self.history = train(training, checkpoints).rename(columns={"window_passes": "crops"})

        self._choose_thresholds(train_set, validation_set, recipe)
        self.trained_on = describe_fit(recordings, profile, seed)
        if self._start:
            kept = {name: band for name, band in known_bands.items() if name in classes}
            self.trained_on["bands"] = kept | self.trained_on["bands"]
            self.trained_on["fine_tuned_from"] = self._start.trained_on

    def scores(self, samples: NDArray[np.float32]) -> Scores:
        """Return each class's probability and band in each frame, which is 0.1 s at 250 Hz."""
        self._require_fit()
        audio = check_samples(samples).astype(np.float32, copy=False)
        frames = partial(self.design.front_end.frames, audio)
        values, bands = self._predict_frames(count_frames(len(audio)), frames)
        scores = Scores(start_s=0.0, hop_s=FRAME_S, span_s=FRAME_S, values=values, bands=bands)
        return to_true(self.analysis_rate).convert(scores)

    def load(self, folder: Path) -> Self:
        """Restore a saved network, and return it."""
        card = read_network_card(Path(folder), self.name)
        self.design = validated(Design, card["settings"].get("design"), path := Path(folder, CARD))
        rules = validated(dict[str, CallRule], card["training"].get("call_rules"), path)
        if set(rules) != set(card["classes"]):
            raise InputError(f"{path}: damaged, as its rules are not those of its classes.")
        self._restore(Path(folder), card)
        self._stored_thresholds = dict(self.thresholds or {})
        return self

    def _load_weights(self, path: Path, classes: Sequence[str]) -> None:
        weights = Weights.from_file(path, self.design, len(classes))
        self._network, self._loaded, self.classes = None, weights, list(classes)

    def _recipe(self, profile: str, n_classes: int) -> FrameRecipe:
        recipe = self.recipes[profile]
        if self._start is None:
            n_crops = recipe.crops_an_epoch * min(n_classes + 1, 4) // 2
            return replace(recipe, crops_an_epoch=n_crops)
        rate = recipe.learning_rate * _FINE_TUNING["learning_rate"]
        epochs = max(1, round(recipe.epochs * _FINE_TUNING["epochs"]))
        return replace(recipe, learning_rate=rate, epochs=epochs)

    def _initialise_weights(self, features: ConcatenatedFeatures, recipe: FrameRecipe) -> None:
        """Set the first weights. Fine-tuning takes those of `start`, except for a new class."""
        from .layers import first_weights

        front_end = self.design.front_end
        *trunk, kernel, bias = first_weights(self.network, front_end, features, recipe.off_band)
        if self._start:
            *trunk, old_kernel, old_bias = self._start.network.get_weights()
            for number, name in enumerate(known := self._start.classes):
                if name in self.classes:
                    old = slice(number, None, len(known))
                    new = slice(self.classes.index(name), None, len(self.classes))
                    kernel[:, new], bias[new] = old_kernel[:, old], old_bias[old]
        self.network.set_weights([*trunk, kernel, bias])

    def _choose_thresholds(
        self, train_set: ConcatenatedFeatures, validation: ConcatenatedFeatures, recipe: FrameRecipe
    ) -> None:
        """Set the thresholds and the call rules, and record what they were chosen on."""
        values, _ = self._predict_frames(len(validation), lambda *at: validation.frames[slice(*at)])
        classes, scale = self.classes, to_true(self.analysis_rate)
        self.thresholds = window_thresholds(values, validation, classes, recipe.least_recall)
        self._stored_thresholds = dict(self.thresholds)
        rules, f1 = call_rules(values, validation, classes, train_set.calls, recipe.flank_share)
        self.training = {
            "hours": scale.seconds(train_set.hours),
            "validation_hours": scale.seconds(validation.hours),
            "calls": train_set.count_calls(classes),
            "validation_calls": validation.count_calls(classes),
            "validation_f1": f1,
            "call_rules": {name: asdict(scale.convert(rule)) for name, rule in rules.items()},
        }

    def _predict_frames(self, n_frames: int, frames: Frames) -> tuple[Floats, Floats]:
        """Run the network over all frames, in chunks."""
        outputs = np.empty((n_frames, 3, len(self.classes)), np.float32)
        weights = self._weights()

        def fill(first: int) -> None:
            rows = range(first, min(first + _CHUNK, n_frames))
            chunk = at_every_frame(frames, rows, weights, self.design)
            outputs[first : rows.stop] = chunk.reshape(len(rows), 3, -1)

        list(thread_map(fill, range(0, n_frames, _CHUNK)))
        bottom, top = np.log(WHOLE_BAND)
        low = outputs[:, 1].clip(bottom, top - 0.02)
        bands = np.stack([low, outputs[:, 2].clip(low + 0.02, top)], axis=-1)
        return special.expit(outputs[:, 0]), np.exp(bands, dtype=np.float32)

    def _weights(self) -> Weights:
        """Return the weights to score with. Once there is a Keras network, a user may change it."""
        if self._network is None and self._loaded:
            return self._loaded
        return Weights.from_network(self._network)


def _with_bands(recording: Recording, bands: Mapping[str, Sequence[float]]) -> Recording:
    """Give each call that was annotated without a band that of its class.

    Fine-tuning would otherwise let the predicted bands drift, and calls are measured in those.
    """
    usual = pd.DataFrame(bands, ["low_hz", "high_hz"]).T.reindex(recording.calls["label"])
    return replace(recording, calls=recording.calls.fillna(usual.set_axis(recording.calls.index)))


def window_thresholds(
    values: Array, features: ConcatenatedFeatures, classes: Sequence[str], least_recall: float
) -> dict[str, float]:
    """Return each class's threshold for the benchmark's windows, by the rule of all models."""
    truth = label_windows(features.calls, len(features) * FRAME_S, classes=classes)
    size, hop = round(WINDOW_S / FRAME_S), round(HOP_S / FRAME_S)
    maxima = ndimage.maximum_filter1d(np.hstack([values, features.known == 0]), size, axis=0)
    maxima = maxima[size // 2 :: hop][: len(truth)]
    is_known = maxima[:, -1] == 0
    scores = pd.DataFrame(maxima[is_known, :-1], columns=list(classes))
    return choose_thresholds(truth[is_known], scores, least_recall=least_recall)


def call_rules(
    values: Array,
    features: ConcatenatedFeatures,
    classes: Sequence[str],
    training_calls: pd.DataFrame,
    flank_share: float,
) -> tuple[dict[str, CallRule], dict[str, float]]:
    """Return each class's rule for single calls, with the threshold of the best F1, and that F1.

    The rest of a rule follows from the durations of the `training_calls`.
    """
    lengths = training_calls["end_s"] - training_calls["start_s"]
    start_s, rules, f1_of = FRAME_S * np.arange(len(values)), {}, {}
    for name, scores in zip(classes, values.T, strict=True):
        rule = _rule_for(lengths[training_calls["label"] == name].to_numpy(float), flank_share)
        truth = features.calls[features.calls["label"] == name].assign(run=0)
        frames = Boxes.of_frames(start_s, start_s + FRAME_S, scores * (features.known[:, 0] > 0))
        f1 = []
        for threshold in _CANDIDATES:
            frames = frames.reaching(threshold)
            calls = frames.calls(rule).table()
            pairs = overlapping(truth, calls, ["run"])
            matched = greedy_matching(pairs.where(pairs.iou > IOU), np.arange(len(calls)))
            f1.append(2 * len(matched.iou) / max(1, len(truth) + len(calls)))
        rules[name] = replace(rule, threshold=_best_threshold(np.array(f1))) if any(f1) else rule
        f1_of[name] = round(float(np.interp(rules[name].threshold or 0, _CANDIDATES, f1)), 3)
    return rules, f1_of


def _rule_for(lengths_s: Array, flank_share: float) -> CallRule:
    """Derive a rule from the durations of a class's calls, so that its short calls are kept."""
    short_and_usual = np.quantile(lengths_s if len(lengths_s) else [0], [0.1, 0.5])
    flanks_s = flank_s(short_and_usual, flank_share)
    short_s, usual_s = (short_and_usual - 2 * flanks_s).tolist()
    gap_s, shortest_s = max(DEFAULT_GAP_S, _GAP * usual_s), min(_SHORTEST * usual_s, 0.6 * short_s)
    return CallRule(
        DEFAULT_THRESHOLD, *(round(float(value), 1) for value in (gap_s, shortest_s, flanks_s[1]))
    )


def _best_threshold(f1: Array) -> float:
    """Return the threshold nearest to 0.5 among those at the peak of the smoothed F1."""
    smooth = ndimage.gaussian_filter1d(f1, _SMOOTHING, mode="nearest")
    return float(min(_CANDIDATES[smooth >= smooth.max() - 1e-3], key=lambda t: abs(t - 0.5)))
