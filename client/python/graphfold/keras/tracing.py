"""Traces a Keras model into a graph that the training passes can read."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from graphfold.errors import ModelError
from graphfold.keras.inputs import Inputs
from graphfold.keras.options import STEP
from graphfold.keras.portability import make_gradients_portable, release_calls

# What Keras hangs on an output for its loss to find.
_ANNOTATIONS = ("_keras_logits", "_keras_mask")


@dataclass(frozen=True)
class Trace:
    """One call of a model. Tensors go by their names.

    Attributes:
        graph_def: It has a VarHandleOp for each variable, and one for the step.
        function: While it lives, TensorFlow keeps the functions that the graph names.
        compiled: The nodes of those that XLA was to compile.
        resources: By node, the variable or the handle of a table that it stands for.
        structure: The model's outputs, with the place in `outputs` for each tensor.
        annotations: For each output, its annotations by attribute.
        losses: Of regularizers and of `add_loss`.
        skipped_scopes: The name scope of each call of a skipped layer.
    """

    graph_def: Any
    function: Any
    compiled: list[str]
    resources: dict[str, Any]
    inputs: list[str]
    outputs: list[str]
    structure: Any
    annotations: list[dict[str, str]]
    losses: list[str]
    skipped_scopes: dict[str, Any]

    @property
    def results(self) -> list[str]:
        annotations = [name for each in self.annotations for name in each.values()]
        return [*self.outputs, *annotations, *self.losses]


def trace(model: Any, inputs: Inputs, training: bool, skipped_layers: Sequence[Any]) -> Trace:
    found: dict[str, Any] = {}

    def named(tensor: Any) -> str:
        # The inference form computes in float, whatever the model's policy.
        if not training and tensor.dtype.is_floating:
            tensor = tf.cast(tensor, tf.float32)
        # The passes may put another node in the place of `tensor`, but this one stays.
        return str(tf.identity(tensor, name="result").name)

    # It returns nothing, so that no output waits for the reads of all variables.
    def call(*tensors: Any) -> None:
        with _scopes_of(skipped_layers) as scopes:
            result = converted(model, inputs.nested(tensors), training)
        places = itertools.count()
        outputs = [each for each in tf.nest.flatten(result) if each is not None]
        found.update(
            inputs=[each.name for each in tensors],
            outputs=[named(each) for each in outputs],
            structure=tf.nest.map_structure(
                lambda each: None if each is None else next(places), result
            ),
            annotations=[
                {key: named(value) for key, value in _annotations_of(each).items()}
                for each in outputs
            ],
            losses=[named(tf.convert_to_tensor(each)) for each in model.losses],
            skipped_scopes=scopes,
        )

    # As under `fit`, a layer may branch on a tensor in Python.
    converted = tf.autograph.to_graph(_call)
    function = tf.function(call, autograph=False).get_concrete_function(*inputs.specs)
    graph_def = function.graph.as_graph_def()
    make_gradients_portable(graph_def)
    compiled = release_calls(graph_def)
    return Trace(graph_def, function, compiled, _declare_captures(function, graph_def), **found)


def _call(model: Any, batch: Any, training: bool) -> Any:
    return model(batch, training=training)


def _annotations_of(output: Any) -> dict[str, Any]:
    found = {key: getattr(output, key, None) for key in _ANNOTATIONS}
    # Keras also looks at the op, which will be out of its sight.
    if output.op.type in ("Softmax", "Sigmoid") and found["_keras_logits"] is None:
        found["_keras_logits"] = output.op.inputs[0]
    return {key: value for key, value in found.items() if value is not None}


@contextmanager
def _scopes_of(layers: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """Collects the layer of each name scope. Keras numbers a scope if its name is taken."""
    scopes: dict[str, Any] = {}
    graph = tf.compat.v1.get_default_graph()

    def watched(layer: Any, call: Any) -> Any:
        @functools.wraps(call)
        @tf.autograph.experimental.do_not_convert
        def watching(*args: Any, **kwargs: Any) -> Any:
            if tf.compat.v1.get_default_graph() is graph:
                scopes[tf.get_current_name_scope()] = layer
            return call(*args, **kwargs)

        return watching

    with ExitStack() as stack:
        for layer in layers:
            attributes = vars(layer)
            if "call" in attributes:
                stack.callback(attributes.update, call=attributes["call"])
            else:
                stack.callback(attributes.pop, "call")
            attributes["call"] = watched(layer, layer.call)
        yield scopes


def _declare_captures(function: Any, graph_def: Any) -> dict[str, Any]:
    """Makes each captured placeholder the variable or the constant that it stands for."""
    nodes = {node.name: node for node in graph_def.node}
    variables = {id(variable.handle): variable for variable in function.variables}
    resources = {}
    for outer, inner in function.graph.captures:
        node = nodes[inner.op.name]
        if id(outer) in variables:
            variable = resources[node.name] = variables[id(outer)]
            _declare_variable(node, variable.dtype, variable.shape)
        elif outer.dtype == tf.resource:
            resources[node.name] = outer
        elif tf.is_symbolic_tensor(outer):
            raise ModelError(f"the model uses {outer.name!r}, a tensor of another graph")
        else:
            make_constant(node, outer.numpy())
    _declare_variable(graph_def.node.add(name=STEP), tf.int64, tf.TensorShape([]))
    return resources


def _declare_variable(node: Any, dtype: Any, shape: Any) -> None:
    node.op = "VarHandleOp"
    node.attr.clear()
    node.attr["dtype"].type = dtype.as_datatype_enum
    node.attr["shape"].shape.CopyFrom(shape.as_proto())
    node.attr["shared_name"].s = node.name.encode()


def make_constant(node: Any, value: Any) -> None:
    tensor = tf.make_tensor_proto(value)
    node.op = "Const"
    del node.input[:]
    node.attr.clear()
    node.attr["dtype"].type = tensor.dtype
    node.attr["value"].tensor.CopyFrom(tensor)
