"""Graphs as TensorFlow and Keras really spell them, run before and after `inference`."""

import json
from collections import Counter
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tf_settings import assert_same_values, run_graph

v1 = tf.compat.v1
RANDOM = np.random.default_rng(0)


def signed(*shape):
    return RANDOM.uniform(-1, 1, shape).astype("f")


def positive(*shape):
    return RANDOM.uniform(0.5, 1.5, shape).astype("f")


@pytest.fixture
def fold(cli, tmp_path):
    """Checks the result's values on `x` and on `-x`, and returns its report and op counts."""

    def run(graph_def, output, x, tolerance=1e-4, constants=None):
        model, result, report = tmp_path / "in.pb", tmp_path / "out.pb", tmp_path / "report.json"
        model.write_bytes(graph_def.SerializeToString())
        constants = constants or {}
        flags = [f"--set={name}={value}" for name, value in constants.items()]
        flags += ["--inputs=x", f"--outputs={output}", f"--report={report}"]
        cli("optimize", model, "-o", result, *flags)
        folded = v1.GraphDef.FromString(result.read_bytes())
        for feed in (x, -x):
            before = partial(run_graph, graph_def, output, {"x:0": feed} | constants)
            assert_same_values(before, partial(run_graph, folded, output, {"x:0": feed}), tolerance)
        return json.loads(report.read_text()), Counter(node.op for node in folded.node)

    return run


IMAGE = (None, None, 4)
# Each stands before a batch norm.
KERAS_LAYERS = {
    "dilated": (IMAGE, lambda k: [k.Conv2D(4, 3, dilation_rate=2), k.SpatialDropout2D(0.2)]),
    "grouped": (IMAGE, lambda k: [k.Conv2D(4, 3, groups=2)]),
    "depthwise": (IMAGE, lambda k: [k.DepthwiseConv2D(3, depth_multiplier=2)]),
    "transposed": (IMAGE, lambda k: [k.Conv2DTranspose(4, 3, 2), k.Cropping2D(1)]),
    "upsampled": (IMAGE, lambda k: [k.Conv2D(4, 1), k.UpSampling2D(interpolation="bilinear")]),
    "dense_on_images": (IMAGE, lambda k: [k.Dense(4)]),
    "causal": ((None, 4), lambda k: [k.Conv1D(4, 3, padding="causal"), k.AveragePooling1D(2)]),
    "einsum": ((None, 4), lambda k: [k.EinsumDense("abc,cd->abd", (None, 4), bias_axes="d")]),
    "volume": ((4, 4, 4, 4), lambda k: [k.Conv3DTranspose(4, 2)]),
    "frames": ((3, 6, 6, 4), lambda k: [k.TimeDistributed(k.Conv2D(4, 3))]),
    "reshaped": ((6,), lambda k: [k.Dense(32), k.Reshape((2, 4, 4))]),
}


def frozen(model):
    for weight in model.weights:
        weight.assign((positive if "variance" in weight.name else signed)(*weight.shape))
    serve = tf.function(lambda x: tf.cast(model(x, training=False), tf.float32))
    concrete = serve.get_concrete_function(tf.TensorSpec(model.input_shape))
    function = convert_variables_to_constants_v2(concrete)
    x = signed(2, *(size or 9 for size in model.input_shape[1:]))
    return function.graph.as_graph_def(), function.outputs[0].name, x


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
@pytest.mark.parametrize("name", KERAS_LAYERS)
def test_a_batch_norm_after_a_keras_layer_folds(fold, library, name):
    shape, layers = KERAS_LAYERS[name]
    batch_norm = library.layers.BatchNormalization()
    model = library.Sequential([library.Input(shape), *layers(library.layers), batch_norm])
    report, _ = fold(*frozen(model))
    assert (report["batch_norms_folded"], report["remarks"]) == ("1", [])


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_folds(fold, library, policy):
    layers = [
        library.layers.Conv2D(4, 3, dtype=policy),
        library.layers.BatchNormalization(dtype=policy),
    ]
    report, _ = fold(*frozen(library.Sequential([library.Input(IMAGE), *layers])), tolerance=3e-2)
    assert (report["batch_norms_folded"], report["remarks"]) == ("1", [])


def conv(x):
    return tf.nn.conv2d(x, signed(3, 3, 4, 4), 1, "SAME")


