"""Small nets whose layers are large enough for int8 to gain, from `x` to `y`."""

import numpy as np
import tensorflow as tf
from cli_graphs import v1

CHANNELS = 32
PICTURE = (32, 32, CHANNELS)
NETS = {}


class Layers:
    """Each keeps a value of unit variance at about that."""

    def __init__(self):
        self.random = np.random.default_rng(0)

    def weights(self, *shape, terms):
        return (self.random.normal(size=shape) * np.sqrt(2 / terms)).astype("f")

    def biased(self, x):
        return tf.nn.bias_add(x, self.weights(x.shape[-1], terms=50))

    def conv(self, x, size=3, strides=1, padding="SAME", groups=1, gain=1, **options):
        depth = x.shape[-1] // groups
        kernel = gain * self.weights(size, size, depth, CHANNELS, terms=size * size * depth)
        return self.biased(tf.nn.conv2d(x, kernel.astype("f"), strides, padding, **options))

    def relu(self, x, **options):
        return tf.nn.relu(self.conv(x, **options))

    def depthwise(self, x, multiplier, padding="SAME", strides=1, **options):
        kernel = self.weights(3, 3, x.shape[-1], multiplier, terms=9)
        return self.biased(
            tf.raw_ops.DepthwiseConv2dNative(
                input=x, filter=kernel, strides=[1, strides, strides, 1], padding=padding, **options
            )
        )

    def dense(self, x, units):
        return self.biased(x @ self.weights(x.shape[-1], units, terms=x.shape[-1]))


def graph_of(function, shape=PICTURE):
    with tf.Graph().as_default() as graph:
        tf.identity(function(Layers(), v1.placeholder(tf.float32, [None, *shape], "x")), "y")
    return v1.graph_util.extract_sub_graph(graph.as_graph_def(), ["y"])


def samples(count, shape=PICTURE):
    return np.random.default_rng(1).uniform(-1, 1, (count, *shape)).astype("f")


def net(float_layers=0, shape=PICTURE, **ops):
    """`ops` counts the int8 ops whose names have these words."""

    def add(function):
        NETS[function.__name__] = (function, shape, float_layers, ops)
        return function

    return add


@net(Conv2D=3, Relu=2)
def chain(layers, x):
    return layers.conv(tf.nn.relu6(layers.conv(layers.relu(x), gain=8)))


@net(Conv2D=4)
def windows(layers, x):
    x = layers.relu(x, dilations=2)
    x = layers.relu(x, padding=[[0, 0], [2, 0], [1, 3], [0, 0]])
    x = layers.relu(tf.pad(x, [[0, 0], [3, 1], [0, 2], [0, 0]]), size=5, padding="VALID")
    return layers.relu(x, size=4, strides=2)


@net(Sum=2)
def residual_sums(layers, x):
    x = layers.relu(x)
    x = tf.nn.relu(layers.conv(layers.relu(x)) + x)
    return layers.relu(tf.nn.relu(layers.conv(layers.relu(x)) + layers.conv(x)))


@net(Sum=1)
def a_signed_float_summand(layers, x):
    return tf.nn.relu(layers.conv(layers.relu(x)) + tf.tanh(x))


@net(Conv2D=4, Sum=0)
def a_summand_that_is_read_later(layers, x):
    """The fused sum would write over it."""
    x = layers.relu(x)
    return layers.conv(tf.nn.relu(layers.conv(layers.relu(x)) + x)) * x


@net(Conv2D=2, Sum=0)
def a_summand_that_tensorflow_folds(layers, x):
    """The fused sum would write over a constant."""
    first = tf.reshape(x[:1], (1, *PICTURE))
    positions = tf.image.resize(layers.weights(1, 6, 6, CHANNELS, terms=2), PICTURE[:2])
    return tf.nn.relu(layers.conv(layers.relu(first)) + positions) + x


@net(Sum=2)
def equal_summands(layers, x):
    """Grappler merges equal nodes, and both sums would then write into one buffer."""
    first, second = (tf.nn.relu(layers.conv(layers.relu(x)) + tf.tanh(x)) for _ in range(2))
    return first - second


@net(Depthwise=2)
def depthwise(layers, x):
    x = tf.nn.relu6(layers.depthwise(layers.relu(x), 1))
    return layers.relu(tf.nn.relu(layers.depthwise(x, 2)))


@net(float_layers=1, Depthwise=3)
def depthwise_windows(layers, x):
    """Only the first two layers are padded as much as SAME would, and can pad themselves."""

    def padded(x, *edges):
        return tf.pad(layers.relu(x), [[0, 0], *edges, [0, 0]])

    def explicit(x, *edges, **options):
        padding = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *edges, 0, 0]}
        return tf.nn.relu(layers.depthwise(layers.relu(x), 1, **padding, **options))

    x = tf.nn.relu(layers.depthwise(padded(x, [1, 3], [4, 0]), 1, "VALID", dilations=[1, 2, 2, 1]))
    x = tf.image.resize(explicit(x, 1, 1, 2, 0, strides=2), (32, 32))
    x = tf.nn.relu(layers.depthwise(padded(x, [2, 3], [0, 1]), 1, "VALID"))
    return explicit(x, 2, 2, 0, 1)


@net(float_layers=1, Depthwise=0)
def depthwise_without_relu(layers, x):
    return layers.relu(layers.depthwise(layers.relu(x), 1))


@net(MaxPool=2, AvgPool=1)
def pools(layers, x):
    x = tf.nn.max_pool2d(layers.conv(x), 3, 1, "SAME")
    x = tf.nn.avg_pool2d(layers.relu(x), 3, 1, "SAME")
    return layers.relu(tf.nn.max_pool2d(layers.relu(x), 2, 2, "VALID"), size=7)


@net(float_layers=1, Conv2D=2)
def grouped(layers, x):
    return layers.relu(layers.relu(layers.relu(x), groups=2))


@net(shape=(1024,), Conv2D=2)
def dense(layers, x):
    return layers.dense(tf.nn.relu(layers.dense(x, 1024)), 768)


def with_an_outlier(layers, x):
    """One channel of the layer `loud` is so large that 8 bits leave nothing of the others."""
    gain = np.array([1000] + [1] * (CHANNELS - 1))
    x = layers.relu(layers.relu(x), gain=gain, name="loud")
    return layers.relu(layers.relu(layers.relu(x, gain=1 / gain[:, None], name="hushed")))


def normalized(layers, x):
    """Its batch norms hold the true moments of `samples`, whose channels are far from zero."""
    seen = tf.constant(samples(8))
    for _ in range(3):
        kernel = layers.weights(3, 3, CHANNELS, CHANNELS, terms=9 * CHANNELS)
        x, seen = (tf.nn.conv2d(each, kernel, 1, "SAME") for each in (x, seen))
        with v1.Session() as session:
            moments = session.run(tf.nn.moments(seen, [0, 1, 2]))
        terms = (np.ones(CHANNELS, "f"), np.full(CHANNELS, 8, "f"), *moments)
        x, seen = (
            tf.nn.relu(v1.nn.fused_batch_norm(each, *terms, is_training=False)[0])
            for each in (x, seen)
        )
    return x
