"""Graphs whose values depend on what TensorFlow's kernels do beyond their definitions."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from tf_settings import GRAPPLER_OFF, ONEDNN, SETTINGS, assert_same_values, run_graph

tf1 = tf.compat.v1
X = np.random.default_rng(0).normal(size=(1, 3, 3, 4)).astype(np.float32)


def weights(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def in_place_add_in_a_loop(x):
    def turn(i, total):
        fresh = tf.raw_ops.Fill(dims=tf.identity(X.shape), value=1.0)
        return i + 1, total + tf.raw_ops.InplaceAdd(x=fresh, i=[0], v=x)

    return tf1.while_loop(lambda i, _: i < 3, turn, [0, x], parallel_iterations=1)[1]


def division_by_a_denormal(x):
    return x + tf.math.divide_no_nan(1.0, tf.exp(-95.0))


def rounding_by_a_large_shift(x):
    biased = tf.nn.bias_add(tf.nn.conv2d(x, weights(1, 1, 4, 2), 1, "SAME"), weights(2))
    return (biased + 12582912.0) - 12582912.0


def grouped_transposed_convolution(x):
    return tf.nn.conv2d_transpose(x, weights(1, 1, 3, 4), [1, 3, 3, 6], 1) * 2.0 + 0.5


def resized_variable(x):
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[2], shared_name="v")
    unranked = tf1.placeholder_with_default(tf.reshape(x, [-1]), None, name="value")
    with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=handle, value=unranked)]):
        value = tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)
    return tf.raw_ops.Size(input=value)


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (in_place_add_in_a_loop, [GRAPPLER_OFF]),
        (division_by_a_denormal, SETTINGS),
        # Grappler itself regroups these constants, and trusts the variable's declared shape.
        (rounding_by_a_large_shift, [GRAPPLER_OFF]),
        (resized_variable, [GRAPPLER_OFF]),
        (grouped_transposed_convolution, [GRAPPLER_OFF, ONEDNN]),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_the_result_has_the_values_of_the_kernels(build, settings, cli, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.identity(build(tf1.placeholder(tf.float32, X.shape, name="x")), name="y")
    before, after = tmp_path / "in.pb", tmp_path / "out.pb"
    before.write_bytes(graph.as_graph_def().SerializeToString())
    cli("optimize", before, "-o", after, "--inputs", "x", "--outputs", "y")
    jobs = [partial(run_graph, path, "y:0", {"x:0": X}) for path in (before, after)]
    assert_same_values(*jobs, settings=settings)
