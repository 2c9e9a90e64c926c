"""Trains a small Keras net for 8-bit inference, and writes it as a TFLite model.

    python quantize_digits.py digits.tflite

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository), in the copy that comes with scikit-learn. Every fifth picture is held out.
"""

import argparse
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from tensorflow import keras

import graphfold

STEPS = 600
BATCH_SIZE = 64
SCHEDULE: dict[str, Any] = {"quant_delay": 200, "freeze_delay": 400}

DIGITS = load_digits()
IMAGES = DIGITS.images.reshape(-1, 8, 8, 1).astype(np.float32) / 16
IS_HELD_OUT = np.arange(len(IMAGES)) % 5 == 0
TRAINING = IMAGES[~IS_HELD_OUT], DIGITS.target[~IS_HELD_OUT]
HELD_OUT = IMAGES[IS_HELD_OUT], DIGITS.target[IS_HELD_OUT]


def build(seed: int) -> Any:
    keras.utils.set_random_seed(seed)
    layers = [keras.Input((8, 8, 1))]
    for convolution in (
        keras.layers.Conv2D(16, 3, padding="same", use_bias=False),
        keras.layers.DepthwiseConv2D(3, strides=2, padding="same"),
        keras.layers.Conv2D(32, 4),
    ):
        layers += [convolution, keras.layers.BatchNormalization(momentum=0.9), keras.layers.ReLU(6)]
    return keras.Sequential([*layers, keras.layers.Flatten(), keras.layers.Dense(10)])


def train(model: Any, seed: int) -> None:
    model.compile(
        optimizer=keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.01, STEPS)),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    images, labels = TRAINING
    drawn = np.random.default_rng(seed).integers(len(images), size=STEPS * BATCH_SIZE)
    model.fit(images[drawn], labels[drawn], batch_size=BATCH_SIZE, shuffle=False, verbose=0)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("path", help="of the TFLite model to write")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    trainable = graphfold.keras.quantize(build(arguments.seed), **SCHEDULE)
    train(trainable, arguments.seed)
    trainable.export_tflite(arguments.path)

    _, accuracy = trainable.evaluate(*HELD_OUT, verbose=0)
    print(f"Folded {trainable.report.batch_norms_folded} batch norms. Accuracy: {accuracy:.1%}")


if __name__ == "__main__":
    main()
