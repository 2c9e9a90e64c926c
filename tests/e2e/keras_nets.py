"""Tiny nets of every kind that graphfold.keras.quantize takes. `k` is keras or tf_keras."""

import numpy as np
import tensorflow as tf

IMAGE = (6, 6, 2)
CLASSES = 3


def block(k, x, channels=4, **options):
    x = k.layers.Conv2D(channels, 3, padding="same", **options)(x)
    return k.layers.ReLU(6.0)(k.layers.BatchNormalization(momentum=0.8)(x))


def head(k, x, name=None):
    pooled = k.layers.GlobalAveragePooling2D()(x)
    return k.layers.Dense(CLASSES, activation="softmax", name=name)(pooled)


def dropout(k):
    """By default the masks of tf_keras depend on how often the layer has been traced."""
    if k.__name__ == "tf_keras":
        return k.layers.Dropout(0.25, seed=1, force_generator=True)
    return k.layers.Dropout(0.25, seed=1)


def sequential(k):
    """With dropout, regularizers, a Conv1D, and a batch norm that cannot be folded."""
    return k.Sequential(
        [
            k.Input(IMAGE),
            k.layers.Conv2D(4, 3, use_bias=False, kernel_regularizer="l2", name="conv"),
            k.layers.BatchNormalization(momentum=0.8, name="norm"),
            k.layers.Activation("relu", activity_regularizer=k.regularizers.L1(0.01)),
            k.layers.BatchNormalization(momentum=0.8, name="late_norm"),
            dropout(k),
            k.layers.Reshape((16, 4)),
            k.layers.Conv1D(4, 3, name="conv1d"),
            k.layers.BatchNormalization(momentum=0.8),
            k.layers.Activation("swish"),
            k.layers.Flatten(),
            k.layers.Dense(CLASSES, activation="softmax", name="classes"),
        ]
    )


def functional(k):
    """With two inputs and two outputs, which share a layer and its batch norm."""
    left, right = k.Input(IMAGE, name="left"), k.Input(IMAGE, name="right")
    conv, norm = k.layers.Conv2D(4, 3, padding="same"), k.layers.BatchNormalization(momentum=0.8)
    a, b = (k.layers.ReLU()(norm(conv(each))) for each in (left, right))
    joined = k.layers.AveragePooling2D(2)(k.layers.Concatenate()([a, b]))
    outputs = [head(k, joined, "joined"), head(k, k.layers.Add()([a, b]), "added")]
    return k.Model([left, right], outputs)


def nested(k):
    """With a frozen inner model, and a grouped convolution, which Keras puts in a function."""
    inner_input, image = k.Input(IMAGE), k.Input(IMAGE)
    inner = k.Model(inner_input, block(k, inner_input), name="inner")
    inner.trainable = False
    return k.Model(image, head(k, block(k, inner(image), groups=2)))


def subclassed(k):
    """With a tf.function, and a loss of its own."""

    class Net(k.Model):
        def __init__(self):
            super().__init__()
            self.conv = k.layers.DepthwiseConv2D(3)
            self.norm = k.layers.BatchNormalization(momentum=0.8)
            self.dense = k.layers.Dense(CLASSES)

        @tf.function
        def features(self, x, training):
            return tf.nn.relu(self.norm(self.conv(x), training=training))

        def call(self, x, training=False):
            x = tf.reduce_mean(self.features(x, bool(training)), [1, 2])
            self.add_loss(0.1 * tf.reduce_mean(tf.square(x)))
            return tf.nn.softmax(self.dense(x))

    net = Net()
    net(np.zeros((1, *IMAGE), np.float32))
    return net


def mixed(k, policy="mixed_float16"):
    """It is smooth, since a value that rounds across the kink of a Relu has another gradient."""
    k.mixed_precision.set_global_policy(policy)
    try:
        image = k.Input(IMAGE)
        x = k.layers.BatchNormalization(momentum=0.8)(k.layers.Conv2D(4, 3)(image))
        x = k.layers.GlobalAveragePooling2D()(k.layers.Activation("tanh")(x))
        x = k.layers.BatchNormalization(momentum=0.8)(k.layers.Dense(4)(x))
        logits = k.layers.Dense(CLASSES)(x)
        return k.Model(image, k.layers.Activation("softmax", dtype="float32")(logits))
    finally:
        k.mixed_precision.set_global_policy("float32")


def samples(model, count):
    """Inputs and labels for `model`. Brightness tells the class."""
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=count)
    inputs, outputs = (len(getattr(model, end, None) or [0]) for end in ("inputs", "outputs"))
    x = random.normal(labels.reshape(-1, 1, 1, 1) - 1, size=(inputs, count, *IMAGE))
    x = x.astype(np.float32)
    return (x[0] if inputs == 1 else list(x)), (labels if outputs == 1 else [labels] * outputs)
