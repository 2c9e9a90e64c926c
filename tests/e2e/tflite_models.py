"""Runs int8 TFLite models on float samples."""

import numpy as np
import tensorflow as tf


def tensor_types(path):
    return {each["dtype"] for each in tf.lite.Interpreter(str(path)).get_tensor_details()}


def run_tflite(path, inputs):
    """Gives each output as floats, with the distance between two of its levels."""
    interpreter = tf.lite.Interpreter(str(path), num_threads=1)
    entries = interpreter.get_input_details()
    for entry, x in zip(entries, inputs, strict=True):
        interpreter.resize_tensor_input(entry["index"], x.shape)
    interpreter.allocate_tensors()
    for entry, x in zip(entries, inputs, strict=True):
        scale, zero = entry["quantization"]
        if entry["dtype"] == np.int8:
            x = np.clip(np.round(x / scale) + zero, -128, 127)
        interpreter.set_tensor(entry["index"], x.astype(entry["dtype"]))
    interpreter.invoke()
    results = []
    for entry in interpreter.get_output_details():
        y = interpreter.get_tensor(entry["index"]).astype(np.float32)
        scale, zero = entry["quantization"]
        results.append(((y - zero) * scale if scale else y, scale))
    return results
