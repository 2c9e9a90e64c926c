"""Small graphs that use each op of the runtime. A case is a function that gives tensors."""

from functools import partial

import numpy as np
import tensorflow as tf

ops = tf.raw_ops
CASES = {}


def floats(*shape, low=-2.0, high=2.0, dtype=tf.float32):
    """Each shape and range has values of its own."""
    seed = [*shape, int(100 * abs(low)), int(100 * abs(high))]
    return tf.constant(np.random.default_rng(seed).uniform(low, high, shape), dtype)


def positive(*shape):
    return floats(*shape, low=0.5, high=1.5)


def ints(*shape, low=-9, high=9):
    return tf.constant(np.random.default_rng([*shape, high]).integers(low, high, shape), tf.int32)


def flags(*shape):
    return tf.constant(np.random.default_rng(shape).random(shape) < 0.6)


def case(function):
    CASES[function.__name__] = function
    return function


def for_each(names):
    """Makes a case for each op, of a function that takes the op."""

    def register(function):
        for name in names.split():
            CASES[f"{function.__name__}_{name}"] = partial(function, getattr(ops, name))

    return register


def call(op, *arguments, **attributes):
    """tf.raw_ops takes only keywords."""
    return op.__wrapped__(*arguments, **attributes)


@for_each(
    "Abs Ceil Cos Elu Erf Erfc Exp Expm1 Floor LeakyRelu LogSoftmax Neg OnesLike Relu Relu6 "
    "Round Selu Sigmoid Sign Sin Softmax Softplus Softsign Square Tanh ZerosLike"
)
def unary(op):
    return call(op, floats(3, 37, low=-8, high=8)), call(op, floats(2, 5, dtype=tf.float16))


@for_each("Inv Log Log1p Reciprocal Rint Rsqrt Sqrt")
def unary_on_positives(op):
    return call(op, positive(3, 37))


@for_each("IsFinite IsInf IsNan")
def classify(op):
    return call(op, tf.constant([1, np.inf, -np.inf, np.nan]))


@for_each(
    "Add AddV2 Div Equal Greater GreaterEqual Less LessEqual Maximum Minimum Mul NotEqual "
    "SquaredDifference Sub"
)
def binary(op):
    shapes = [((2, 3, 19), (19,)), ((2, 1, 19), (3, 1)), ((), (40,))]
    return [call(op, floats(*a), positive(*b)) for a, b in shapes] + [
        call(op, ints(4, 9), ints(9, low=1))
    ]


@for_each("DivNoNan Pow RealDiv")
def binary_on_floats(op):
    return call(op, positive(4, 9), floats(9))


@for_each("FloorDiv FloorMod Mod TruncateDiv TruncateMod")
def binary_on_ints(op):
    return call(op, ints(4, 4), tf.constant([3, -3, 1, 7]))


@for_each("Sum Mean Max Min Prod")
def reduce(op):
    x = floats(2, 5, 3, 7)
    return [call(op, x, axes, keep_dims=True) for axes in ([1, 2], -1, [0, 3], [])] + [
        call(op, ints(3, 4), 0)
    ]


@for_each("ArgMax ArgMin")
def find_extreme(op):
    return call(op, floats(4, 9, 3), 1), call(op, tf.constant([[1.0, 5, 5, 1]]), 1)


@for_each("Identity PreventGradient Snapshot StopGradient Rank Shape Size")
def pass_or_measure(op):
    return call(op, floats(2, 3))


@case
def logic():
    a, b = flags(3, 8), flags(8)
    both = [ops.LogicalAnd(x=a, y=b), ops.LogicalOr(x=a, y=b), ops.LogicalNot(x=a)]
    return [*both, tf.reduce_all(a, 0), tf.reduce_any(a, 0), tf.where(a)]


@case
def python_equality():
    a, b = ints(5, 9, low=0, high=2), ints(9, low=0, high=2)
    return [op(x=a, y=b, incompatible_shape_error=False) for op in (ops.Equal, ops.NotEqual)]


@case
def select_and_clip():
    a, b = floats(3, 4), positive(3, 4)
    return [
        ops.Select(condition=flags(3), x=a, y=b),
        ops.SelectV2(condition=flags(4), t=a, e=0.0),
        ops.ClipByValue(t=a, clip_value_min=-0.5, clip_value_max=1.0),
        tf.add_n([a, b, a]),
    ]


@case
def cast():
    types = (tf.int32, tf.bool, tf.float16, tf.bfloat16, tf.float64)
    return [tf.cast(floats(9), dtype) for dtype in types] + [tf.cast(ints(9), tf.float32)]


@case
def scan_and_rank():
    x = floats(3, 8)
    return [tf.cumsum(x, 1, exclusive=True), *tf.math.top_k(x, 3), *tf.math.top_k([1.0, 2, 2], 2)]


