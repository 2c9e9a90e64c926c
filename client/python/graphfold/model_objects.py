"""Models in memory. TensorFlow's types are told by their looks, so that it need not be imported."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from graphfold.errors import ModelError
from graphfold.parts import GRAPH_PART, Parcel, Part, only_part
from graphfold.v1.model_pb2 import GRAPH_DEF, META_GRAPH_DEF, ModelFormat, ModelHeader

_MESSAGE_FORMATS = {"tensorflow.GraphDef": GRAPH_DEF, "tensorflow.MetaGraphDef": META_GRAPH_DEF}


def is_concrete_function(model: Any) -> bool:
    return hasattr(model, "captured_inputs") and hasattr(model, "graph")


def format_of_message(model: Any) -> ModelFormat:
    name = getattr(getattr(model, "DESCRIPTOR", None), "full_name", "")
    if name not in _MESSAGE_FORMATS:
        raise TypeError(
            "a model is a Keras model, a tf.function, a tf.Module, a path, a GraphDef or its "
            f"bytes, or a MetaGraphDef, not a {type(model).__name__}"
        )
    return _MESSAGE_FORMATS[name]


def check_is_frozen(function: Any) -> None:
    if function.captured_inputs:
        raise ModelError(
            "the function captures variables or tensors. Give optimize a destination, for a "
            "SavedModel, or freeze it first with convert_variables_to_constants_v2"
        )


def graph_def_of(function: Any) -> Any:
    check_is_frozen(function)
    return function.graph.as_graph_def()


def pack_object(
    model: Any, inputs: Sequence[str], outputs: Sequence[str], constants: Collection[str]
) -> Parcel:
    if isinstance(model, bytes | bytearray | memoryview):
        return _pack_bytes(GRAPH_DEF, model, bytes)
    if is_concrete_function(model):
        return _pack_function(model, inputs, outputs, constants)
    model_format = format_of_message(model)
    content = model.SerializeToString(deterministic=True)
    return _pack_bytes(model_format, content, type(model).FromString)


def tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def _pack_bytes(
    model_format: ModelFormat, content: bytes | bytearray | memoryview, load: Callable[[bytes], Any]
) -> Parcel:
    def unpack(header: ModelHeader, chunks: Iterator[bytes]) -> Any:
        return load(b"".join(only_part(header, chunks)))

    return Parcel(model_format, [Part.of_bytes(GRAPH_PART, content)], model_format, unpack)


def _pack_function(
    function: Any, inputs: Sequence[str], outputs: Sequence[str], constants: Collection[str]
) -> Parcel:
    import tensorflow as tf

    fixed = set(map(tensor_name, constants))
    feeds = list(inputs) or [each.name for each in function.inputs if each.name not in fixed]
    fetches = list(outputs) or [each.name for each in function.outputs]

    def load(content: bytes) -> Any:
        graph_def = tf.compat.v1.GraphDef.FromString(content)
        whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])

        def find(names: list[str]) -> list[Any]:
            return [whole.graph.get_tensor_by_name(tensor_name(name)) for name in names]

        results = find(fetches) if outputs else _structured_as(function, find(fetches))
        return whole.prune(find(feeds), results)

    content = graph_def_of(function).SerializeToString(deterministic=True)
    return replace(_pack_bytes(GRAPH_DEF, content, load), inputs=feeds, outputs=fetches)


def _structured_as(function: Any, tensors: list[Any]) -> Any:
    import tensorflow as tf

    return tf.nest.pack_sequence_as(function.structured_outputs, tensors, expand_composites=True)
