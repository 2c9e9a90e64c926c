"""The inputs on which the hook calibrates a model and checks its result."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from mlflow.models import Model

from graphfold.errors import ModelError
from graphfold.mlflow_hook.registry import DATA_TAG, INPUT_EXAMPLE
from graphfold.sample_files import read_samples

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


def first_samples(data: Any, like: Any, inputs: Any) -> Any:
    """A few of the samples in a file, in the structure and the types of the input `like`.

    A quantized model holds its noise only on inputs like those that set its ranges. `inputs` are
    the model's TensorSpecs, which may fix the size of a batch.
    """
    if not isinstance(data, str):
        return like
    arrays = read_samples(data)
    batches = [spec.shape[0] for spec in tf.nest.flatten(inputs) if spec.shape.rank]
    count = next(filter(None, batches), _CHECKED_SAMPLES)

    def cut(array: Any, example: Any) -> Any:
        return (array[:count] if array.ndim else array).astype(np.asarray(example).dtype)

    if isinstance(like, dict) and isinstance(arrays, dict) and like.keys() == arrays.keys():
        return {name: cut(arrays[name], example) for name, example in like.items()}
    given, wanted = tf.nest.flatten(arrays), tf.nest.flatten(like)
    if len(given) == len(wanted) == 1 and isinstance(wanted[0], np.ndarray):
        return tf.nest.pack_sequence_as(like, [cut(given[0], wanted[0])])
    return like
