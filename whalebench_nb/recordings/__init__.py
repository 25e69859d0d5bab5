"""Audio, annotation tables, and folders of blocks."""

from .audio import read_audio
from .folders import read_dataset
from .raven import read_annotations
from .recording import Dataset, Problem, Recording

__all__ = ["Dataset", "Problem", "Recording", "read_annotations", "read_audio", "read_dataset"]
