"""Trains three of keras.applications for a few steps, and compares TFLite's logits with `predict`.

The nets start from random weights, and learn from enlarged digits.
"""

import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from harness import print_table
from quantize_digits import HELD_OUT, TRAINING
from tflite_models import run_tflite, tensor_types

import graphfold

# Each with the value of a white pixel that it expects.
WHITES = {"MobileNetV2": 1, "ResNet50": 255, "EfficientNetB0": 255}
SIZE = 32
STEPS = 12
BATCH_SIZE = 32
SAMPLES = 64


def pictures(digits: np.ndarray, white: float) -> np.ndarray:
    return white * tf.image.grayscale_to_rgb(tf.image.resize(digits, (SIZE, SIZE))).numpy()


def build(name: str) -> keras.Model:
    keras.utils.set_random_seed(0)
    application = getattr(keras.applications, name)
    model = application(
        weights=None, input_shape=(SIZE, SIZE, 3), classes=10, classifier_activation=None
    )
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            # The usual averages need hundreds of steps, and until then all logits are alike.
            layer.momentum = 0.5
            # With half of its units off, each untrained layer would amplify the noise before it.
            layer.beta.assign(1.5 * np.ones(layer.beta.shape))
    return model


def sqnr(expected: np.ndarray, got: np.ndarray) -> str:
    """Only what differs between samples counts as signal, so a constant answer has 0 dB at best."""
    signal = np.var(expected, axis=0).mean()
    return f"{10 * np.log10(signal / np.mean((got - expected) ** 2)):.1f} dB"


def measure(name: str, path: Path) -> list[object]:
    model = build(name)
    began = time.perf_counter()
    trainable = graphfold.keras.quantize(model)
    seconds = time.perf_counter() - began
    trainable.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    digits, labels = (each[: STEPS * BATCH_SIZE] for each in TRAINING)
    trainable.fit(pictures(digits, WHITES[name]), labels, BATCH_SIZE, shuffle=False, verbose=0)
    trainable.export_tflite(path)

    x = pictures(HELD_OUT[0][:SAMPLES], WHITES[name])
    predicted = trainable.predict(x, verbose=0)
    ((logits, _),) = run_tflite(path, [x])
    nudged = x.copy()
    nudged[:, SIZE // 2, SIZE // 2] += WHITES[name] / 255
    report = trainable.report
    return [
        name,
        f"{report.batch_norms_folded} of {report.batch_norms_folded + report.batch_norms_left}",
        f"{seconds:.0f} s",
        ", ".join(sorted(each.__name__ for each in tensor_types(path))),
        sqnr(predicted, logits),
        sqnr(predicted, trainable.predict(nudged, verbose=0)),
        sqnr(predicted, model(x).numpy()),
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(name, Path(folder, "model.tflite")) for name in sys.argv[1:] or WHITES]
    against_predict = ["TFLite", "`predict` with one pixel changed", "Float"]
    print_table(["Model", "Folded", "`quantize`", "Tensors", *against_predict], rows)


if __name__ == "__main__":
    main()
