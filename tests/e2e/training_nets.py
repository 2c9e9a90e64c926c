"""Small nets that are still to be trained."""

from dataclasses import dataclass

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.training.moving_averages import assign_moving_average

EPSILON = 0.01
DECAY = 0.7


@dataclass
class Block:
    """A layer, a batch norm and an activation. Calling it adds them to the graph."""

    layer: str = "conv"
    fused: bool = True
    gamma: bool = True
    beta: bool = True
    bias: bool = False
    residual: bool = False
    activation: object = tf.nn.relu
    # Gives the mean and variance of an unfused batch norm.
    moments: object = tf.nn.moments
    # How the moving averages are assigned: "decrement", "sum", "in_op" or "debiased".
    update: str = "decrement"
    # Whether the result waits for the updates, which are otherwise in a collection.
    forced: bool = False
    resource: bool = False
    layout: str = "NHWC"
    scope: str = "block"

    def __call__(self, x, training):
        with tf.variable_scope(self.scope, use_resource=self.resource):
            y = self._layer(x)
            if self.bias:
                y += self._spread(variable("bias", [self._channels], y.dtype))
            with tf.variable_scope("BatchNorm"):
                y = (self._fused if self.fused else self._unfused)(y, training)
            return self.activation(x + y if self.residual else y)

    def _layer(self, x):
        def weights(*shape):
            return variable("weights", shape, x.dtype)

        self._channels = 6 if self.layer == "depthwise" else 3
        same = {"strides": [1, 1, 1, 1], "padding": "SAME"}
        match self.layer:
            case "conv":
                return tf.nn.conv2d(x, weights(2, 3, 3, 3), **same, data_format=self.layout)
            case "atrous":
                return tf.nn.atrous_conv2d(x, weights(3, 3, 3, 3), 2, "SAME")
            case "depthwise":
                return tf.nn.depthwise_conv2d_native(x, weights(2, 2, 3, 2), **same)
            case "transposed":
                return tf.nn.conv2d_transpose(x, weights(2, 2, 3, 3), tf.shape(x), **same)
            case "volume":
                return tf.nn.conv3d(x[:, None], weights(1, 2, 2, 3, 3), [1] * 5, "SAME")
            case "matmul" | "matmul_b":
                rows = tf.reshape(x, [-1, 3])
                return tf.matmul(rows, weights(3, 3), transpose_b=self.layer == "matmul_b")

    def _spread(self, vector):
        return tf.reshape(vector, [1, -1, 1, 1]) if self.layout == "NCHW" else vector

    def _parameters(self):
        shape = [self._channels]
        return (
            variable("gamma", shape) if self.gamma else None,
            variable("beta", shape) if self.beta else None,
            variable("moving_mean", shape, trainable=False),
            variable("moving_variance", shape, trainable=False, low=0.5),
        )

    def _fused(self, z, training):
        gamma, beta, *moving = self._parameters()
        in_op = self.update == "in_op"
        y, *batch = tf.nn.fused_batch_norm(
            tf.reshape(z, [-1, 1, 1, self._channels]) if z.shape.rank == 2 else z,
            tf.ones([self._channels]) if gamma is None else gamma,
            beta,
            *(moving if in_op or not training else ()),
            epsilon=EPSILON,
            data_format=self.layout,
            is_training=training,
            exponential_avg_factor=1 - DECAY if in_op else 1.0,
        )
        y = tf.reshape(y, tf.shape(z)) if z.shape.rank == 2 else y
        return self._updated(y, moving, batch) if training else y

    def _unfused(self, z, training):
        gamma, beta, *moving = self._parameters()
        axes = [0, 2, 3] if self.layout == "NCHW" else list(range(z.shape.rank - 1))
        statistics = self.moments(z, axes) if training else moving
        vectors = [None if v is None else self._spread(v) for v in (*statistics, beta, gamma)]
        y = tf.nn.batch_normalization(z, *vectors, EPSILON)
        return self._updated(y, moving, statistics) if training else y

    def _updated(self, y, moving, batch):
        updates = []
        for old, new in zip(moving, batch, strict=True):
            if self.update == "sum":
                updates.append(tf.assign(old, old * DECAY + new * (1 - DECAY)))
            elif self.update == "in_op":
                updates.append(tf.assign(old, new))
            else:
                updates.append(assign_moving_average(old, new, DECAY, self.update == "debiased"))
        if self.forced:
            with tf.control_dependencies(updates):
                return tf.identity(y)
        for update in updates:
            tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, update)
        return y


def variable(name, shape, dtype=tf.float32, trainable=True, low=-1.0):
    """Has the same random value in every graph."""
    seed = list(f"{tf.get_variable_scope().name}/{name}".encode())
    value = np.random.default_rng(seed).uniform(low, low + 2, shape).astype(dtype.as_numpy_dtype)
    return tf.get_variable(name, initializer=value, trainable=trainable)


def export(net, training, shape=(None, 5, 5, 3), saver=None):
    """The MetaGraph of `y = net(x, training)`. `saver` makes its saver."""
    with tf.Graph().as_default():
        tf.train.get_or_create_global_step()
        tf.identity(net(tf.placeholder(tf.float32, shape, name="x"), training), name="y")
        return tf.train.export_meta_graph(saver_def=saver and saver().as_saver_def())


def chain(*blocks):
    def net(x, training):
        for block in blocks:
            x = block(x, training)
        return x

    return net


def batch(seed, shape=(4, 5, 5, 3)):
    return np.random.default_rng(seed).normal(0.5, 1.5, shape).astype(np.float32)
