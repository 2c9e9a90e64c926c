"""Trains the net of docs/examples/quantize_digits.py in several ways, and prints their accuracy.

Under Keras 3 it adds 4-bit weights. With TF_USE_LEGACY_KERAS=1 it adds TensorFlow Model
Optimization, which needs tf_keras, and the time of a step.
"""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from harness import print_table
from quantize_digits import BATCH_SIZE, HELD_OUT, SCHEDULE, TRAINING, build, train
from serve_models import medians
from tflite_models import run_tflite, tensor_types

import graphfold

SEEDS = range(5)
TIMED_STEPS = 500
FLOAT, OURS, PEER = "Float", "graphfold, int8 TFLite", "Model Optimization, int8 TFLite"

# How many held-out pictures each way gets right.
Scores = dict[str, int]


def trained(model: Any, seed: int) -> Any:
    train(model, seed)
    return model


def right_in_keras(model: Any) -> int:
    _, accuracy = model.evaluate(*HELD_OUT, verbose=0)
    return round(accuracy * len(HELD_OUT[1]))


def right_in_tflite(export: Callable[[Path], None]) -> int:
    images, labels = HELD_OUT
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "digits.tflite")
        export(path)
        assert tensor_types(path) == {np.int8, np.int32}
        ((logits, _),) = run_tflite(path, [images])
    return int(np.sum(logits.argmax(axis=1) == labels))


def rounded_after_training(model: Any, weight_bits: int) -> Any:
    """Learns ranges alone: the batch norms are frozen, and no optimizer runs."""
    rounded = graphfold.keras.quantize(model, freeze_delay=0, weight_bits=weight_bits)
    for images in tf.data.Dataset.from_tensor_slices(TRAINING[0]).batch(BATCH_SIZE):
        rounded(images, training=True)
    rounded.compile(loss=model.loss, metrics=["accuracy"])
    return rounded


def under_keras_3(seed: int) -> Scores:
    plain = trained(build(seed), seed)
    ours = trained(graphfold.keras.quantize(build(seed), **SCHEDULE), seed)
    narrow = trained(graphfold.keras.quantize(build(seed), weight_bits=4, **SCHEDULE), seed)
    return {
        FLOAT: right_in_keras(plain),
        OURS: right_in_tflite(ours.export_tflite),
        "4-bit weights, trained with the fold": right_in_keras(narrow),
        "4-bit weights, rounded after training": right_in_keras(rounded_after_training(plain, 4)),
    }


def export_peer(model: Any, path: Path) -> None:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    path.write_bytes(converter.convert())


def trained_rivals(seed: int) -> dict[str, Any]:
    import tensorflow_model_optimization as tfmot

    return {
        FLOAT: trained(build(seed), seed),
        OURS: trained(graphfold.keras.quantize(build(seed), **SCHEDULE), seed),
        PEER: trained(tfmot.quantization.keras.quantize_model(build(seed)), seed),
    }


def scores_of(rivals: dict[str, Any]) -> Scores:
    return {
        FLOAT: right_in_keras(rivals[FLOAT]),
        OURS: right_in_tflite(rivals[OURS].export_tflite),
        PEER: right_in_tflite(partial(export_peer, rivals[PEER])),
    }


def print_scores(title: str, by_seed: list[Scores]) -> None:
    count = len(HELD_OUT[1])
    rows = []
    for way in by_seed[0]:
        right = [scores[way] for scores in by_seed]
        rows.append([way, ", ".join(map(str, right)), f"{np.mean(right) / count:.2%}"])
    print_table([title, f"Right of {count}, by seed", "Mean"], rows)


def print_step_times(rivals: dict[str, Any]) -> None:
    batch = tuple(each[:BATCH_SIZE] for each in TRAINING)
    batches = iter(tf.data.Dataset.from_tensors(batch).repeat())
    steps = [partial(model.make_train_function(), batches) for model in rivals.values()]
    seconds = dict(zip(rivals, medians(steps, TIMED_STEPS), strict=True))
    print_table(
        ["A step", "Time", "Over that of Model Optimization"],
        (
            [way.split(",")[0], f"{each * 1e3:.2f} ms", f"{each / seconds[PEER]:.2f}"]
            for way, each in seconds.items()
        ),
    )


def main() -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    if os.environ.get("TF_USE_LEGACY_KERAS") != "1":
        print_scores("Keras 3", [under_keras_3(seed) for seed in SEEDS])
        return
    by_seed = [trained_rivals(seed) for seed in SEEDS]
    print_scores("tf_keras", [scores_of(rivals) for rivals in by_seed])
    print()
    print_step_times(by_seed[0])


if __name__ == "__main__":
    main()
