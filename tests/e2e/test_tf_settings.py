"""The settings are really different ones: each shows the faults that TensorFlow has in it."""

import os
from functools import partial

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tf_settings import (
    GRAPPLER_OFF,
    NO_ONEDNN,
    ONEDNN,
    CannotRun,
    call_as_serving,
    call_as_tf2,
    difference,
    outcomes,
    run_graph,
)

RANDOM = np.random.default_rng(0)
X = RANDOM.random((2, 5, 5, 4), np.float32)


def grouped(x):
    convolved = tf.nn.conv2d(x, RANDOM.random((3, 3, 2, 4), np.float32), 1, "SAME")
    return tf.nn.bias_add(convolved, RANDOM.random(4, np.float32))


def layer_norm(x):
    x = tf.reshape(x, [2, 25, 4])
    mean, variance = tf.nn.moments(x, [2], keepdims=True)
    beta, gamma = (tf.constant(RANDOM.random(4, np.float32)) for _ in range(2))
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-12)


def failing(job):
    found = outcomes(job)
    assert not isinstance(found[GRAPPLER_OFF], CannotRun)
    return {each for each in found if difference(found[GRAPPLER_OFF], found[each], 1e-4)}


@pytest.mark.parametrize(
    ("compute", "settings"),
    [(tf.tanh, set()), (grouped, {NO_ONEDNN}), (layer_norm, {ONEDNN})],
)
def test_a_spelling_fails_in_its_own_settings(compute, settings, tmp_path):
    function = tf.function(lambda x: {"y": compute(x)}, [tf.TensorSpec(X.shape, name="x")])
    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), function)
    graph = function.get_concrete_function().graph
    job = partial(run_graph, graph.as_graph_def(), graph.outputs[0].name, {"x:0": X})
    assert failing(job) == settings
    for call in (call_as_serving, call_as_tf2):
        assert failing(partial(call, tmp_path / "model", "serving_default", x=X)) == settings


def test_a_setting_outlives_a_crash():
    with pytest.raises(CannotRun, match="aborts"):
        ONEDNN.run(os.abort)
    assert ONEDNN.run(partial(os.getenv, "TF_ENABLE_ONEDNN_OPTS")) == "1"
