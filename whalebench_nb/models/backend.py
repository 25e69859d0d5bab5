"""Loads TensorFlow and Keras on first use, quietly."""

import os
import platform
import tempfile
from functools import cache
from typing import Any

from ..streams import STDERR, redirected


@cache
def tensorflow() -> Any:
    """Import TensorFlow, holding back the start-up notices that its C++ part prints."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    if platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow leaves oneDNN off on some processors on which it trains a third faster.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    with tempfile.TemporaryFile() as notices, redirected(STDERR, to=notices.fileno()):
        import tensorflow as tf

        tf.config.list_physical_devices()
    tf.get_logger().setLevel("ERROR")
    return tf


def keras() -> Any:
    """Import Keras."""
    tensorflow()
    import keras

    return keras


def start_afresh(seed: int) -> None:
    """Free earlier networks, and make what follows depend on `seed` alone."""
    keras().backend.clear_session()
    keras().utils.set_random_seed(seed)
    tensorflow().config.experimental.enable_op_determinism()
