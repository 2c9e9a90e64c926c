"""large_saved_model.py make FOLDER | compare BEFORE AFTER: a SavedModel of 3 GB.

`make` saves it, and `compare` prints how far two such models' answers lie apart in TensorFlow.
"""

import sys

import numpy as np
import tensorflow as tf

WIDTH = 4096
LAYERS = 45


class Network(tf.Module):
    """Dense layers, each with a batch norm that scales some channels up and some down."""

    def __init__(self) -> None:
        super().__init__()
        random = np.random.default_rng(0)
        noise = random.standard_normal((WIDTH, WIDTH), np.float32) * np.float32(WIDTH**-0.5)
        self.kernels = [tf.Variable(np.roll(noise, layer, 0)) for layer in range(LAYERS)]
        statistics = random.uniform(0.5, 1.5, (LAYERS, 4, WIDTH)).astype(np.float32)
        self.norms = [[tf.Variable(each) for each in layer] for layer in statistics]

    @tf.function(input_signature=[tf.TensorSpec([None, WIDTH], name="x")], autograph=False)
    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        for kernel, norm in zip(self.kernels, self.norms, strict=True):
            x = tf.nn.relu(tf.nn.batch_normalization(x @ kernel, *norm, 1e-3))
        return x


def answer(folder: str) -> np.ndarray:
    rows = np.random.default_rng(1).standard_normal((2, WIDTH), np.float32)
    return tf.saved_model.load(folder)(rows).numpy()


def main() -> None:
    verb, *folders = sys.argv[1:]
    if verb == "make":
        tf.saved_model.save(Network(), folders[0])
    else:
        before, after = map(answer, folders)
        print(f"{np.abs(before - after).max() / np.abs(before).max():.0e}")


if __name__ == "__main__":
    main()
