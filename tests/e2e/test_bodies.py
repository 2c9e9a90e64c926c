"""Batch norms fold inside loops, branches and compiled functions, as TensorFlow writes them."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from saved_models import meta_graph_of, optimizer
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tf_settings import assert_values, call_as_serving, call_as_tf2, run_graph

X = np.random.default_rng(0).normal(size=(1, 4, 4, 3)).astype(np.float32)


class Layer(tf.Module):
    def __init__(self, seed):
        random = np.random.default_rng(seed)
        self.kernel = tf.Variable(np.float32(random.normal(size=(3, 3, 3, 3)) / 4))
        self.parameters = [tf.Variable(np.float32(random.uniform(0.5, 2, 3))) for _ in range(4)]

    def __call__(self, x):
        x = tf.nn.conv2d(x, self.kernel, 1, "SAME")
        return tf.sigmoid(
            tf.compat.v1.nn.fused_batch_norm(x, *self.parameters, is_training=False)[0]
        )


def turns(x):
    return 2 + tf.cast(tf.reduce_sum(x) > 0, tf.int32)


def loop(x, a, b):
    return tf.while_loop(lambda i, _: i < turns(x), lambda i, y: (i + 1, a(y)), (0, b(x)))[1]


def nested_loops(x, a, b):
    return loop(x, lambda y: loop(y, a, tf.identity), b)


def branch(x, a, b):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: a(x), lambda: b(x))


def case_in_a_loop(x, a, b):
    def turn(i, y):
        return i + 1, tf.switch_case(i, [lambda: a(y), lambda: b(y)])

    return tf.while_loop(lambda i, _: i < turns(x), turn, (0, x))[1]


def compiled(x, a, b):
    return tf.function(lambda y: b(a(y)), jit_compile=True)(x)


def traced(build):
    module = tf.Module()
    module.layers = Layer(1), Layer(2)
    function = tf.function(lambda x: {"y": build(x, *module.layers)}, autograph=False)
    return module, function.get_concrete_function(tf.TensorSpec(X.shape, name="x"))


def batch_norms_in(graph):
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    return [node.name for body in bodies for node in body if "BatchNorm" in node.op]


@pytest.mark.parametrize("build", [loop, nested_loops, branch, case_in_a_loop, compiled])
def test_a_saved_model_folds_inside_its_functions(build, cli, tmp_path):
    module, function = traced(build)
    tf.saved_model.save(module, str(tmp_path / "model"), function)
    result, report = optimizer(cli, tmp_path)(tmp_path / "model")
    assert batch_norms_in(meta_graph_of(result).graph_def) == []
    assert (report.batch_norms_folded, report.batch_norms_left) == (2, 0)
    for x in (X, -X):
        expected = {"y": function(tf.constant(x))["y"].numpy()}
        for call in (call_as_serving, call_as_tf2):
            assert_values(partial(call, result, "serving_default", x=x), expected)


@pytest.mark.parametrize("build", [loop, nested_loops])
def test_a_loop_that_tensorflow_lowered_folds(build, cli, tmp_path):
    _module, function = traced(build)
    frozen = convert_variables_to_constants_v2(function)
    (tmp_path / "in.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())
    output = frozen.outputs[0].name
    flags = ["--inputs", "x", "--outputs", output]
    result, _ = optimizer(cli, tmp_path)(tmp_path / "in.pb", *flags, name="out.pb")
    assert batch_norms_in(tf.compat.v1.GraphDef.FromString(result.read_bytes())) == []
    expected = function(tf.constant(X))["y"].numpy()
    assert_values(partial(run_graph, result, output, {"x:0": X}), expected)