@case
def reshape():
    x = floats(2, 1, 6)
    return (
        tf.reshape(x, [-1, 4]),
        tf.squeeze(x),
        tf.expand_dims(x, -1),
        *ops.ShapeN(input=[x, x[0]]),
    )


@case
def rearrange():
    x = floats(2, 3, 70, 41)
    orders = ([0, 2, 1, 3], [0, 3, 1, 2], [3, 2, 1, 0])
    return [tf.transpose(x, order) for order in orders] + [
        tf.reverse(x, [1]),
        tf.reverse(x, [3]),
        tf.roll(x, [-1, 75], [1, 2]),
        tf.tile(x, [1, 2, 1, 2]),
        tf.broadcast_to(floats(3, 1), [2, 3, 4]),
        ops.MatrixBandPart(input=floats(2, 4, 5), num_lower=-1, num_upper=0),
        ops.MatrixBandPart(input=floats(4, 5), num_lower=1, num_upper=2),
    ]


@case
def generate():
    return [
        ops.Fill(dims=[2, 3], value=1.5),
        tf.range(2, 11, 3),
        tf.range(0.1, 1.05, 0.1),
        tf.one_hot(ints(5, low=-1, high=4), 4),
    ]


@case
def pad():
    x, edges = floats(2, 4, 5, 3), [[0, 0], [1, 2], [3, 0], [0, 0]]
    return [
        tf.pad(x, edges),
        tf.pad(x, edges, constant_values=7.0),
        tf.pad(x, edges, "REFLECT"),
        tf.pad(x, [[0, 0], [4, 0], [0, 0], [1, 3]], "SYMMETRIC"),
    ]


@case
def join_and_split():
    a, b = floats(2, 6, 3), positive(2, 6, 3)
    return [
        tf.concat([a, b], 1),
        ops.Concat(concat_dim=2, values=[a, b]),
        tf.stack([a, b], -1),
        *tf.unstack(a, axis=2),
        *tf.split(a, 2, 1),
        *tf.split(a, [1, -1, 2], 1),
        tf.slice(a, [0, 2, 1], [2, 3, -1]),
        a[::-1, None, 1:5:2, 2],
    ]


@case
def gather():
    x = floats(2, 5, 6, 3)
    return [
        ops.Gather(params=x, indices=[1, 1, 0]),
        tf.gather(x, ints(2, 4, low=0, high=6), axis=2),
        ops.GatherV2(params=x, indices=ints(2, 4, low=0, high=6), axis=2, batch_dims=1),
        ops.GatherV2(params=x, indices=ints(2, 5, low=0, high=6), axis=2, batch_dims=2),
        tf.gather_nd(x, [[[1, 4]], [[0, 2]]]),
    ]


@case
def convolve():
    x, kernel = floats(2, 9, 8, 6), floats(3, 2, 6, 21)
    return [
        tf.nn.conv2d(x, kernel, 2, "SAME"),
        tf.nn.conv2d(x, kernel, 1, "VALID", dilations=2),
        tf.nn.conv2d(x, kernel, [2, 1], [[0, 0], [2, 1], [0, 3], [0, 0]]),
        tf.nn.conv2d(x, floats(3, 3, 2, 9), 1, "SAME"),
        tf.nn.conv2d(floats(1, 6, 7, 5), kernel, 2, "SAME", "NCHW"),
        tf.nn.conv3d(floats(1, 4, 5, 6, 2), floats(2, 3, 2, 2, 5), [1, 2, 1, 2, 1], "SAME"),
    ]


@case
def convolve_in_half():
    return tf.nn.conv2d(
        floats(1, 5, 5, 3, dtype=tf.float16), floats(3, 3, 3, 4, dtype=tf.float16), 1, "SAME"
    )


@case
def convolve_depthwise():
    x = floats(2, 9, 8, 19)
    return [
        tf.nn.depthwise_conv2d(x, floats(3, 2, 19, multiplier), [1, stride, stride, 1], padding)
        for multiplier, stride, padding in [(1, 2, "SAME"), (3, 1, "VALID")]
    ]


@case
def convolve_transposed():
    x, kernel = floats(2, 4, 5, 6), floats(3, 4, 5, 6)
    return [
        tf.nn.conv2d_transpose(x, kernel, [2, 8, 9, 5], 2, "SAME"),
        tf.nn.conv2d_transpose(x, kernel, [2, 10, 12, 5], 2, "VALID"),
        tf.nn.conv2d_transpose(floats(1, 6, 4, 5), kernel, [1, 5, 8, 10], 2, "SAME", "NCHW"),
        tf.nn.conv3d_transpose(floats(1, 2, 3, 2, 4), floats(3, 2, 3, 5, 4), [1, 4, 6, 4, 5], 2),
    ]


