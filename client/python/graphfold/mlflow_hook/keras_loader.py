"""Gives an optimized model the `predict` of the Keras model that it came from.

MLflow's loader for a tf.Module takes one array of the exact type. That for Keras also takes
dictionaries, lists and data frames, and casts them. This file is copied into the optimized model,
so it must not import graphfold.
"""

import os
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

SAVED_MODEL_FOLDER = "tf2model"
# As in Keras, so that a large input needs no more memory than it did.
_BATCH_SIZE = 32


class _Predictor:
    def __init__(self, module: Any) -> None:
        self._module = module
        # MLflow's own export passes `training` and `mask` as well.
        (self._inputs, *_), _ = module.__call__.concrete_functions[0].structured_input_signature

    def get_raw_model(self) -> Any:
        return self._module

    def predict(self, data: Any, params: Any = None) -> Any:
        if isinstance(data, pd.DataFrame):
            return pd.DataFrame(self.predict(data.values), index=data.index)
        specs = tf.nest.flatten(self._inputs)
        if isinstance(data, dict) and len(specs) > 1:
            data = [data[spec.name] for spec in specs]
        arrays = tf.nest.flatten(data)
        if len(arrays) != len(specs):
            raise ValueError(f"the model takes {len(specs)} arrays, not {len(arrays)}")
        tensors = [_fitted(array, spec) for array, spec in zip(arrays, specs, strict=True)]
        if len({len(tensor) for tensor in tensors}) > 1:
            raise ValueError("the inputs differ in their number of rows")
        results = []
        for start in range(0, max(len(tensors[0]), 1), _BATCH_SIZE):
            batch = [tensor[start : start + _BATCH_SIZE] for tensor in tensors]
            results.append(self._module(tf.nest.pack_sequence_as(self._inputs, batch)))
        return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *results)


def _fitted(array: Any, spec: Any) -> Any:
    """Keras casts an input, and adds or drops a last axis of size one."""
    tensor = tf.cast(tf.convert_to_tensor(array), spec.dtype)
    if tensor.shape.rank == spec.shape.rank - 1 and spec.shape[-1] == 1:
        return tensor[..., None]
    if tensor.shape.rank == spec.shape.rank + 1 and tensor.shape[-1] == 1:
        return tensor[..., 0]
    return tensor


def _load_pyfunc(path: str) -> _Predictor:
    """What mlflow.pyfunc.load_model calls."""
    return _Predictor(tf.saved_model.load(os.path.join(path, SAVED_MODEL_FOLDER)))
