"""Audio, annotation tables, and folders of blocks."""

from .annotations import read_annotations
from .audio import read_audio
from .folders import read_dataset
from .problems import Problem
from .reading import Reading
from .recording import Dataset, Recording

__all__ = [
    "Dataset",
    "Problem",
    "Reading",
    "Recording",
    "read_annotations",
    "read_audio",
    "read_dataset",
]
