"""The forward pass of the fcn in numpy, so that scoring audio does not load TensorFlow.

Keras trains the network. A test holds its outputs and these together.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import ndimage

from ..._utils.parallel import thread_map
from ...windows import Array
from .front_end import Floats
from .recipe import Design

Shapes = dict[str, list[list[tuple[int, ...]]]]
Frames = Callable[[int, int, int], Array]  # from a first frame up to a last, with a step


@dataclass(frozen=True, eq=False)
class Weights:
    """The arrays of each layer of an fcn, by the kind of layer and in the order of the network."""

    layers: dict[str, list[list[Floats]]]

    @classmethod
    def from_network(cls, network: Any) -> Self:
        """Copy the weights of a Keras network."""
        layers: dict[str, list[list[Floats]]] = {}
        for kind, layer in _layers_with_weights(network):
            layers.setdefault(kind, []).append(layer.get_weights())
        return cls(layers)

    @classmethod
    def from_file(cls, path: Path, design: Design, n_classes: int) -> Self:
        """Read a Keras weights file. Raise a `ValueError` if it is of another network."""
        import h5py

        layers: dict[str, list[list[Floats]]] = {}
        with h5py.File(path, "r", locking=False) as file:
            for kind, shapes_by_layer in _shapes(design, n_classes).items():
                for number, shapes in enumerate(shapes_by_layer):
                    group = file[f"layers/{kind}{f'_{number}' if number else ''}/vars"]
                    arrays = [np.asarray(group[name], np.float32) for name in sorted(group)]
                    if [array.shape for array in arrays] != shapes:
                        raise ValueError(f"{group.name} has another shape.")
                    layers.setdefault(kind, []).append(arrays)
        return cls(layers)

    def assign_to(self, network: Any) -> None:
        """Set the weights of a Keras network of the same design."""
        remaining = {kind: iter(arrays) for kind, arrays in self.layers.items()}
        for kind, layer in _layers_with_weights(network):
            layer.set_weights(next(remaining[kind]))


def _layers_with_weights(network: Any) -> Iterator[tuple[str, Any]]:
    return ((type(layer).__name__.lower(), layer) for layer in network.layers if layer.weights)


def _shapes(design: Design, n_classes: int) -> Shapes:
    bins, width, narrow = design.front_end.width, design.channels, design.channels // 4
    pooling = [(width, narrow), (narrow * len(design.loudest), width)] if design.loudest else []
    kernels = [(bins, width), *pooling, (width, 3 * n_classes)]
    return {
        "emphasis": [[(bins,)]],
        "dense": [[kernel, kernel[1:]] for kernel in kernels],
        "dilated": [[(3, width, width), (width,)] for _ in design.dilations],
    }


def at_every_frame(frames: Frames, rows: range, weights: Weights, design: Design) -> Floats:
    """Return the outputs of the network at the frames `rows`, although it skips frames."""
    stride = design.stride
    begin = max(0, rows.start - design.receptive_radius) // stride * stride
    end = rows.stop + design.receptive_radius

    def run(inputs: Array) -> Floats:
        return forward(np.ascontiguousarray(inputs, np.float32), weights, design)

    if design.every_start:
        inputs = frames(begin, end, 1)
        starts = [inputs[start::stride] for start in range(min(stride, len(inputs)))]
        parts = list(thread_map(run, starts))
        outputs = np.empty((len(inputs), parts[0].shape[-1]), np.float32)
        for start, part in enumerate(parts):
            outputs[start::stride] = part
        outputs = ndimage.uniform_filter1d(outputs, stride, axis=0)
    else:
        steps = run(frames(begin, end, stride))
        rises = np.diff(steps, axis=0, append=steps[-1:]) / stride
        outputs = np.hstack([steps + offset * rises for offset in range(stride)])
        outputs = outputs.reshape(-1, steps.shape[-1])
    return outputs[rows.start - begin : rows.stop - begin]


def forward(frames: Floats, weights: Weights, design: Design) -> Floats:
    """Compute the outputs of the network, (steps, 3 × classes), for frames (steps, bins)."""
    [[emphasis]] = weights.layers["emphasis"]
    (kernel, bias), *pooling, last = weights.layers["dense"]
    x = _dense(frames, [emphasis[:, None] * kernel, bias])
    active, product = np.empty_like(x), np.empty_like(x)  # which every layer uses again
    zeros = np.zeros_like(x)  # `maximum` takes three times as long with a scalar
    for number, dilation in enumerate(design.dilations):
        if pooling and number == len(design.dilations) // 2:
            narrow = _dense(np.maximum(x, zeros, out=active), pooling[0])
            x += _dense(np.hstack(list(_running_maxima(narrow, design.loudest))), pooling[1])
        (before, now, after), bias = weights.layers["dilated"][number]
        np.maximum(x, zeros, out=active)
        x += np.add(np.matmul(active, now, out=product), bias, out=product)
        x[dilation:] += np.matmul(active, before, out=product)[:-dilation]
        x[:-dilation] += np.matmul(active, after, out=product)[dilation:]
    return _dense(np.maximum(x, zeros, out=x), last)


def _running_maxima(x: Floats, radii: Sequence[int]) -> Iterator[Floats]:
    """Yield the maxima within each radius. This is five times as fast as `maximum_filter1d`."""
    covered = 0
    for radius in radii:
        while covered < radius:  # each round triples the span
            by = min(2 * covered + 1, radius - covered)
            padded = np.concatenate([x[:1].repeat(by, axis=0), x, x[-1:].repeat(by, axis=0)])
            x = np.maximum(np.maximum(padded[: -2 * by], padded[2 * by :]), x)
            covered += by
        yield x


def _dense(x: Floats, arrays: list[Floats]) -> Floats:
    kernel, bias = arrays
    product = x @ kernel
    return np.asarray(np.add(product, bias, out=product))
