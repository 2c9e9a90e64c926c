"""Keeps TFLite's converter from rounding the ops that were trained in float.

It makes an int8 op of any op whose inputs and outputs have ranges, as a skipped layer between two
others has. A barrier is an op that changes no value, but whose other side has no range.
"""

from typing import Any

import tensorflow as tf

# The converter would drop a LeakyRelu whose slope is exactly 1.
_SLOPE = 1 - 2**-24
# For these, the range of the input is enough.
_SELF_RANGING = {"AvgPool", "LogSoftmax", "ResizeBilinear", "Sigmoid", "Softmax", "Tanh"}


def with_barriers(graph_def: Any, float_nodes: set[str]) -> Any:
    result = tf.compat.v1.GraphDef()
    result.CopyFrom(graph_def)
    for node in list(result.node):
        follows_float = bool(node.input) and node.input[0].split(":")[0] in float_nodes
        if node.op == "FakeQuantWithMinMaxVars":
            needs_barrier = follows_float
        else:
            needs_barrier = (
                node.op in _SELF_RANGING and node.name in float_nodes and not follows_float
            )
        if needs_barrier:
            _add_barrier_before(node, result)
    return result


def _add_barrier_before(node: Any, graph_def: Any) -> None:
    barrier = graph_def.node.add(name=f"{node.name}/barrier", op="LeakyRelu", input=node.input[:1])
    barrier.attr["T"].type = tf.float32.as_datatype_enum
    barrier.attr["alpha"].f = _SLOPE
    node.input[0] = barrier.name
