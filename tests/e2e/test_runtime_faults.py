"""Each spelling that TensorFlow gets wrong as it loads a graph, and its safe form.

A row's test first shows the fault, so it also tells when TensorFlow no longer needs the row.
"""

import json
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_settings import (
    GRAPPLER_OFF,
    NO_ONEDNN,
    ONEDNN,
    SETTINGS,
    assert_values,
    call_as_serving,
    difference,
    outcomes,
    run_graph,
)

tf1 = tf.compat.v1
RANDOM = np.random.default_rng(7)
EPSILON = 0.25


def random_values(*shape):
    return RANDOM.uniform(0.5, 1.5, shape).astype(np.float32)


@pytest.fixture
def check_row(cli, tmp_path):
    """check_row(build, shape, rule, faulty): `build(x)` fails in the setting `faulty` until the
    rule has respelled it."""

    def check(build, shape, rule, faulty, settings=SETTINGS, declared=None, fed=("x",)):
        with tf.Graph().as_default() as graph:
            x = tf1.placeholder(tf.float32, declared or (None, *shape[1:]), "x")
            tf.identity(build(x), "y")
        paths = [tmp_path / f"{index}.pb" for index in range(4)]
        source, respelled, once, twice = paths
        source.write_bytes(graph.as_graph_def().SerializeToString())
        feeds = {f"{name}:0": random_values(*shape) for name in fed}
        job = partial(run_graph, fetches="y:0", feeds=feeds)
        expected = GRAPPLER_OFF.run(partial(job, source))
        assert difference(expected, outcomes(partial(job, source), [faulty])[faulty], 1e-3)

        def optimize(before, after, passes):
            ends = ["--inputs", ",".join(fed), "--outputs", "y"]
            report = tmp_path / "report.json"
            cli("optimize", before, "-o", after, "--passes", passes, "--report", report, *ends)
            return json.loads(report.read_text())["passes"]

        last = optimize(source, respelled, 'set_device(device="/device:CPU:0")')[-1]
        assert last["name"] == "avoid_runtime_faults"
        assert {rewrite["rule"] for rewrite in last["diff"]} == {rule}
        optimize(source, once, "inference")
        optimize(once, twice, "inference")
        assert once.read_bytes() == twice.read_bytes()
        for result in (respelled, once):
            assert_values(partial(job, result), expected, settings=settings)

    return check


def normalized(x, axes, parameter_shape):
    mean, variance = tf.nn.moments(x, axes, keepdims=True)
    gamma, beta = random_values(*parameter_shape), random_values(*parameter_shape)
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, EPSILON)


@pytest.mark.parametrize(
    ("shape", "axes", "parameter_shape"),
    [
        ((2, 8), [1], (8,)),
        ((2, 3, 8), [2], (8,)),
        ((2, 3, 8), [2], (1, 1, 8)),
        ((2, 4, 4, 4), [1, 2], (4, 1, 1)),
        ((2, 2, 3, 4, 4), [2, 3, 4], (1, 2, 3, 1, 1)),
    ],
    ids=["rows", "tokens", "reshaped gamma", "instance norm with gamma by row", "group norm"],
)
def test_a_norm_is_centred(check_row, shape, axes, parameter_shape):
    build = partial(normalized, axes=axes, parameter_shape=parameter_shape)
    check_row(build, shape, "centre_layer_norm", ONEDNN)


def test_the_scale_and_shift_of_a_layer_norm_fold_in_the_first_run(check_row):
    def build(x):
        return tf.matmul(normalized(x, [1], (8,)), random_values(8, 4))

    check_row(build, (2, 8), "centre_layer_norm", ONEDNN)


