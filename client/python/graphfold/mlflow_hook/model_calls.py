"""Saves a model so that MLflow can call it, and so that `verify` can compare that call."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from graphfold.errors import ModelError


def save_keras(model: Any, declared_inputs: Any, folder: Path) -> None:
    """Saves a Keras 3 model, or its loaded export, as a module with a `__call__`.

    `declared_inputs` are used for a subclassed model, which does not know its own.
    """
    if hasattr(model, "signatures"):
        module, signatures = model, model.signatures
    else:
        inputs = _inputs_of(model, declared_inputs)
        module = _exported(model, inputs, folder.with_name(f"{folder.name}_of_keras"))
        signatures = {"serving_default": _as_signature(module.serve, inputs)}
    module.__call__ = module.serve
    tf.saved_model.save(module, str(folder), signatures)


def save_with_calls_as_signatures(source: Path, folder: Path) -> None:
    """`verify` compares signatures, while MLflow calls the module itself."""
    module = tf.saved_model.load(str(source))
    calls = {
        f"graphfold_call_{i}": _as_signature(module.__call__, inputs)
        for i, inputs in enumerate(call_inputs(module))
    }
    tf.saved_model.save(module, str(folder), {**module.signatures, **calls})


def call_inputs(module: Any) -> list[Any]:
    """The kinds of input that a loaded module can be called with, each as named TensorSpecs."""
    function = vars(module).get("__call__")
    kinds = {}
    for trace in getattr(function, "concrete_functions", ()):
        first = next(iter(trace.structured_input_signature[0]), None)
        leaves = tf.nest.flatten(first)
        if all(isinstance(leaf, tf.TensorSpec) for leaf in leaves):
            kinds[str([(leaf.dtype, leaf.shape) for leaf in leaves])] = _named(first)
    if not kinds:
        raise ModelError("its SavedModel has no traced __call__ that takes tensors")
    return list(kinds.values())


def _inputs_of(model: Any, declared_inputs: Any) -> Any:
    import keras

    def spec_of(tensor: Any, name: str) -> Any:
        return tf.TensorSpec([None, *tensor.shape[1:]], tensor.dtype, name)

    if isinstance(model, keras.Function) and isinstance(model.input, dict):
        return {key: spec_of(tensor, key) for key, tensor in model.input.items()}
    if isinstance(model, keras.Function | keras.Sequential):
        tensors = model.input if isinstance(model, keras.Function) else model.inputs[0]
        return tf.nest.map_structure(lambda tensor: spec_of(tensor, tensor.name), tensors)
    if declared_inputs is None:
        raise ModelError("a subclassed Keras model needs a signature or an input example")
    return declared_inputs


def _exported(model: Any, inputs: Any, folder: Path) -> Any:
    """Only Keras's own archive finds all of a model's variables and tables."""
    import keras

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda data: model(data, training=False), [inputs])
    archive.write_out(str(folder), verbose=False)
    return tf.saved_model.load(str(folder))


def _as_signature(call: Callable[[Any], Any], inputs: Any) -> Any:
    """A signature takes and gives flat tensors, with plain names."""

    def flat_call(*tensors: Any) -> dict[str, Any]:
        result = call(tf.nest.pack_sequence_as(inputs, tensors))
        if isinstance(result, dict) and not any(map(tf.nest.is_nested, result.values())):
            return result
        return {f"output_{i}": value for i, value in enumerate(tf.nest.flatten(result))}

    specs = [
        tf.TensorSpec(spec.shape, spec.dtype, re.sub(r"\W|^(?=\d)", "_", spec.name))
        for spec in tf.nest.flatten(inputs)
    ]
    return tf.function(flat_call, input_signature=specs, autograph=False)


def _named(inputs: Any) -> Any:
    specs = tf.nest.flatten(inputs)
    names = list(sorted(inputs) if isinstance(inputs, dict) else [spec.name for spec in specs])
    if len(set(filter(None, names))) != len(specs):
        names = [f"input_{i}" for i in range(len(specs))]
    named = [tf.TensorSpec(s.shape, s.dtype, name) for s, name in zip(specs, names, strict=True)]
    return tf.nest.pack_sequence_as(inputs, named)
