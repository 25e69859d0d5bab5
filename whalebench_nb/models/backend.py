"""Loads TensorFlow and Keras on first use, quietly."""

import os
import platform
import sys
import tempfile
from functools import cache
from typing import Any


@cache
def tensorflow() -> Any:
    """Import TensorFlow, holding back the start-up notices that its C++ part prints."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    if platform.machine().lower() in ("x86_64", "amd64"):
        # TensorFlow leaves oneDNN off on some processors on which it trains a third faster.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    sys.stderr.flush()
    standard_error = os.dup(2)
    with tempfile.TemporaryFile() as notices:
        os.dup2(notices.fileno(), 2)
        try:
            import tensorflow as tf

            tf.config.list_physical_devices()
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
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
