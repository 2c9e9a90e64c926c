"""make_models.py FOLDER: writes the frozen graphs that the benchmarks run on.

Each has the input `x` and the output `y`. The weights are seeded noise.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

PARAMETERS = ("gamma", "beta", "moving_mean", "moving_variance")


def network(build: Callable[..., keras.Model]) -> tf.compat.v1.GraphDef:
    model = build(weights=None, classifier_activation=None)
    random = np.random.default_rng(0)
    # A fresh batch norm does nothing, which would flatter every optimizer.
    for layer in model.layers:
        for name in PARAMETERS:
            if (variable := getattr(layer, name, None)) is not None:
                variable.assign(random.uniform(0.5, 1.5, variable.shape).astype("f"))
    serve = tf.function(lambda x: tf.identity(model(x, training=False), name="y"))
    concrete = serve.get_concrete_function(tf.TensorSpec([1, 224, 224, 3]))
    return convert_variables_to_constants_v2(concrete).graph.as_graph_def()


def stack(layers: int, channels: int) -> tf.compat.v1.GraphDef:
    """Layers of a convolution, a fused batch norm and a Relu: eight nodes each."""
    random = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        value = tf.compat.v1.placeholder(tf.float32, [1, 4, 4, channels], name="x")
        for _ in range(layers):
            weights = random.random((1, 1, channels, channels), dtype="f") / channels
            value = tf.nn.conv2d(value, weights, 1, "VALID")
            parameters = random.uniform(0.5, 1.5, (len(PARAMETERS), channels)).astype("f")
            value = tf.compat.v1.nn.fused_batch_norm(value, *parameters, is_training=False)[0]
            value = tf.nn.relu(value)
        tf.identity(value, name="y")
    return graph.as_graph_def()


MODELS = {
    "resnet50-keras2": partial(network, tf_keras.applications.ResNet50),
    "resnet50-keras3": partial(network, keras.applications.ResNet50),
    "mobilenetv2-keras3": partial(network, keras.applications.MobileNetV2),
    "60-wide-layers": partial(stack, 60, 2048),
    "10-layers": partial(stack, 10, 8),
    "1000-layers": partial(stack, 1000, 4),
    "10000-layers": partial(stack, 10000, 4),
}


def main() -> None:
    folder = Path(sys.argv[1])
    for name, make in MODELS.items():
        path = folder / f"{name}.pb"
        if not path.exists():
            print(f"Building {name}", flush=True)
            unfinished = path.with_suffix(".part")
            unfinished.write_bytes(make().SerializeToString())
            unfinished.rename(path)


if __name__ == "__main__":
    main()
