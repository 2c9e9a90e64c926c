"""Keeps a trace differentiable once it has been rewritten and imported into another graph."""

from typing import Any

import tensorflow as tf

from graphfold.errors import ModelError

_GRADIENT = "_gradient_op_type"
_GROUPED_GRADIENT = "GraphfoldGroupedConv2D"


def make_gradients_portable(graph_def: Any) -> None:
    """A tf.custom_gradient is Python that holds tensors of the graph in which it was traced.

    That of swish only saves memory, so the ordinary gradient can take its place.
    """
    for nodes in (graph_def.node, *(each.node_def for each in graph_def.library.function)):
        by_name = {node.name: node for node in nodes}
        for node in nodes:
            if _GRADIENT not in node.attr or node.op != "IdentityN":
                continue
            if not _is_swish(node.input[0], by_name):
                raise ModelError(
                    f"{node.name!r} has a tf.custom_gradient, which a rewritten graph cannot keep. "
                    "Spell it with tf.stop_gradient instead"
                )
            del node.attr[_GRADIENT]


def _is_swish(tensor: str, by_name: dict[str, Any]) -> bool:
    def producer(name: str) -> Any:
        return by_name.get(name.split(":")[0], tf.compat.v1.NodeDef())

    product = producer(tensor)
    return product.op == "Mul" and producer(product.input[1]).op == "Sigmoid"


def compile_grouped_gradients(traced: Any, rewritten: Any) -> None:
    """On a CPU only XLA has the gradient of a grouped convolution, so Keras has each compiled.

    The passes have inlined those calls, and now just the gradient is compiled.
    """
    calls = tuple(f"{node.name}/" for node in traced.node if _is_compiled(node))
    for node in rewritten.node:
        if node.op == "Conv2D" and node.name.startswith(calls):
            node.attr[_GRADIENT].s = _GROUPED_GRADIENT.encode()


def _is_compiled(node: Any) -> bool:
    return "_XlaMustCompile" in node.attr and bool(node.attr["_XlaMustCompile"].b)


@tf.RegisterGradient(_GROUPED_GRADIENT)
def _grouped_gradient(op: Any, upstream: Any) -> Any:
    names = ("strides", "padding", "explicit_paddings", "data_format", "dilations")
    attrs = {name: op.get_attr(name) for name in names}

    @tf.function(jit_compile=True, autograph=False)
    def gradients(x: Any, weights: Any, upstream: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch([x, weights])
            y = tf.raw_ops.Conv2D(input=x, filter=weights, **attrs)
        return tape.gradient(y, [x, weights], upstream)

    return gradients(*op.inputs, upstream)
