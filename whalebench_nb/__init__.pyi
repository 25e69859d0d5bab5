from . import plots, published
from ._version import __version__
from .audio.reading import read_audio
from .audio.recording import Recording
from .benchmark.comparison import compare, mean_interval
from .benchmark.cross_validation import run_fold
from .benchmark.fold import Fold
from .benchmark.imbalance import imbalance_study, window_counts
from .benchmark.results import Run, load_run
from .benchmark.scoring import Detections
from .datasets.detections import read_annotations
from .datasets.download import library_sample
from .datasets.examples import example_calls
from .datasets.folders import Dataset
from .datasets.plan import open_data
from .errors import InputError, InputWarning
from .events.metrics import event_scores
from .images import cnn_images
from .labels import label_windows
from .metrics import choose_thresholds, fitness, window_scores
from .models.base import Model, Scores
from .models.cnn import CNN, training_windows
from .models.registry import load_model, make_model
from .monitoring.results import Scan, detect, load_scan
from .monitoring.review.sample import export_sample
from .monitoring.review.spans import export_spans
from .monitoring.reviewing import review
from .monitoring.train import train
from .simulation.writing import simulate

__all__ = [
    "CNN",
    "Dataset",
    "Detections",
    "Fold",
    "InputError",
    "InputWarning",
    "Model",
    "Recording",
    "Run",
    "Scan",
    "Scores",
    "__version__",
    "choose_thresholds",
    "cnn_images",
    "compare",
    "detect",
    "event_scores",
    "example_calls",
    "export_sample",
    "export_spans",
    "fitness",
    "imbalance_study",
    "label_windows",
    "library_sample",
    "load_model",
    "load_run",
    "load_scan",
    "make_model",
    "mean_interval",
    "open_data",
    "plots",
    "published",
    "read_annotations",
    "read_audio",
    "review",
    "run_fold",
    "simulate",
    "train",
    "training_windows",
    "window_counts",
    "window_scores",
]
