"""Matches a user's samples to a model's inputs, and cuts them into batches."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# The key of an array that came without the name of its input.
UNNAMED = ""
# As in Keras, so that many samples need little memory.
_BATCH_SIZE = 32


def check_has_samples(values: Mapping[str, Any]) -> None:
    """Two models agree on nothing at all, and that must not count as a pass."""
    if values and all(np.shape(value)[:1] == (0,) for value in values.values()):
        raise ValueError("there are no samples to verify with")


def as_arrays(samples: Any) -> dict[str, Any]:
    if samples is None:
        return {}
    named = samples if isinstance(samples, Mapping) else {UNNAMED: samples}
    arrays = {name: np.asarray(value) for name, value in named.items()}
    check_has_samples(arrays)
    return arrays


def named_for(samples: Mapping[str, Any], shapes: Mapping[str, Any]) -> dict[str, Any]:
    """`samples` for inputs of these TensorShapes. An unnamed array needs a sole input that fits."""
    if UNNAMED not in samples:
        return dict(samples)
    array = samples[UNNAMED]
    fitting = [
        key
        for key, shape in shapes.items()
        if shape.rank is None
        or (shape.rank == array.ndim and shape[1:].is_compatible_with(array.shape[1:]))
    ]
    return {fitting[0]: array} if len(fitting) == len(shapes) == 1 else {}


def in_batches(samples: Mapping[str, Any], shapes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Scalars go into every batch. Arrays of unequal length are no samples, and stay whole."""
    lengths = {len(array) for array in samples.values() if array.ndim}
    if len(lengths) != 1:
        return [dict(samples)]
    (count,) = lengths
    fixed = [shapes[key][0] for key in samples if key in shapes and shapes[key].rank]
    size = next(filter(None, fixed), _BATCH_SIZE)
    starts: Sequence[int] = range(0, count, size)
    if any(fixed):
        # A model with a fixed batch takes no short one, so the last overlaps the one before it.
        starts = [max(min(start, count - size), 0) for start in starts]
    return [
        {key: each[start : start + size] if each.ndim else each for key, each in samples.items()}
        for start in starts
    ]


def joined(batches: Sequence[Any]) -> Any:
    """The values of one output for all batches, which need not have a batch axis."""
    if len(batches) == 1:
        return batches[0]
    arrays = [np.atleast_1d(each) for each in batches]
    if len({array.shape[1:] for array in arrays}) > 1:
        arrays = [array.ravel() for array in arrays]
    return np.concatenate(arrays)
