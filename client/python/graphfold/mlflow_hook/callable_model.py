"""Takes a callable model to a SavedModel of signatures, and the optimized signatures back.

MLflow calls the model itself, and graphfold keeps only signatures. So each trace of the call
travels as a signature, and a new tf.Module is built around the optimized ones.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from graphfold.errors import ModelError

_CALL_PREFIX = "graphfold_call_"
_SMALLEST_SHARED_WEIGHTS = 1024


@dataclass
class Call:
    """One trace of a model's call, as the signature `key`."""

    key: str
    # Named TensorSpecs, nested as the model takes them.
    inputs: Any
    # The signature's output keys, nested as the model returns its outputs.
    outputs: Any = None

    @property
    def flat_inputs(self) -> list[Any]:
        """With names that can be a signature's."""
        return [
            tf.TensorSpec(spec.shape, spec.dtype, re.sub(r"\W|^(?=\d)", "_", spec.name))
            for spec in tf.nest.flatten(self.inputs)
        ]

    def flattened(self, model: Callable[[Any], Any]) -> Any:
        """`model` as a function that can be a signature. Tracing it sets `outputs`."""

        def call(*tensors: Any) -> dict[str, Any]:
            result = model(tf.nest.pack_sequence_as(self.inputs, tensors))
            values = tf.nest.flatten(result)
            is_named = isinstance(result, dict) and not any(map(tf.nest.is_nested, result.values()))
            keys = sorted(result) if is_named else [f"output_{i}" for i in range(len(values))]
            self.outputs = tf.nest.pack_sequence_as(result, keys)
            return dict(zip(keys, values, strict=True))

        return tf.function(call, input_signature=self.flat_inputs, autograph=False)


def export_keras(model: Any, declared_inputs: Any, folder: Path) -> list[Call]:
    """`declared_inputs` are used for a subclassed model, which does not know its own."""
    import keras

    def spec_of(tensor: Any, name: str) -> Any:
        return tf.TensorSpec([None, *tensor.shape[1:]], tensor.dtype, name)

    if isinstance(model, keras.Function) and isinstance(model.input, dict):
        inputs = {key: spec_of(tensor, key) for key, tensor in model.input.items()}
    elif isinstance(model, keras.Function | keras.Sequential):
        tensors = model.input if isinstance(model, keras.Function) else model.inputs[0]
        inputs = tf.nest.map_structure(lambda tensor: spec_of(tensor, tensor.name), tensors)
    elif declared_inputs is not None:
        inputs = declared_inputs
    else:
        raise ModelError("a subclassed Keras model needs a signature or an input example")
    call = Call("serving_default", inputs)
    function = call.flattened(lambda data: model(data, training=False))
    function.get_concrete_function()
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(call.key, function)
    archive.write_out(str(folder), verbose=False)
    return [call]


def export_restored(module: Any, method: str, folder: Path) -> list[Call]:
    """Keeps the signatures of `module`, a loaded SavedModel, and adds some for `method`."""
    function: Any = getattr(module, method, None)
    specs = []
    for trace in getattr(function, "concrete_functions", ()):
        first = next(iter(trace.structured_input_signature[0]), None)
        leaves = tf.nest.flatten(first)
        if all(isinstance(leaf, tf.TensorSpec) for leaf in leaves):
            specs.append(first)
    if not specs:
        raise ModelError(f"its SavedModel has no traced {method} that takes tensors")
    calls: list[Call] = []
    for inputs in specs:
        if all(_types(inputs) != _types(call.inputs) for call in calls):
            calls.append(Call(f"{_CALL_PREFIX}{len(calls)}", _named(inputs)))
    signatures = {call.key: call.flattened(function) for call in calls}
    tf.saved_model.save(module, str(folder), {**module.signatures, **signatures})
    return calls


def wrap(optimized: Path, calls: Sequence[Call], folder: Path) -> None:
    """Saves a tf.Module whose `__call__` and signatures run those of `optimized`."""
    graph = tf.saved_model.load(str(optimized))
    functions = _sharing_weights(graph.signatures)

    def call_model(inputs: Any) -> Any:
        call = next(each for each in calls if _types(each.inputs) == _types(inputs))
        names = [spec.name for spec in call.flat_inputs]
        results = functions[call.key](**dict(zip(names, tf.nest.flatten(inputs), strict=True)))
        return tf.nest.map_structure(results.get, call.outputs)

    module = tf.Module()
    # These fill the tables, and the variables that could not be frozen.
    module.initializer, module.asset_paths = graph.initializer, graph.asset_paths
    module.__call__ = tf.function(call_model, autograph=False)
    for call in calls:
        module.__call__.get_concrete_function(call.inputs)
    signatures = {
        key: tf.function(functions[key], autograph=False).get_concrete_function(**input_specs(each))
        for key, each in graph.signatures.items()
        if not key.startswith(_CALL_PREFIX)
    }
    tf.saved_model.save(module, str(folder), signatures)


def input_specs(signature: Any) -> dict[str, Any]:
    _, specs = signature.structured_input_signature
    return {key: tf.TensorSpec(spec.shape, spec.dtype, key) for key, spec in specs.items()}


def _types(nest: Any) -> list[tuple[Any, str]]:
    return [(leaf.dtype, str(leaf.shape)) for leaf in tf.nest.flatten(nest)]


def _named(inputs: Any) -> Any:
    specs = tf.nest.flatten(inputs)
    names = list(sorted(inputs) if isinstance(inputs, dict) else [spec.name for spec in specs])
    if len(set(filter(None, names))) != len(specs):
        names = [f"input_{i}" for i in range(len(specs))]
    named = [tf.TensorSpec(s.shape, s.dtype, name) for s, name in zip(specs, names, strict=True)]
    return tf.nest.pack_sequence_as(inputs, named)


def _sharing_weights(signatures: Mapping[str, Any]) -> dict[str, Callable[..., Any]]:
    """A saved function holds its own copy of each constant, but a captured tensor is saved once."""
    weights = {key: _weights_of(signature) for key, signature in signatures.items()}
    readers = Counter(name for each in weights.values() for name in each)
    shared = {
        name: tf.constant(tf.get_static_value(tensor), tensor.dtype)
        for each in weights.values()
        for name, tensor in each.items()
        if readers[name] > 1
    }

    def with_shared_weights(key: str) -> Callable[..., Any]:
        signature, names = signatures[key], [name for name in weights[key] if name in shared]
        feeds = [*signature.inputs, *(weights[key][name] for name in names)]
        pruned = signature.prune(feeds, signature.structured_outputs) if names else signature

        def function(**inputs: Any) -> Any:
            return pruned(*(inputs[k] for k in sorted(inputs)), *(shared[name] for name in names))

        return function

    return {key: with_shared_weights(key) for key in signatures}


def _weights_of(signature: Any) -> dict[str, Any]:
    return {
        op.name: op.outputs[0]
        for op in signature.graph.get_operations()
        if op.type == "Const" and op.outputs[0].shape.num_elements() >= _SMALLEST_SHARED_WEIGHTS
    }
