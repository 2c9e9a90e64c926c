"""Saves a tf.function or a tf.Module as a SavedModel that has a signature."""

import inspect
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from graphfold.errors import ModelError

SIGNATURE_EXAMPLE = "input_signature=[tf.TensorSpec([None, 224, 224, 3], tf.float32)]"
_DEFAULT_KEY = "serving_default"


def is_tf_function(model: Any) -> bool:
    return hasattr(model, "get_concrete_function") and not isinstance(model, type)


def is_module(model: Any) -> bool:
    """What tf.saved_model.load returns counts too, though it is no tf.Module."""
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(model, tf.__internal__.tracking.AutoTrackable)


def save_function(function: Any, input_signature: Sequence[Any] | None, folder: Path) -> None:
    """`function` may be concrete. The loaded result is called as it was."""
    import tensorflow as tf

    trace = _trace(function, input_signature) if is_tf_function(function) else function
    holder = tf.Module()
    holder.__call__ = trace
    holder.weights = list(trace.variables)
    tf.saved_model.save(holder, str(folder), {_DEFAULT_KEY: trace})


def save_module(module: Any, input_signature: Sequence[Any] | None, folder: Path) -> None:
    import tensorflow as tf

    signatures = _signatures(module, input_signature)
    with _tracking_variables(module, signatures.values()):
        tf.saved_model.save(module, str(folder), signatures)


@contextmanager
def _tracking_variables(module: Any, traces: Iterable[Any]) -> Iterator[None]:
    """Keras 3 hides its variables in wrappers, so that a signature would find no values in them."""
    import tensorflow as tf

    tracked = set(map(id, tf.train.TrackableView(module).descendants()))
    hidden = [each for trace in traces for each in trace.variables if id(each) not in tracked]
    if not hidden:
        yield
        return
    module.graphfold_variables = hidden
    try:
        yield
    finally:
        del module.graphfold_variables


def _signatures(module: Any, input_signature: Sequence[Any] | None) -> Any:
    import tensorflow as tf

    if input_signature is None and getattr(module, "signatures", None):
        return module.signatures
    # A static look runs none of the module's properties.
    members = {name: inspect.getattr_static(module, name, None) for name in dir(module)}
    names = [name for name, member in members.items() if is_tf_function(member)]
    if "__call__" in names or len(names) == 1:
        function = getattr(module, "__call__" if "__call__" in names else names[0])
        return {_DEFAULT_KEY: _trace(function, input_signature)}
    if input_signature is not None and callable(module):
        return {_DEFAULT_KEY: _trace(tf.function(module.__call__), input_signature)}
    typed = [name for name in names if getattr(module, name).input_signature is not None]
    if not typed or input_signature is not None:
        raise ModelError(
            f"it is not clear how the {type(module).__name__} is called. Give it a __call__ and "
            f"pass {SIGNATURE_EXAMPLE}, or pass one of its methods as a tf.function"
        )
    return {name: _trace(getattr(module, name), None) for name in typed}


def _trace(function: Any, input_signature: Sequence[Any] | None) -> Any:
    if input_signature is not None:
        return function.get_concrete_function(*input_signature)
    if function.input_signature is not None:
        return function.get_concrete_function()
    # These are the traces that tf.saved_model.save would keep. No public method lists them.
    traces = function._list_all_concrete_functions_for_serialization()
    if len(traces) != 1:
        raise ModelError(
            f"the tf.function has {'several input shapes' if traces else 'no input shape'}. "
            f"Pass {SIGNATURE_EXAMPLE}, with one spec for each argument"
        )
    return traces[0]
