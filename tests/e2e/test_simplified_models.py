"""Keras's own spellings, through the rules that simplify them, in TensorFlow's three settings."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from saved_models import assert_same_answers, meta_graph_of, ops_of, optimizer, random_values

layers = keras.layers


def encoder(x):
    y = layers.LayerNormalization(epsilon=1e-6)(x)
    x = x + layers.MultiHeadAttention(2, 4)(y, y)
    y = layers.Dense(16, activation="gelu")(layers.LayerNormalization(epsilon=1e-6)(x))
    return layers.Dense(3)((x + layers.Dense(8)(y))[:, 0])


def decoder(x):
    branches = [layers.Conv2D(2, size, padding="same")(x) for size in (3, 1)]
    x = layers.Add()([layers.BatchNormalization()(each) for each in (*branches, x)])
    return layers.UpSampling2D((3, 2))(layers.ReLU()(x))


def export(build, shape, folder, dtype="float32"):
    x = keras.Input(shape, name="x", dtype=dtype)
    model = keras.Model({"x": x}, {"y": build(x)})
    model.set_weights([random_values(*each.shape) / 2 for each in model.get_weights()])
    model.export(str(folder), verbose=False)
    return folder


@pytest.mark.parametrize(
    ("build", "sizes", "counts"),
    [
        (encoder, (5, 8), {"Erfc": 0, "Reshape": 0, "BatchMatMulV2": 0, "MatMul": 3, "Mul": 5}),
        (decoder, (3, 5, 2), {"Conv2D": 1, "AddV2": 0, "Tile": 0, "ResizeNearestNeighbor": 1}),
    ],
    ids=["encoder", "decoder"],
)
def test_the_result_is_short_and_right(build, sizes, counts, cli, tmp_path):
    model = export(build, [None] * (len(sizes) - 1) + [sizes[-1]], tmp_path / "m")
    out, _ = optimizer(cli, tmp_path)(model, "--signature=serving_default")
    ops = ops_of(meta_graph_of(out).graph_def)
    assert {op: ops[op] for op in counts} == counts
    assert_same_answers(model, out, "serving_default", x=random_values(2, *sizes))


def characters(x):
    x = layers.Embedding(5, 8)(x)
    y = layers.LayerNormalization(epsilon=1e-6)(x)
    return x + layers.MultiHeadAttention(2, 4)(y, y)


def test_a_small_vocabulary_looks_up_its_queries_keys_and_values(cli, tmp_path):
    model = export(characters, [None], tmp_path / "m", dtype="int32")
    out, _ = optimizer(cli, tmp_path)(model, "--signature=serving_default")
    ops = ops_of(meta_graph_of(out).graph_def)
    assert (ops["GatherV2"], ops["Einsum"], ops["Rsqrt"]) == (4, 3, 0)
    assert_same_answers(model, out, "serving_default", x=np.int32([[0, 4, 2], [3, 3, 1]]))


def test_a_half_model_converts_to_tflite_once_it_computes_in_float(cli, tmp_path):
    def half_convolution(x):
        return layers.Activation("linear")(layers.Conv2D(2, 2, dtype="mixed_float16")(x))

    model = export(half_convolution, (3, 3, 2), tmp_path / "m")
    out, _ = optimizer(cli, tmp_path)(model, "--passes=cast_floats inference")
    assert "Cast" not in ops_of(meta_graph_of(out).graph_def)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(out), ["serving_default"])
    x = random_values(1, 3, 3, 2)
    answer = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()(x=x)
    expected = tf.saved_model.load(str(model)).signatures["serving_default"](x=x)
    assert answer["y"] == pytest.approx(expected["y"].numpy(), rel=1e-2)
