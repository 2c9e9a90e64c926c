"""Graphs for the tests of the command line."""

from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
DIGITS = Path(__file__).resolve().parents[2] / "docs" / "demo" / "digits.pb"
DIGITS_ENDS = ("--inputs", "image", "--outputs", "probabilities")


def read(path):
    return v1.GraphDef.FromString(Path(path).read_bytes())


def write(graph_def, path):
    path.write_bytes(graph_def.SerializeToString())
    return path


def node(graph_def, name):
    return next(found for found in graph_def.node if found.name == name)


def rename(graph_def, names):
    """Gives nodes names that TensorFlow's own builder would refuse."""
    for found in graph_def.node:
        found.name = names.get(found.name, found.name)
        found.input[:] = [names.get(name, name) for name in found.input]
    return graph_def


def weights(*shape, name=None):
    values = np.random.default_rng(shape).uniform(0.5, 1.5, shape)
    return tf.constant(values, tf.float32, name=name)


def batch_norm(x, name, is_training=False):
    gamma, beta, mean, variance = (weights(x.shape[-1]) for _ in range(4))
    return tf.raw_ops.FusedBatchNormV3(
        x=x,
        scale=gamma,
        offset=beta,
        mean=mean,
        variance=variance,
        is_training=is_training,
        name=name,
    ).y


def two_batch_norms():
    """From `x` to `y`. `norm` folds; `stuck` does not, because `peek` reads its input too."""
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 6, 6, 3], name="x")
        first = tf.nn.conv2d(x, weights(3, 3, 3, 4, name="filter"), 1, "SAME", name="conv")
        active = tf.nn.relu(batch_norm(first, "norm"), name="relu")
        second = tf.nn.conv2d(active, weights(1, 1, 4, 4), 1, "SAME", name="conv2")
        tf.add(batch_norm(second, "stuck"), tf.tanh(second, name="peek"), name="y")
    return graph.as_graph_def()
