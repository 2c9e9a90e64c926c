"""Trains a small net for 8-bit inference through a graphfold server, and converts it to TFLite.

    python quantize_digits.py HOST:PORT FOLDER

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository), in the copy that comes with scikit-learn. Every fifth picture is held out.
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow.compat.v1 as tf
from sklearn.datasets import load_digits

import graphfold

STEPS = 600
BATCH_SIZE = 64
FOR_TRAINING = (
    "fold_training_batch_norms(freeze_delay=400) "
    "insert_fake_quant(quant_delay=200, symmetric_weights=true)"
)
FOR_EVALUATION = "fold_training_batch_norms(is_training=false) insert_fake_quant(is_training=false)"
# A picture's values are whole numbers from 0 to 16, which the net takes as 0 to 1.
LEVELS = 16


def build(training: bool, seed: int) -> Any:
    """The net as a MetaGraph. Layers have names, so that both of its forms agree on them."""
    keras.utils.set_random_seed(seed)
    layers = [
        keras.layers.Conv2D(16, 3, padding="same", use_bias=False, name="conv"),
        keras.layers.DepthwiseConv2D(3, strides=2, padding="same", name="depthwise"),
        keras.layers.Conv2D(32, 4, name="wide"),
    ]
    with tf.Graph().as_default() as graph:
        tf.train.get_or_create_global_step()
        x = tf.placeholder(tf.float32, [None, 8, 8, 1], name="image")
        for layer in layers:
            norm = keras.layers.BatchNormalization(momentum=0.9, name=f"{layer.name}_norm")
            x = tf.nn.relu6(norm(layer(x), training=training))
        x = keras.layers.Dense(10, name="classes")(tf.reshape(x, [-1, 32]))
        tf.identity(x, name="logits")
        # Keras 3 does not list the updates of its moving averages.
        initializers = {variable.initializer for variable in tf.global_variables()}
        for op in graph.get_operations():
            if op.type == "AssignVariableOp" and op not in initializers:
                tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, op)
        return tf.train.export_meta_graph(saver_def=tf.train.Saver().as_saver_def())


@contextmanager
def imported(meta_graph: Any) -> Iterator[tuple[Any, Any]]:
    with tf.Graph().as_default(), tf.Session() as session:
        yield session, tf.train.import_meta_graph(meta_graph)


def train(meta_graph: Any, images: Any, labels: Any, checkpoint: Path, seed: int) -> None:
    with imported(meta_graph) as (session, saver):
        truth = tf.placeholder(tf.int64, [None])
        logits = session.graph.get_tensor_by_name("logits:0")
        loss = tf.losses.sparse_softmax_cross_entropy(truth, logits)
        step = tf.train.get_global_step()
        optimizer = tf.train.AdamOptimizer(tf.train.cosine_decay(0.01, step, STEPS))
        with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
            descend = optimizer.minimize(loss, step)
        session.run(tf.global_variables_initializer())
        for batch in np.random.default_rng(seed).integers(len(images), size=(STEPS, BATCH_SIZE)):
            session.run(descend, {"image:0": images[batch] / LEVELS, truth: labels[batch]})
        saver.save(session, str(checkpoint), write_meta_graph=False)


def predict(meta_graph: Any, checkpoint: Path, images: Any) -> Any:
    with imported(meta_graph) as (session, saver):
        saver.restore(session, str(checkpoint))
        return session.run("logits:0", {"image:0": images / LEVELS}).argmax(axis=1)


def convert(meta_graph: Any, checkpoint: Path) -> bytes:
    with imported(meta_graph) as (session, saver):
        saver.restore(session, str(checkpoint))
        image, logits = map(session.graph.get_tensor_by_name, ["image:0", "logits:0"])
        converter = tf.lite.TFLiteConverter.from_session(session, [image], [logits])
        converter.inference_type = tf.int8
        converter.quantized_input_stats = {"image": (0, LEVELS)}
        return bytes(converter.convert())


def predict_in_tflite(model: Path, images: Any) -> Any:
    interpreter = tf.lite.Interpreter(str(model))
    (image,), (logits,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.resize_tensor_input(image["index"], images.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(image["index"], images.astype(np.int8))
    interpreter.invoke()
    return interpreter.get_tensor(logits["index"]).argmax(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("server", help="HOST:PORT of a graphfold-server")
    parser.add_argument("folder", type=Path, help="for the checkpoints and digits.tflite")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folder, seed = arguments.folder, arguments.seed
    folder.mkdir(parents=True, exist_ok=True)

    digits = load_digits()
    images, labels = digits.images.reshape(-1, 8, 8, 1), digits.target
    held_out = np.arange(len(images)) % 5 == 0

    float_training, float_evaluation = build(True, seed), build(False, seed)
    with graphfold.Client(arguments.server) as client:
        training, report = client.optimize(float_training, outputs="logits", passes=FOR_TRAINING)
        evaluation, _ = client.optimize(float_evaluation, outputs="logits", passes=FOR_EVALUATION)
    print(f"Batch norms: {report.batch_norms_folded} folded, {report.batch_norms_left} left")

    train(float_training, images[~held_out], labels[~held_out], folder / "float", seed)
    train(training, images[~held_out], labels[~held_out], folder / "quantized", seed)
    (folder / "digits.tflite").write_bytes(convert(evaluation, folder / "quantized"))

    predictions = {
        "float": predict(float_evaluation, folder / "float", images[held_out]),
        "fake-quantized": predict(evaluation, folder / "quantized", images[held_out]),
        "8-bit TFLite": predict_in_tflite(folder / "digits.tflite", images[held_out]),
    }
    for name, predicted in predictions.items():
        right = np.sum(predicted == labels[held_out])
        print(f"{name}: {right} of {len(predicted)} right ({right / len(predicted):.1%})")


if __name__ == "__main__":
    main()
