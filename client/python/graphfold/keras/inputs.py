"""The inputs of a Keras model: what it takes, and how a batch is made to fit that."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from graphfold.errors import ModelError


class Inputs:
    """
    Attributes:
        specs: A named tf.TensorSpec for each input, flat.
    """

    def __init__(self, model: Any, input_signature: Any):
        structure = _declared(model) if input_signature is None else input_signature
        # Keras takes a list of one input as that input.
        if isinstance(structure, list | tuple) and len(structure) == 1:
            (structure,) = structure
        flat = tf.nest.flatten(structure)
        if not all(isinstance(each, tf.TensorSpec) for each in flat):
            raise TypeError(
                f"input_signature must hold a tf.TensorSpec for each input: {structure}"
            )
        self._structure = structure
        names = [each.name or f"input_{index}" for index, each in enumerate(flat)]
        if isinstance(structure, Mapping) and len(structure) == len(flat):
            names = sorted(structure)
        self.specs = [
            tf.TensorSpec(each.shape, tf.float32 if each.dtype.is_floating else each.dtype, name)
            for each, name in zip(flat, names, strict=True)
        ]

    def nested(self, tensors: Any) -> Any:
        return tf.nest.pack_sequence_as(self._structure, list(tensors))

    def flat(self, batch: Any) -> list[Any]:
        """Takes what a functional model does: a dictionary by name, and any numeric type."""
        names = [spec.name for spec in self.specs]
        if isinstance(batch, Mapping) and all(name in batch for name in names):
            batch = [batch[name] for name in names]
        tensors = tf.nest.flatten(batch)
        if len(tensors) != len(names):
            raise ValueError(f"the model takes the inputs {names}, but got {len(tensors)}")
        return [_fitted(each, spec) for each, spec in zip(tensors, self.specs, strict=True)]


def _declared(model: Any) -> Any:
    if getattr(model, "inputs", None):
        # Only a functional model knows how its inputs are nested.
        symbolic = model.inputs if len(model.inputs) == 1 and hasattr(model, "pop") else model.input
        return tf.nest.map_structure(
            lambda each: tf.TensorSpec(each.shape, each.dtype, each.name.split(":")[0]), symbolic
        )
    if hasattr(model, "save_spec") and model.save_spec() is not None:
        return model.save_spec()[0][0]
    config = model.get_build_config() or {}
    shapes = config.get("input_shape") or next(iter(config.get("shapes_dict", {}).values()), None)
    if shapes is None:
        raise ModelError(
            f"the Keras model {model.name!r} does not know the shapes of its inputs. Call it on a "
            "batch first, or give input_signature=tf.TensorSpec((None, ...))"
        )
    return _specs_of(shapes)


def _specs_of(shapes: Any) -> Any:
    if isinstance(shapes, Mapping):
        return {key: _specs_of(each) for key, each in shapes.items()}
    if all(size is None or isinstance(size, int) for size in shapes):
        return tf.TensorSpec((None, *shapes[1:]))
    return [_specs_of(each) for each in shapes]


def _fitted(value: Any, spec: Any) -> Any:
    tensor = tf.cast(value, spec.dtype)
    if tensor.shape.rank is not None and spec.shape.rank is not None:
        if tensor.shape.rank + 1 == spec.shape.rank and spec.shape[-1] == 1:
            tensor = tensor[..., None]
        elif tensor.shape.rank == spec.shape.rank + 1 and tensor.shape[-1] == 1:
            tensor = tensor[..., 0]
    if not spec.shape.is_compatible_with(tensor.shape):
        raise ValueError(
            f"the input {spec.name!r} has the shape {tensor.shape}, but was quantized for "
            f"{spec.shape}. To let a size vary, give quantize an input_signature with None for it"
        )
    return tf.ensure_shape(tensor, spec.shape)
