"""Graphs that are right as they come, and that a rewrite could expose to a fault of TensorFlow."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from tf_settings import (
    GRAPPLER_OFF,
    ONEDNN,
    SETTINGS,
    assert_values,
    call_as_serving,
    difference,
    run_graph,
)

tf1 = tf.compat.v1
RANDOM = np.random.default_rng(11)


def noise(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.fixture
def optimized(cli, tmp_path):
    """optimized(build, *values): jobs that run `build` on the values, before and after."""

    def optimize(build, *values, open_axes=1):
        with tf.Graph().as_default() as graph:
            shapes = ((None,) * open_axes + value.shape[open_axes:] for value in values)
            inputs = [tf1.placeholder(tf.float32, shape) for shape in shapes]
            tf.identity(build(*inputs), "y")
        before, after = tmp_path / "before.pb", tmp_path / "after.pb"
        before.write_bytes(graph.as_graph_def().SerializeToString())
        cli("optimize", before, "-o", after, "--outputs", "y")
        feeds = {each.name: value for each, value in zip(inputs, values, strict=True)}
        return (partial(run_graph, path, "y:0", feeds) for path in (before, after))

    return optimize


def assert_kept(before, after):
    assert_values(after, GRAPPLER_OFF.run(before))


def first_best(x):
    return tf.argmax(x, -1)


@pytest.mark.parametrize(
    "build",
    [
        lambda x: first_best(tf.minimum(tf.maximum(x, 0.0), 6.0)),
        lambda x: first_best(tf.sigmoid(x)[:, 0]),
        lambda x: tf.argmin(tf.nn.relu(-x)[:, 0], -1),
        lambda x: first_best(tf.nn.relu6(x) * tf.ones_like(x)),
        lambda x: first_best(-(tf.nn.relu(tf.matmul(x[0], -np.eye(3, dtype="f"))) * 2.5)),
    ],
    ids=["joined clamps", "hoisted slice", "argmin", "neutral operand", "folded scale"],
)
def test_ties_before_an_argmax_stay(optimized, build):
    assert_kept(*optimized(build, np.float32([[[20, 30, 1], [1, 2, 3]]])))


def test_ties_stay_when_the_bias_that_shielded_a_relu_goes(optimized):
    def build(x):
        parts = (tf.nn.conv2d(part, noise(1, 1, 2, 1), 1, "SAME") for part in tf.split(x, 2, 3))
        return first_best(tf.nn.relu(tf.nn.bias_add(tf.concat(list(parts), 3), noise(2) / 9)))

    assert_kept(*optimized(build, noise(2, 6, 6, 4)))


@pytest.mark.parametrize("call", [tf.sigmoid, tf.function(tf.sigmoid, autograph=False)])
def test_an_argmax_that_came_after_a_sigmoid_keeps_grapplers_answer(optimized, call):
    before, after = optimized(lambda x: first_best(call(x)), np.float32([[20, 30, 1]]))
    assert difference(GRAPPLER_OFF.run(before), ONEDNN.run(before), 0)
    for setting in SETTINGS:
        assert_values(after, setting.run(before), settings=[setting])


@pytest.fixture
def frozen(cli, tmp_path):
    """frozen(build, width, x): jobs that run `build` on x and a variable, before and after."""

    def freeze(build, width, x):
        module = tf.Module()
        module.width = tf.Variable(width)
        serve = tf.function(lambda x: {"y": build(x, module.width)}, autograph=False)
        signature = serve.get_concrete_function(tf.TensorSpec([None], x.dtype))
        before, after = tmp_path / "before", tmp_path / "after"
        tf.saved_model.save(module, before, signature)
        cli("optimize", before, "-o", after)
        return (partial(call_as_serving, path, "serving_default", x=x) for path in (before, after))

    return freeze


@pytest.mark.parametrize(
    ("build", "width"),
    [
        (lambda x, w: tf.floor((x - w) / w), np.float32(41)),
        (lambda x, w: tf.floor(x / w), np.float64(49)),
        (lambda x, w: tf.floor(x / w), np.float16(11)),
        (lambda x, w: tf.floor(0.5 + x / (2 * w)), np.float32(41)),
        (lambda x, w: tf.cast(tf.clip_by_value(x / w, 0, 9), tf.int32), np.float32(41)),
        (lambda x, w: x[:, None] / w >= 1, np.float32([2, 41])),
        (lambda x, w: tf.concat([tf.transpose(x[None] / w), x[:, None]], 1) // 1, np.float32(41)),
        (
            lambda x, w: tf.sign(tf.reduce_min(tf.where(x > 0, x / w, x)[None], 0) - 1),
            np.float32(41),
        ),
    ],
    ids=["floor", "double", "half", "nearest", "clipped cast", "comparison", "moved", "chosen"],
)
def test_a_quotient_by_a_frozen_variable_stays_whole(frozen, build, width):
    x = np.arange(1, 500, dtype=width.dtype)
    before, after = frozen(build, width, x)
    assert_values(after, ONEDNN.run(before), tolerance=0)


def test_a_quotient_by_a_frozen_zero_stays_infinite(frozen):
    width = np.float32([0, 41])
    assert_kept(*frozen(lambda x, w: tf.floor(x / w), width, np.float32([1, 50])))


def test_a_quotient_that_came_with_a_literal_divisor_keeps_grapplers_answer(optimized):
    before, after = optimized(lambda x: tf.floor(x / 41), np.float32([41]))
    assert difference(GRAPPLER_OFF.run(before), ONEDNN.run(before), 0)
    for setting in SETTINGS:
        assert_values(after, setting.run(before), settings=[setting])


@pytest.mark.parametrize(
    ("product", "other"),
    [
        (lambda x, w: tf.tensordot(x, w[0, 0], 1) * 0.3, (1, 1, 4, 5)),
        (lambda x, w: (tf.matmul(x, w) * 0.3)[:, :, :1], (1, 2, 4, 5)),
    ],
    ids=["tensordot", "hoisted slice"],
)
def test_a_sum_still_enlarges_a_scaled_product(optimized, product, other):
    values = noise(1, 2, 70, 4), noise(*other), noise(3, 1, 1, 5)
    assert_kept(*optimized(lambda x, w, addend: product(x, w) + addend, *values))


def test_a_padded_conv3d_whose_windows_leave_gaps_reads_the_same_elements(optimized):
    def build(x):
        padded = tf.pad(x, [[0, 0], [0, 0], [1, 1], [1, 1], [0, 0]])
        return tf.nn.conv3d(padded, noise(1, 3, 3, 1, 1), [1, 3, 1, 1, 1], "VALID")

    assert_kept(*optimized(build, noise(1, 6, 4, 4, 1)))


@pytest.mark.parametrize(
    ("zeros", "padding"),
    [
        (np.int32([[0, 0], [0, 0], [0, 0], [0, 1]]), "VALID"),
        (np.int32([[0, 1], [1, 1], [1, 1], [0, 0]]), "VALID"),
        (np.int32([[0, 0], [1, 1], [1, 1], [1, 1], [0, 0]]), "SAME"),
        (np.int64([[0, 0], [2, 0], [1, 1], [1, 1], [0, 0]]), "VALID"),
        (np.int32([[0, 0], [0, 0], [0, 0], [0, 0], [0, 1]]), "VALID"),
    ],
    ids=["channels", "batch", "3D SAME", "3D int64", "3D channels"],
)
def test_a_pad_keeps_its_zeros_when_the_scale_after_it_folds(optimized, zeros, padding):
    axes, channels = len(zeros) - 2, 2 + zeros[-1].sum()

    def build(x):
        scaled = tf.pad(x, zeros) * noise(channels)
        return tf.nn.convolution(scaled, noise(*[3] * axes, channels, 4), padding=padding)

    assert_kept(*optimized(build, noise(2, *[4] * axes, 2)))


def test_a_fetched_sum_before_a_spelled_leaky_relu_stays(cli, tmp_path):
    with tf.Graph().as_default() as graph:
        x = tf1.placeholder(tf.float32, (2, 4, 4, 2), "x")
        scaled = tf.nn.conv2d(x, noise(1, 1, 2, 3), 1, "SAME") * noise(3)
        inner = tf.add(scaled, noise(3), "inner")
        tf.negative(tf.maximum(inner, 0.25 * inner), "y")
    before, after = tmp_path / "before.pb", tmp_path / "after.pb"
    before.write_bytes(graph.as_graph_def().SerializeToString())
    cli("optimize", before, "-o", after, "--outputs", "inner,y", "--passes", "push_mul_into_conv")
    fetches, feeds = {"inner": "inner:0", "y": "y:0"}, {"x:0": noise(2, 4, 4, 2)}
    assert_kept(*(partial(run_graph, path, fetches, feeds) for path in (before, after)))


@pytest.mark.parametrize("batch", [0, 2])
def test_attention_whose_length_is_left_open_takes_an_empty_batch(optimized, batch):
    def attention(x, mask):
        count = tf.shape(x)[0]

        def heads():
            split = tf.reshape(tf.matmul(x, noise(4, 4)), [count, -1, 2, 2])
            return tf.transpose(split, [0, 2, 1, 3])

        scores = tf.matmul(heads(), heads(), transpose_b=True) + mask[:, None, None]
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), heads()), [0, 2, 1, 3])
        return x + tf.matmul(tf.reshape(mixed, [count, -1, 4]), noise(4, 4))

    assert_kept(*optimized(attention, noise(batch, 5, 4), noise(batch, 5), open_axes=2))