@pytest.mark.parametrize("parameter_shape", [(3, 4), (4,)])
def test_a_layer_norm_of_several_axes_is_not_fused(check_row, parameter_shape):
    def build(x):
        count = tf.shape(x)[:1]
        rows = tf.reshape(x, [1, count[0], 12, 1])
        y, _, _ = tf1.nn.fused_batch_norm(
            rows, tf.fill(count, 1.0), tf.fill(count, 0.0), epsilon=EPSILON, data_format="NCHW"
        )
        y = tf.reshape(y, [-1, 3, 4])
        return y * random_values(*parameter_shape) + random_values(*parameter_shape)

    check_row(build, (2, 3, 4), "unfuse_layer_norm_of_several_axes", ONEDNN)


def grouped(x):
    return tf.nn.conv2d(x, random_values(2, 2, 2, 6), 1, "SAME")


@pytest.mark.parametrize(
    "between",
    [lambda y: y, tf.identity, lambda y: y * random_values(6), lambda y: tf.squeeze(y, [1])],
    ids=["nothing", "identity", "scale", "squeeze"],
)
@pytest.mark.parametrize("declared", [(2, 1, 5, 4), (None,) * 4], ids=["known", "unknown"])
def test_a_grouped_convolution_gets_a_plain_sum(check_row, between, declared):
    def build(x):
        return tf.nn.relu(tf.nn.bias_add(between(grouped(x)), random_values(6)))

    check_row(build, (2, 1, 5, 4), "unfuse_grouped_convolution_bias", NO_ONEDNN, declared=declared)


@pytest.mark.parametrize("is_folded", [True, False])
def test_a_grouped_convolution_is_kept_from_its_batch_norm(check_row, is_folded):
    def build(x):
        gamma = random_values(6) if is_folded else tf.tile(x[0, 0, 0, :3], [2])
        parameters = [gamma, *(random_values(6) for _ in range(3))]
        return tf1.nn.fused_batch_norm(grouped(x), *parameters, is_training=False)[0]

    check_row(build, (2, 3, 5, 4), "unfuse_batch_norm", NO_ONEDNN)


def mish(x):
    return x * tf.tanh(tf.nn.softplus(x))


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("add", [tf.add, lambda *terms: tf.add_n(terms[::-1])], ids=["Add", "AddN"])
@pytest.mark.parametrize(
    "activation", [partial(tf.nn.leaky_relu, alpha=0.01), mish], ids=["leaky", "mish"]
)
def test_the_activation_of_a_residual_sum_is_not_fused(check_row, activation, add, axes):
    shape = (2, *[4] * axes, 4)

    def build(x):
        # A session knows no shape of what is fed.
        x = tf.reshape(x, shape)
        y = tf.nn.convolution(x, -random_values(*[1] * axes, 4, 4))
        return activation(add(tf.nn.bias_add(y, random_values(4)), x))

    check_row(build, shape, "unfuse_activation_of_residual", ONEDNN)


@pytest.mark.parametrize(
    "scale",
    [lambda x: 1.5 * x, lambda x: x / 0.5, lambda x: x * [[[0.3]]]],
    ids=["times", "by", "of a higher rank"],
)
def test_a_maximum_with_a_steeper_line_is_no_leaky_relu(check_row, scale):
    check_row(lambda x: tf.maximum(x, scale(x)), (2, 4), "unfuse_steep_maximum", ONEDNN)


@pytest.mark.parametrize("is_attribute", [True, False])
def test_a_transposed_product_is_not_fused_with_a_residual_sum(check_row, is_attribute):
    def build(x):
        x = tf.reshape(x, [4, 4])
        rows = x if is_attribute else tf.transpose(x)
        product = tf.matmul(rows, random_values(4, 4), transpose_a=is_attribute)
        return tf.add_n([tf.nn.bias_add(product, random_values(4)), x])

    check_row(build, (4, 4), "unfuse_bias_of_transposed_product", ONEDNN)