def parameters():
    return [tf.constant(positive(4)) for _ in range(4)]


def norm(x, given=None):
    return v1.nn.fused_batch_norm(x, *(given or parameters()), is_training=False)[0]


def block():
    """A convolution and a batch norm whose constants stand outside of where it is used."""
    weights, given = tf.constant(signed(3, 3, 4, 4)), parameters()
    return lambda x: norm(tf.nn.conv2d(x, weights, 1, "SAME"), given)


def loop(x, body):
    return v1.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, body(y)), (0, x))[1]


def branch(x, body):
    return v1.cond(x[0, 0, 0, 0] > 0, lambda: body(x), lambda: -x)


def size_decides(x):
    y = conv(x)
    return norm(v1.cond(tf.equal(tf.shape(y)[3], 4), lambda: y, lambda: -y))


def nested(outer, inner):
    def build(x):
        body = block()
        return outer(x, lambda y: inner(y, body))

    return build


GRAPHS = {
    "loop": lambda x: loop(x, block()),
    "branch": lambda x: branch(x, block()),
    "loop_in_loop": nested(loop, loop),
    "branch_in_loop": nested(loop, branch),
    "branch_in_branch": nested(branch, branch),
    "size_decides": size_decides,
    "checked": lambda x: norm(tf.ensure_shape(tf.debugging.check_numerics(conv(x), ""), x.shape)),
    "summed": lambda x: norm(tf.add_n([conv(x), conv(x), conv(x)])),
    "sliced": lambda x: norm(tf.slice(conv(x), [0, 1, 1, 0], [-1, 3, 3, -1])),
    "tiled": lambda x: norm(tf.tile(conv(x), [1, 2, 3, 1])),
    "largest": lambda x: norm(tf.reduce_max(conv(x), [1, 2], keepdims=True)),
    "transposed_einsum": lambda x: norm(tf.einsum("nhwc,dc->nhwd", x, signed(4, 4))),
}


def graph_of(build):
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            tf.identity(build(v1.placeholder(tf.float32, [None, 4, 4, 4], "x")), "y")
    finally:
        v1.enable_control_flow_v2()
    return graph.as_graph_def(), "y:0", signed(2, 4, 4, 4)


@pytest.mark.parametrize("name", GRAPHS)
def test_a_batch_norm_in_a_hand_written_graph_folds(fold, name):
    report, ops = fold(*graph_of(GRAPHS[name]))
    assert (report["batch_norms_folded"], ops["FusedBatchNormV3"]) == ("1", 0)


NEAR_MISSES = {
    "channels_reversed": lambda x: norm(conv(x)[..., ::-1]),
    "channels_tiled": lambda x: norm(
        tf.tile(tf.nn.conv2d(x, signed(1, 1, 4, 2), 1, "SAME"), [1, 1, 1, 2])
    ),
    "stacked_as_channels": lambda x: norm(tf.stack([conv(x)[..., 0] for _ in range(4)], -1)),
    "einsum_over_rows": lambda x: norm(tf.einsum("abcd,ce->abed", x, signed(4, 4))),
    "resized_from_half": lambda x: norm(
        tf.image.resize(tf.matmul(tf.cast(x, "float16"), signed(4, 4).astype("e")), [5, 5])
    ),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_stays_and_gets_a_remark(fold, name):
    report, ops = fold(*graph_of(NEAR_MISSES[name]))
    assert (report["batch_norms_left"], ops["FusedBatchNormV3"]) == ("1", 1)


DROPOUTS = {
    "select": lambda x, keep: tf.nn.dropout(x, 1 - keep),
    "stateless": lambda x, keep: tf.nn.experimental.stateless_dropout(x, 1 - keep, [1, 2]),
    "cast": lambda x, keep: (
        x * (1 / keep) * tf.cast(tf.random.uniform(tf.shape(x)) >= 1 - keep, "float")
    ),
    "floor": lambda x, keep: x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x))),
}


@pytest.mark.parametrize("name", DROPOUTS)
def test_a_dropout_that_keeps_everything_goes(fold, name):
    def build(x):
        return norm(DROPOUTS[name](conv(x), v1.placeholder(tf.float32, [], "keep")))

    _, ops = fold(*graph_of(build), constants={"keep:0": 1})
    assert set(ops) == {"Placeholder", "Const", "Conv2D", "BiasAdd", "Identity"}
