"""Trains the demo's model and freezes it as digits.pb, beside this script.

The model reads 8x8 pictures of handwritten digits: `image` is [batch, 8, 8, 1] with values from
0 to 16, and `probabilities` is [batch, 10].

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository), in the copy that comes with scikit-learn. Every fifth picture is held out.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tf_keras as keras
from sklearn.datasets import load_digits
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

IMAGE_SHAPE = (8, 8, 1)


def build() -> keras.Model:
    model = keras.Sequential([keras.Input(IMAGE_SHAPE)], name="digits")

    def add_normalized(layer: keras.layers.Layer) -> None:
        model.add(layer)
        model.add(keras.layers.BatchNormalization(momentum=0.9, name=f"{layer.name}_norm"))
        model.add(keras.layers.ReLU(name=f"{layer.name}_relu"))

    add_normalized(keras.layers.Conv2D(16, 3, padding="same", use_bias=False, name="conv"))
    add_normalized(keras.layers.DepthwiseConv2D(3, strides=2, padding="same", name="depthwise"))
    add_normalized(keras.layers.Conv2D(32, 3, name="conv2"))
    model.add(keras.layers.Flatten())
    add_normalized(keras.layers.Dense(32, name="dense"))
    model.add(keras.layers.Dense(10, activation="softmax", name="classes"))
    return model


def freeze(model: keras.Model) -> bytes:
    function = tf.function(lambda image: model(image, training=False))
    image = tf.TensorSpec((None, *IMAGE_SHAPE), name="image")
    frozen = convert_variables_to_constants_v2(function.get_concrete_function(image))
    graph = frozen.graph.as_graph_def()
    (output,) = (node for node in graph.node if node.name == frozen.outputs[0].op.name)
    output.name = "probabilities"
    return bytes(graph.SerializeToString(deterministic=True))


def main() -> None:
    keras.utils.set_random_seed(1)
    digits = load_digits()
    images = digits.images.reshape(-1, *IMAGE_SHAPE).astype(np.float32)
    held_out = np.arange(len(images)) % 5 == 0

    model = build()
    model.compile("adam", "sparse_categorical_crossentropy", ["accuracy"])
    model.fit(images[~held_out], digits.target[~held_out], epochs=20, verbose=0)
    _, accuracy = model.evaluate(images[held_out], digits.target[held_out], verbose=0)
    print(f"Accuracy on {held_out.sum()} held-out pictures: {accuracy:.3f}")
    Path(__file__).with_name("digits.pb").write_bytes(freeze(model))


if __name__ == "__main__":
    main()