@pytest.mark.parametrize("activation", [tf.tanh, mish])
def test_a_batch_norm_before_a_refused_activation_is_not_fused(check_row, activation):
    def build(x):
        y = tf.nn.conv2d(x, random_values(1, 1, 4, 4), 1, "SAME")
        parameters = [tf.reduce_mean(x, [0, 1, 2]), *(random_values(4) for _ in range(3))]
        return activation(tf1.nn.fused_batch_norm(y, *parameters, is_training=False)[0])

    check_row(build, (2, 4, 4, 4), "unfuse_batch_norm", ONEDNN)


def test_a_batch_norm_of_another_layout_is_not_fused(check_row):
    def build(x):
        # The rule applies only once a pass has changed something, here this Identity.
        y = tf.identity(tf.nn.conv2d(x, random_values(1, 1, 4, 4), 1, "SAME"))
        parameters = [random_values(4) for _ in range(4)]
        return tf1.nn.fused_batch_norm(y, *parameters, data_format="NCHW", is_training=False)[0]

    check_row(build, (2, 4, 4, 4), "unfuse_batch_norm", ONEDNN)


@pytest.mark.parametrize(
    ("layout", "offset"),
    [("NHWC", (1, 4, 4, 1)), ("NHWC", (1, 1, 1, 1)), ("NCHW", (1, 1, 4, 4))],
)
def test_a_bias_is_not_swapped_with_a_constant_that_lacks_channels(check_row, layout, offset):
    def build(x):
        # Grappler knows no rank of what is fed.
        y = tf.reshape(x, [-1, 4, 4, 4])
        return tf.nn.bias_add(y, random_values(4), layout) + random_values(*offset)

    check_row(build, (2, 4, 4, 4), "unfuse_swappable_bias", ONEDNN)


def test_a_bias_of_another_layout_is_not_fused(check_row):
    def build(x):
        y = tf.nn.conv2d(x, random_values(1, 1, 4, 4), 1, "SAME", "NCHW")
        return tf.nn.bias_add(tf.identity(y), random_values(4), "NHWC")

    # Only oneDNN runs a convolution whose channels come first.
    check_row(build, (2, 4, 4, 4), "unfuse_bias_of_other_layout", ONEDNN, [GRAPPLER_OFF, ONEDNN])


@pytest.mark.parametrize("first", [tf.identity, lambda y: y * random_values(4)], ids=["2", "3"])
def test_scales_are_kept_from_a_convolution(check_row, first):
    def build(x):
        y = tf.nn.conv2d(tf.reshape(x, [-1, 4, 4, 4]), random_values(1, 1, 4, 4), 1, "SAME")
        return first(y) * random_values(4, 1) / random_values(4)

    check_row(build, (2, 4, 4, 4), "separate_scales_from_convolution", NO_ONEDNN)


@pytest.mark.parametrize("add", [tf.nn.bias_add, tf.add])
def test_a_depthwise_convolution_pads_apart(check_row, add):
    def build(x):
        padding = [[0, 0], [1, 0], [2, 1], [0, 0]]
        y = tf1.nn.depthwise_conv2d_native(x, random_values(2, 3, 3, 1), [1] * 4, padding)
        return add(y, random_values(3))

    check_row(build, (2, 4, 5, 3), "split_depthwise_padding", ONEDNN)


@pytest.mark.parametrize("gate", [tf.sigmoid, lambda y, name: tf.tanh(tf.nn.softplus(y), name)])
def test_an_input_inside_an_activation_can_be_fed(check_row, gate):
    def build(x):
        return x * gate(x, name="gate")

    check_row(build, (2, 4), "unfuse_pinned_node", ONEDNN, fed=("x", "gate"))


@pytest.mark.parametrize(
    "curve",
    [
        lambda y: tf.math.erf(y * 0.698),
        lambda y: tf.tanh(0.7978846 * (y + 0.054 * (y * tf.square(y)))),
    ],
)
def test_an_activation_near_gelu_is_not_taken_for_it(check_row, curve):
    def build(x):
        y = tf.nn.bias_add(tf.matmul(x, random_values(4, 3) / 4), random_values(3) / 2)
        return (0.5 * y) * (curve(y) + 1)

    check_row(build, (2, 4), "unfuse_near_gelu", ONEDNN)


