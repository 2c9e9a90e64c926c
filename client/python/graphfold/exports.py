"""Brings a model that only Python can read into a form that the engine reads."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphfold import keras_models, traced_models
from graphfold.errors import ModelError
from graphfold.model_objects import check_is_frozen, format_of_message, is_concrete_function
from graphfold.v1.model_pb2 import META_GRAPH_DEF

_Save = Callable[[Any, Sequence[Any] | None, Path], None]


@dataclass(frozen=True)
class Export:
    # A path, or a graph in memory.
    model: Any
    # What messages call it.
    name: str
    # The order in which a list of arrays feeds the inputs, if the model has one.
    input_names: Sequence[str] = ()
    # Whether the `graphfold` program could read it by that name.
    is_users_path: bool = False


def is_path(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)


def check_stays_in_memory(model: Any) -> None:
    """Only a graph can come back as an object; the result of any other model needs a place."""
    if is_path(model):
        raise TypeError("a model that is a path needs destination=, where the result goes")
    if _saver_of(model) is not None:
        raise TypeError(f"a {type(model).__name__} needs destination=, where the result goes")
    if is_concrete_function(model):
        check_is_frozen(model)


@contextmanager
def exported(model: Any, input_signature: Any = None, *, as_path: bool = False) -> Iterator[Export]:
    """A graph in memory stays there, unless `as_path`. What is written lasts for the `with`."""
    name = os.fspath(model) if is_path(model) else type(model).__name__
    is_traced = keras_models.is_keras_file(model) or _saver_of(model) is not None
    if input_signature is not None and not is_traced:
        raise TypeError("input_signature= is for a Keras model, a tf.function or a tf.Module")
    if not is_traced and (is_path(model) or not (as_path or _captures(model))):
        yield Export(model, name, is_users_path=is_path(model))
        return
    with tempfile.TemporaryDirectory(prefix="graphfold-") as scratch:
        yield _write(model, name, _listed(input_signature), Path(scratch))


def _captures(model: Any) -> bool:
    return is_concrete_function(model) and bool(model.captured_inputs)


def _listed(input_signature: Any) -> Sequence[Any] | None:
    if input_signature is None or isinstance(input_signature, list | tuple):
        return input_signature
    return [input_signature]


def _saver_of(model: Any) -> _Save | None:
    if is_concrete_function(model):
        return None
    if keras_models.keras_of(model) is not None:
        return keras_models.export_keras_model
    if traced_models.is_tf_function(model):
        return traced_models.save_function
    return traced_models.save_module if traced_models.is_module(model) else None


def _write(model: Any, name: str, input_signature: Sequence[Any] | None, scratch: Path) -> Export:
    if keras_models.is_keras_file(model):
        model = keras_models.load_keras_file(Path(model), scratch)
    save = traced_models.save_function if is_concrete_function(model) else _saver_of(model)
    if save is None:
        return Export(_write_graph(model, scratch), name)
    try:
        save(model, input_signature, scratch / "export")
    except (ModelError, OSError):
        raise
    except Exception as error:
        raise ModelError(
            f"cannot export the {type(model).__name__}. If it has no input shape, or needs "
            f"another, pass {traced_models.SIGNATURE_EXAMPLE}. Otherwise pass a model whose code "
            f"tf.function can trace, and that owns its variables and tables. The cause: {error}"
        ) from error
    has_own_inputs = input_signature is None and keras_models.keras_of(model) is not None
    input_names = keras_models.keras_input_names(model) if has_own_inputs else ()
    return Export(scratch / "export", name, input_names)


def _write_graph(model: Any, scratch: Path) -> Path:
    path = scratch / "graph.pb"
    if isinstance(model, bytes | bytearray | memoryview):
        path.write_bytes(model)
        return path
    if format_of_message(model) == META_GRAPH_DEF:
        path = path.with_suffix(".meta")
    path.write_bytes(model.SerializeToString(deterministic=True))
    return path
