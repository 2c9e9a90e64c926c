"""What a trace needs to compute the same, gradients included, once imported into another graph."""

from typing import Any

import tensorflow as tf

from graphfold.errors import ModelError

_HALF, _FLOAT = tf.float16.as_datatype_enum, tf.float32.as_datatype_enum
_GRADIENT = "_gradient_op_type"
_COMPILED = "_XlaMustCompile"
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


def release_calls(graph_def: Any) -> list[str]:
    """Lets the passes inline every call, since an imported one has no gradient.

    Returns the names of the nodes that XLA was to compile, for `mend_uncompiled`.
    """
    compiled = []
    for function in graph_def.library.function:
        if _COMPILED in function.attr and function.attr[_COMPILED].b:
            compiled += [node.name for node in function.node_def]
        for holder in (function, *function.node_def):
            _unmark(holder)
    for node in graph_def.node:
        _unmark(node)
    return compiled


def _unmark(holder: Any) -> None:
    for mark in (_COMPILED, "_noinline"):
        if mark in holder.attr:
            del holder.attr[mark]


def mend_uncompiled(graph_def: Any, compiled: list[str]) -> None:
    """Keras has XLA compile two ops for which TensorFlow's CPU kernels do not suffice."""
    endings = tuple(f"/{name}{copy}" for name in compiled for copy in ("", "_Fold"))
    for node in [each for each in graph_def.node if each.name.endswith(endings)]:
        if node.op == "Conv2D":
            node.attr[_GRADIENT].s = _GROUPED_GRADIENT.encode()
        elif node.op == "Mean" and node.attr["T"].type == _HALF:
            _sum_in_float(node, graph_def)


def _sum_in_float(mean: Any, graph_def: Any) -> None:
    def make_cast(node: Any, source: str, before: int, after: int) -> None:
        node.op = "Cast"
        node.input[:] = [source]
        node.attr.clear()
        node.attr["SrcT"].type, node.attr["DstT"].type = before, after

    widened = graph_def.node.add(name=f"{mean.name}/widened")
    make_cast(widened, mean.input[0], _HALF, _FLOAT)
    wide = graph_def.node.add()
    wide.CopyFrom(mean)
    wide.name, wide.input[0], wide.attr["T"].type = f"{mean.name}/wide", widened.name, _FLOAT
    make_cast(mean, wide.name, _FLOAT, _HALF)


@tf.RegisterGradient(_GROUPED_GRADIENT)
def _grouped_gradient(op: Any, upstream: Any) -> Any:
    """On a CPU, only XLA has that of a convolution with groups."""
    names = ("strides", "padding", "explicit_paddings", "data_format", "dilations")
    attrs = {name: op.get_attr(name) for name in names}

    @tf.function(jit_compile=True, autograph=False)
    def gradients(x: Any, weights: Any, upstream: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch([x, weights])
            y = tf.raw_ops.Conv2D(input=x, filter=weights, **attrs)
        return tape.gradient(y, [x, weights], upstream)

    return gradients(*op.inputs, upstream)
