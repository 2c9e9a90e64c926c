"""A model of any kind in a TensorFlow session. Only verify imports this."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import message, text_format
from tensorflow.python.saved_model.loader_impl import parse_saved_model

from graphfold.errors import ModelError
from graphfold.model_files import checkpoint_prefix, locate
from graphfold.model_objects import tensor_name
from graphfold.model_source import ModelSource
from graphfold.v1.model_pb2 import GRAPH_DEF_TEXT, META_GRAPH_DEF, SAVED_MODEL, ModelFormat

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
    def __init__(self, source: ModelSource, grappler: bool) -> None:
        self.signatures: dict[str, Signature] = {}
        self._initialized: dict[str, Any] = {}
        self._checkpoint = source.checkpoint
        self._graph = tf.Graph()
        self._session = tf1.Session(graph=self._graph, config=_session_config(grappler))
        try:
            with self._graph.as_default():
                self._load(source)
        except _LOAD_ERRORS as error:
            raise ModelError(f"TensorFlow cannot load {source.label}: {_gist(error)}") from error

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

    def initial_values(self) -> dict[str, Any]:
        """Those of the variables that no checkpoint restored."""
        return self.run(self._initialized, {})

    def assign(self, values: Mapping[str, Any]) -> None:
        """Gives the variables that no checkpoint restored their `values`."""
        assigns = {name: v.initializer for name, v in self._initialized.items() if name in values}
        self.run(assigns, {op.inputs[1].name: values[name] for name, op in assigns.items()})

    def _load(self, source: ModelSource) -> None:
        if isinstance(source.content, str):
            self._load_path(Path(source.content))
        else:
            self._load_bytes(source.format, source.content)
        if source.function_outputs is not None:
            self.signatures[""] = self.signature_of(source.function_outputs)

    def _load_path(self, path: Path) -> None:
        model_format, path = locate(path)
        if model_format == SAVED_MODEL:
            offered = [list(m.meta_info_def.tags) for m in parse_saved_model(str(path)).meta_graphs]
            tags = ["serve"] if ["serve"] in offered or not offered else offered[0]
            self._read_signatures(tf1.saved_model.load(self._session, tags, str(path)))
        else:
            self._load_bytes(model_format, path.read_bytes())

    def _load_bytes(self, model_format: ModelFormat, content: bytes) -> None:
        if model_format == META_GRAPH_DEF:
            self._load_meta_graph(tf1.MetaGraphDef.FromString(content))
        elif model_format == GRAPH_DEF_TEXT:
            text = content.decode("utf-8-sig")
            tf.import_graph_def(text_format.Parse(text, tf1.GraphDef()), name="")
        else:
            tf.import_graph_def(tf1.GraphDef.FromString(content), name="")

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


def _session_config(grappler: bool) -> Any:
    config = tf1.ConfigProto(allow_soft_placement=True)
    if not grappler:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        # A call that is not inlined runs Grappler on its function, whatever the session says.
        config.graph_options.optimizer_options.do_function_inlining = True
    return config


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
