"""The model interface, and the networks behind it. Keras is loaded only when one is used."""

from .interface import Model, Scores
from .registry import load_model, make_model

__all__ = ["Model", "Scores", "load_model", "make_model"]
