"""A model of any kind in a TensorFlow session. Only verify imports this."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import message, text_format
from tensorflow.python.saved_model.loader_impl import parse_saved_model

from graphfold.errors import ModelError
from graphfold.model_files import PathLike, checkpoint_prefix, locate
from graphfold.model_objects import (
    format_of_message,
    graph_def_of,
    is_concrete_function,
    tensor_name,
)
from graphfold.v1.model_pb2 import GRAPH_DEF_TEXT, META_GRAPH_DEF, SAVED_MODEL

tf1 = tf.compat.v1

_LOAD_ERRORS = (
    tf.errors.OpError,
    message.DecodeError,
    text_format.ParseError,
    KeyError,
    ValueError,
)
_SAVE_OPS = {"Save", "SaveSlices", "SaveV2"}


@dataclass(frozen=True)
class Signature:
    """Tensor names, by the keys that a user knows them by."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]

    def narrowed_to(self, keys: list[str]) -> "Signature":
        return Signature(self.inputs, {k: v for k, v in self.outputs.items() if k in keys})


class LoadedModel:
    def __init__(self, model: Any, checkpoint: PathLike | None) -> None:
        self.signatures: dict[str, Signature] = {}
        self._initialized: dict[str, Any] = {}
        self._checkpoint = checkpoint
        self._graph = tf.Graph()
        # Grappler would fold both graphs its own way, and could hide a difference or add one.
        config = tf1.ConfigProto(allow_soft_placement=True)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        self._session = tf1.Session(graph=self._graph, config=config)
        is_path = isinstance(model, str | os.PathLike)
        try:
            with self._graph.as_default():
                self._load_path(Path(model)) if is_path else self._load_object(model)
        except _LOAD_ERRORS as error:
            name = repr(os.fspath(model)) if is_path else f"the {type(model).__name__}"
            raise ModelError(f"TensorFlow cannot load {name}: {_gist(error)}") from error

    def close(self) -> None:
        self._session.close()

    def tensor(self, name: str) -> Any:
        """None if there is none of that name."""
        try:
            return self._graph.get_tensor_by_name(tensor_name(name))
        except (KeyError, ValueError):
            return None

    def has(self, name: str) -> bool:
        return self.tensor(name) is not None

    def sinks(self) -> list[str]:
        """The first output of each node that computes a value which nothing reads."""
        operations = self._graph.get_operations()
        # A saver ends in a tensor too, and fetching that would write a checkpoint.
        saving = {op for op in operations if op.type in _SAVE_OPS}
        for op in operations:
            if not saving.isdisjoint(_sources(op)):
                saving.add(op)
        return [
            op.name
            for op in operations
            if op.inputs
            and op not in saving
            and op.outputs
            and not op.op_def.is_stateful
            and not any(argument.is_ref for argument in op.op_def.input_arg)
            and not any(output.consumers() for output in op.outputs)
        ]

    def signature_of(self, outputs: Iterable[str]) -> Signature:
        """`outputs`, with the placeholders that they need."""
        named = {name: tensor_name(name) for name in outputs}
        pending = [self.tensor(name).op for name in named if self.has(name)]
        needed = set(pending)
        while pending:
            sources = _sources(pending.pop()) - needed
            needed |= sources
            pending += sources
        placeholders = [op for op in needed if op.type in ("Placeholder", "PlaceholderV2")]
        return Signature({op.name: op.outputs[0].name for op in placeholders}, named)

    def run(self, fetches: Mapping[str, str], feeds: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return dict(self._session.run(fetches, feeds))
        except (tf.errors.OpError, TypeError, ValueError) as error:
            raise ModelError(_gist(error)) from error

    def copy_initial_values(self, source: "LoadedModel") -> None:
        """Random initializers would give the two graphs different weights."""
        names = self._initialized.keys() & source._initialized.keys()
        values = source.run({name: source._initialized[name] for name in names}, {})
        for name, value in values.items():
            assign = self._initialized[name].initializer
            self.run({name: assign}, {assign.inputs[1].name: value})

    def _load_path(self, path: Path) -> None:
        model_format, path = locate(path)
        if model_format == SAVED_MODEL:
            offered = [list(m.meta_info_def.tags) for m in parse_saved_model(str(path)).meta_graphs]
            tags = ["serve"] if ["serve"] in offered or not offered else offered[0]
            self._read_signatures(tf1.saved_model.load(self._session, tags, str(path)))
        elif model_format == META_GRAPH_DEF:
            self._load_object(tf1.MetaGraphDef.FromString(path.read_bytes()))
        elif model_format == GRAPH_DEF_TEXT:
            self._load_object(text_format.Parse(path.read_text("utf-8-sig"), tf1.GraphDef()))
        else:
            self._load_object(path.read_bytes())

    def _load_object(self, model: Any) -> None:
        if isinstance(model, bytes | bytearray | memoryview):
            self._load_object(tf1.GraphDef.FromString(bytes(model)))
        elif is_concrete_function(model):
            self._load_object(graph_def_of(model))
            self.signatures[""] = self.signature_of(output.name for output in model.outputs)
        elif format_of_message(model) == META_GRAPH_DEF:
            self._load_meta_graph(model)
        else:
            tf.import_graph_def(model, name="")

    def _load_meta_graph(self, meta_graph: Any) -> None:
        saver = tf1.train.import_meta_graph(meta_graph, clear_devices=True)
        if saver is not None and self._checkpoint is not None:
            saver.restore(self._session, str(checkpoint_prefix(self._checkpoint)))
        else:
            self._initialized = {each.op.name: each for each in tf1.global_variables()}
            self._session.run(tf1.global_variables_initializer())
        self._session.run([tf1.local_variables_initializer(), tf1.tables_initializer()])
        self._read_signatures(meta_graph)

    def _read_signatures(self, meta_graph: Any) -> None:
        for key, signature in sorted(meta_graph.signature_def.items()):
            # "__saved_model_init_op" and its kin name an op to run, not outputs.
            if not key.startswith("__saved_model_"):
                self.signatures[key] = Signature(
                    _tensor_names(signature.inputs), _tensor_names(signature.outputs)
                )


def _sources(op: Any) -> set[Any]:
    return {*(each.op for each in op.inputs), *op.control_inputs}


def _tensor_names(infos: Mapping[str, Any]) -> dict[str, str]:
    """A sparse or ragged tensor counts as its components: "key.0", "key.1"."""
    names: dict[str, str] = {}
    for key, info in sorted(infos.items()):
        sparse = info.coo_sparse
        components = [each.name for each in info.composite_tensor.components] or [
            sparse.indices_tensor_name,
            sparse.values_tensor_name,
            sparse.dense_shape_tensor_name,
        ]
        numbered = {f"{key}.{index}": name for index, name in enumerate(components)}
        names |= {key: info.name} if info.name else numbered
    return names


def _gist(error: BaseException) -> str:
    """TensorFlow wraps a failed run in a message that is mostly the stack of the graph's import."""
    if isinstance(error, tf.errors.OpError):
        inner = error.__context__
        text = inner.message if isinstance(inner, tf.errors.OpError) else error.message
        return " ".join(text.split())
    return str(error)
