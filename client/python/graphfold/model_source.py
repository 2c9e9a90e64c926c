"""A model in a form that can be sent to another process, and loaded there."""

import os
from dataclasses import dataclass, replace
from typing import Any

from graphfold.model_files import PathLike
from graphfold.model_objects import format_of_message, graph_def_of, is_concrete_function
from graphfold.v1.model_pb2 import GRAPH_DEF, ModelFormat


@dataclass(frozen=True)
class ModelSource:
    # What messages call it.
    label: str
    # A path, or a serialized message of `format`.
    content: str | bytes
    format: ModelFormat = GRAPH_DEF
    # Only a concrete function has these.
    function_outputs: tuple[str, ...] | None = None
    checkpoint: str | None = None

    @staticmethod
    def of(model: Any, checkpoint: PathLike | None) -> "ModelSource":
        prefix = None if checkpoint is None else os.fspath(checkpoint)
        return replace(_source_of(model), checkpoint=prefix)


def _source_of(model: Any) -> ModelSource:
    if isinstance(model, str | os.PathLike):
        return ModelSource(repr(os.fspath(model)), os.fspath(model))
    label = f"the {type(model).__name__}"
    if isinstance(model, bytes | bytearray | memoryview):
        return ModelSource(label, bytes(model))
    if is_concrete_function(model):
        outputs = tuple(each.name for each in model.outputs)
        return ModelSource(label, graph_def_of(model).SerializeToString(), GRAPH_DEF, outputs)
    model_format = format_of_message(model)
    return ModelSource(label, model.SerializeToString(), model_format)