@case
def multiply_matrices():
    return [
        tf.matmul(floats(70, 300), floats(300, 83)),
        tf.matmul(floats(7, 5), floats(3, 7), transpose_a=True, transpose_b=True),
        ops.BatchMatMul(x=floats(2, 4, 5), y=floats(2, 3, 5), adj_y=True),
        ops.BatchMatMulV2(x=floats(2, 1, 4, 5), y=floats(3, 5, 6)),
        ops.BatchMatMulV3(x=floats(2, 5, 4), y=floats(5, 6), Tout=tf.float32, adj_x=True),
    ]


@case
def einsum():
    equations = {
        "abc,cde->abde": [(2, 3, 4), (4, 5, 6)],
        "aecd,abcd->acbe": [(2, 3, 4, 5), (2, 6, 4, 5)],
        "...ij,...jk->...ki": [(2, 1, 3, 4), (5, 4, 6)],
        "ab,c->ca": [(1, 3), (4,)],
        "iij->j": [(3, 3, 4)],
    }
    return [
        ops.Einsum(inputs=[floats(*shape) for shape in shapes], equation=equation)
        for equation, shapes in equations.items()
    ]


@case
def add_bias():
    x = floats(2, 4, 3, 4)
    return [tf.nn.bias_add(x, floats(4), layout) for layout in ("NHWC", "NCHW")]


@case
def pool():
    x, volume = floats(2, 7, 8, 5), floats(1, 5, 4, 6, 3)
    flat = (tf.nn.max_pool2d, tf.nn.avg_pool2d)
    return [
        *(op(x, [3, 2], 2, padding) for op in flat for padding in ("SAME", "VALID")),
        *(op(x, 3, 2, "SAME", "NCHW") for op in flat),
        *(op(volume, 3, 2, "SAME") for op in (tf.nn.max_pool3d, tf.nn.avg_pool3d)),
    ]


@for_each("ResizeBilinear ResizeBicubic ResizeNearestNeighbor ResizeArea")
def resize(op):
    modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    return [
        op(images=images, size=size, **mode)
        for images in (floats(2, 7, 10, 3), ints(1, 4, 4, 1))
        for size in ([15, 23], [3, 4], [1, 20])
        for mode in modes[: 2 if op is ops.ResizeArea else 3]
    ]


@case
def move_blocks():
    x = floats(2, 4, 6, 12)
    return [
        tf.space_to_batch_nd(x, [3, 2], [[2, 0], [1, 3]]),
        tf.space_to_batch_nd(floats(1, 6, 2), [3], [[0, 0]]),
        tf.batch_to_space(floats(12, 2, 3, 5), [3, 2], [[1, 2], [0, 1]]),
        tf.nn.space_to_depth(x, 2),
        tf.nn.depth_to_space(x, 2),
        tf.image.extract_patches(x, [1, 2, 3, 1], [1, 2, 3, 1], [1, 1, 1, 1], "VALID"),
        tf.image.extract_patches(x, [1, 3, 2, 1], [1, 2, 1, 1], [1, 1, 3, 1], "SAME"),
    ]


