"""From a deployment's recordings to calls and presence. The model runs only once."""

from .running import detect
from .scan import Scan, load_scan
from .training import train

__all__ = ["Scan", "detect", "load_scan", "train"]
