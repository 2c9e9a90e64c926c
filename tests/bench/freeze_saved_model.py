"""Times graphfold on a SavedModel, beside TensorFlow's own load and freeze.

graphfold's time is that of the whole program: it starts, reads, freezes, folds and writes.
TensorFlow's leaves out its import, and it neither folds nor writes.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2


def save_resnet50(folder: Path) -> None:
    """Only the weights and the signature, which TensorFlow loads faster than Keras's own export."""
    import tf_keras

    model = tf_keras.applications.ResNet50(weights=None)
    module = tf.Module()
    module.weights = list(model.variables)
    serve = tf.function(lambda x: model(x, training=False))
    tf.saved_model.save(
        module, folder, serve.get_concrete_function(tf.TensorSpec(model.input_shape))
    )


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(model: Path, arguments: argparse.Namespace, result: Path) -> None:
    def tensorflow() -> None:
        loaded = tf.saved_model.load(str(model))
        convert_variables_to_constants_v2(loaded.signatures[arguments.signature])

    def graphfold() -> None:
        command = [arguments.program, "optimize", model, "-o", result]
        subprocess.run(
            [*command, "--signature", arguments.signature], check=True, stdout=subprocess.DEVNULL
        )

    times: dict[str, list[float]] = {"TensorFlow": [], "graphfold": []}
    for _ in range(arguments.rounds):
        times["TensorFlow"].append(seconds_of(tensorflow))
        times["graphfold"].append(seconds_of(graphfold))
        shutil.rmtree(result)
    for name, each in times.items():
        print(f"{name:10}  fastest {min(each):.3f} s, median {statistics.median(each):.3f} s")
    theirs, ours = times.values()
    print(
        f"graphfold is {min(theirs) / min(ours):.0f} times as fast by the fastest rounds, "
        f"and {statistics.median(theirs) / statistics.median(ours):.0f} by the medians"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="default: a Keras 2 ResNet-50")
    parser.add_argument("--signature", default="serving_default")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--program", default=Path(__file__).parents[2] / "build/bin/graphfold")
    arguments = parser.parse_args()
    # In memory, so that no disk is measured.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        model = arguments.model or Path(scratch) / "resnet50"
        if arguments.model is None:
            save_resnet50(model)
        race(model, arguments, Path(scratch) / "result")


if __name__ == "__main__":
    main()