@for_each("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(op):
    vectors = {"scale": floats(4), "offset": floats(4, low=0), "mean": floats(4, high=1)}
    return [
        op(x=floats(2, 4, 3, 4), variance=positive(4), **vectors, **attributes).y
        for attributes in (
            {"is_training": False, "epsilon": 0.1},
            {"is_training": False, "data_format": "NCHW"},
            {"is_training": True},
        )
    ]


@case
def normalize_locally():
    return tf.nn.lrn(floats(1, 3, 2, 9), 2, 1.5, 0.3, 0.75)


@case
def softmax_of_masked_scores():
    return tf.nn.softmax([[100.0, 99.0, -1e9], [0.0, -np.inf, -80.0]])


@case
def fake_quantize():
    x = floats(50, 3)
    return [
        ops.FakeQuantWithMinMaxArgs(inputs=x, min=-1.1, max=1.7, num_bits=4),
        ops.FakeQuantWithMinMaxVars(inputs=x, min=0.3, max=1.5, narrow_range=True),
        ops.FakeQuantWithMinMaxVars(inputs=x, min=0.0, max=0.0),
        ops.FakeQuantWithMinMaxVarsPerChannel(inputs=x, min=-positive(3), max=[0.0, 1.0, 2.0]),
    ]


@case
def draw_uniform():
    """No other program draws the same numbers, but their spread must be the same."""
    x = tf.random.uniform([20000], seed=1)
    return [tf.round(10 * reduce(x)) for reduce in (tf.reduce_min, tf.reduce_mean, tf.reduce_max)]


@case
def check_and_hand_on():
    x = floats(3)
    with tf.control_dependencies([ops.Assert(condition=True, data=["text", x]), tf.no_op()]):
        checked = tf.ensure_shape(tf.debugging.check_numerics(x, "x"), [3])
    printed = ops.Print(input=checked, data=["text"], first_n=0)
    return tf.identity_n([printed, tf.compat.v1.placeholder_with_default(ints(2), [2])])


@case
def switch_and_merge():
    """The runtime could not run the branch that is not taken."""
    results = []
    for taken in (0, 1):
        sides = ops.Switch(data=positive(3), pred=bool(taken))
        with tf.control_dependencies([tf.identity(sides[1 - taken])]):
            dead = tf.math.lgamma(positive(3))
        results += ops.Merge(inputs=[dead, -sides[taken]])
    return results


@case
def call_functions():
    @tf.function(autograph=False)
    def branches(x, index):
        options = [lambda: x + 1, lambda: x * 2, lambda: -x]
        return tf.cond(index > 0, *options[:2]), tf.switch_case(index, options)

    @tf.function(autograph=False)
    def checking(x, index):
        def negated():
            tf.debugging.assert_positive(x)
            return -x

        return tf.cond(index > 0, negated, lambda: x), tf.switch_case(index, [negated, lambda: x])

    return [each(positive(3), tf.constant(i)) for each in (branches, checking) for i in (0, 1, 9)]


@case
def loop_over_lists():
    @tf.function(autograph=False)
    def scan(x):
        def step(total, row):
            tf.debugging.assert_all_finite(row, "row")
            tf.debugging.assert_greater(row, -9.0)
            return 0.5 * total + row

        return tf.scan(step, x, tf.zeros([3])), tf.map_fn(tf.tanh, x)

    return scan(floats(5, 3))


def quantized(x, dtype):
    """The integers and their range, which graphfold writes as constants."""
    low = 0.0 if dtype == tf.quint8 else -2.0
    # oneDNN leaves a constant to TensorFlow's own kernel, whose steps differ.
    x = tf.identity(x)
    result = ops.QuantizeV2(
        input=x, min_range=low, max_range=2.0, T=dtype, mode="SCALED", round_mode="HALF_TO_EVEN"
    )
    return result._replace(output_min=low, output_max=2.0)


def dequantized(values, low, high):
    return ops.Dequantize(input=values, min_range=low, max_range=high, mode="SCALED")


def integers(*shape, dtype, low, high):
    values = np.random.default_rng(shape).integers(low, high, shape)
    return tf.constant(values.astype(dtype.as_numpy_dtype), dtype)


def int8_layer(op, x, kernel, channels, out_type=tf.quint8, **more):
    """Weights within 63 give the same sums with VNNI and without."""
    limits = np.linspace(0.2, 0.4, channels, dtype=np.float32)
    low = 0.0 if out_type == tf.quint8 else -3.0
    result = op(
        input=x.output,
        filter=integers(*kernel, dtype=tf.qint8, low=-63, high=64),
        bias=floats(channels, low=-0.5, high=0.5),
        min_input=x.output_min,
        max_input=x.output_max,
        min_filter=-limits,
        max_filter=limits,
        min_freezed_output=low,
        max_freezed_output=3.0,
        strides=[1, 1, 1, 1],
        padding="SAME",
        out_type=out_type,
        **more,
    )
    return dequantized(result.output, low, 3.0)


@case
def int8_conversions():
    stored = integers(40, dtype=tf.quint8, low=0, high=256)
    return [dequantized(*quantized(floats(40), dtype)) for dtype in (tf.quint8, tf.qint8)] + [
        ops.Dequantize(input=stored, min_range=-0.7, max_range=1.9, mode=mode)
        for mode in ("MIN_FIRST", "MIN_COMBINED")
    ]


@case
def int8_layers():
    x = quantized(floats(1, 6, 5, 8, low=0), tf.quint8)
    layer = partial(int8_layer, x=x, kernel=(3, 3, 8, 8), channels=8)
    summand = quantized(positive(1, 6, 5, 8), tf.quint8)
    return [
        layer(ops.QuantizedConv2DWithBiasAndReluAndRequantize),
        layer(ops.QuantizedConv2DWithBiasAndRequantize, out_type=tf.qint8),
        layer(ops.QuantizedDepthwiseConv2DWithBiasAndReluAndRequantize, kernel=(3, 3, 8, 1)),
        layer(
            ops.QuantizedConv2DWithBiasSumAndReluAndRequantize,
            summand=summand.output,
            min_summand=summand.output_min,
            max_summand=summand.output_max,
        ),
    ]


@for_each("QuantizedAvgPool QuantizedMaxPool")
def int8_pool(op):
    x = quantized(floats(1, 6, 5, 8, low=0), tf.quint8)
    pooled = call(op, *x, ksize=[1, 3, 3, 1], strides=[1, 2, 2, 1], padding="SAME")
    return dequantized(pooled[0], x.output_min, x.output_max)