@pytest.mark.parametrize("scale", [lambda y: y * 0.175, lambda y: y / 5.8], ids=["Mul", "RealDiv"])
def test_an_activation_near_hard_swish_is_not_taken_for_it(check_row, scale):
    def build(x):
        y = tf.nn.bias_add(tf.nn.conv2d(x, random_values(1, 1, 2, 3), 1, "SAME"), random_values(3))
        return scale(y * tf.nn.relu6(y + 3))

    check_row(build, (2, 4, 4, 2), "unfuse_near_hard_swish", ONEDNN)


def test_a_bias_of_one_channel_is_not_swapped_with_a_wider_constant(check_row):
    def build(x):
        return tf.nn.bias_add(tf.reshape(x, [-1, 1]), random_values(1)) + random_values(1, 5)

    check_row(build, (2, 1), "unfuse_swappable_bias", ONEDNN)


def test_a_bias_of_higher_rank_raises_the_rank_of_a_product(check_row):
    def build(x):
        return tf.matmul(x, random_values(4, 3)) + random_values(1, 1, 3)

    check_row(build, (2, 4), "unfuse_bias_of_higher_rank", ONEDNN)


def norm_layers(layers):
    """Each with the shape of its input."""
    layer_norm, group_norm = layers.LayerNormalization, layers.GroupNormalization
    # Keras 2 spells a layer norm as a FusedBatchNorm, unless its epsilon is tiny.
    for epsilon in (1e-6, EPSILON):
        yield layer_norm(epsilon=epsilon), (8,)
        yield layer_norm(epsilon=epsilon), (3, 8)
        yield layer_norm(epsilon=epsilon), (3, 3, 8)
        yield layer_norm(epsilon=epsilon, center=False), (3, 8)
        yield layer_norm(epsilon=epsilon, scale=False), (3, 8)
        yield layer_norm(epsilon=epsilon, axis=1), (8, 8)
        yield layer_norm(epsilon=epsilon, axis=[1, 2]), (3, 8)
    for groups in (1, 2, 4):
        yield group_norm(groups, epsilon=EPSILON), (4,)
        yield group_norm(groups, epsilon=EPSILON), (4, 4)
        yield group_norm(groups, epsilon=EPSILON), (4, 4, 4)
        yield group_norm(groups, epsilon=EPSILON, axis=1), (4, 4, 4)


@pytest.mark.parametrize("batch", [None, 2])
@pytest.mark.parametrize("library", [keras, tf_keras], ids=["Keras 3", "Keras 2"])
def test_frozen_keras_norms_keep_their_values(cli, tmp_path, library, batch):
    layers, shapes = zip(*norm_layers(library.layers), strict=True)
    module = tf.Module()
    module.weights = []
    for layer, shape in zip(layers, shapes, strict=True):
        layer.build((batch, *shape))
        layer.set_weights([random_values(*weight.shape) for weight in layer.weights])
        module.weights += [w if isinstance(w, tf.Variable) else w.value for w in layer.weights]
    specs = [tf.TensorSpec((batch, *shape), name=f"x{i}") for i, shape in enumerate(shapes)]

    @tf.function(input_signature=specs, autograph=False)
    def serve(*inputs):
        return {f"y{i}": layers[i](x) for i, x in enumerate(inputs)}

    before, after = tmp_path / "before", tmp_path / "after"
    tf.saved_model.save(module, before, {"serving_default": serve})
    cli("optimize", before, "-o", after)
    # The inputs vary little, so that a wrong epsilon shows.
    inputs = {f"x{i}": (random_values(2, *shape) - 1) / 8 for i, shape in enumerate(shapes)}
    original, result = (
        partial(call_as_serving, folder, "serving_default", **inputs) for folder in (before, after)
    )
    # oneDNN fails on the original's layer norm of two axes.
    assert_values(result, NO_ONEDNN.run(original))
