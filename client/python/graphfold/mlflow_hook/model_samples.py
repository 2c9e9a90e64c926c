"""The inputs on which the hook calibrates a model and checks its result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.models import Model

from graphfold.errors import ModelError
from graphfold.mlflow_hook.registry import DATA_TAG, INPUT_EXAMPLE
from graphfold.verification import read_arrays

# Enough to tell noise from a fault, and few enough for one call of `predict`.
_CHECKED_SAMPLES = 8


def calibration_data(choice: str, model: Model, folder: Path) -> Any:
    """What `data=` gets for a job's `samples`."""
    if choice != INPUT_EXAMPLE:
        return choice or None
    example = model.load_input_example(str(folder))
    if not isinstance(example, np.ndarray | dict):
        raise ModelError(
            f"the tag {DATA_TAG} asks for the input example, but no arrays were logged"
        )
    return example


def first_samples(data: Any, like: Any) -> Any:
    """A few of the samples in a file, in the structure and the types of the input `like`.

    A quantized model holds its noise only on inputs like those that set its ranges.
    """
    if not isinstance(data, str):
        return like
    arrays = read_arrays(data)

    def cut(array: Any, example: Any) -> Any:
        return (array[:_CHECKED_SAMPLES] if array.ndim else array).astype(np.asarray(example).dtype)

    if isinstance(like, np.ndarray) and len(arrays) == 1:
        return cut(*arrays.values(), like)
    if isinstance(like, Mapping) and like.keys() == arrays.keys():
        return {name: cut(arrays[name], example) for name, example in like.items()}
    return like
