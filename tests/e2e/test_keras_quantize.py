"""graphfold.keras.quantize under Keras 3 and tf_keras, from `fit` to an int8 TFLite model."""

import subprocess
import sys
from functools import partial

import keras
import keras_nets
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from keras_nets import IMAGE, block, head, samples
from tflite_models import run_tflite, tensor_types

import graphfold
from graphfold.keras import quantize

pytestmark = pytest.mark.usefixtures("engine_on_path")
in_either_keras = pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "tf_keras"])

LOSS = "sparse_categorical_crossentropy"
STEPS = 20
BATCH = 8
RATE = 0.05


def seeded(net, k):
    k.utils.set_random_seed(0)
    return net(k)


def small(k):
    image = k.Input(IMAGE)
    return k.Model(image, head(k, block(k, image, name="conv"), name="classes"))


def compiled(model, optimizer="adam"):
    outputs = len(getattr(model, "output_names", None) or [0])
    model.compile(optimizer=optimizer, loss=[LOSS] * outputs if outputs > 1 else LOSS)
    return model


def values(variables):
    return np.concatenate([np.ravel(each.numpy()) for each in variables])


def history(k, trained, model):
    """The mean loss so far, the gradients and the frozen weights of `model`, after each step."""
    losses, weights, averages = [], [values(model.trainable_weights)], []

    def record(_, logs):
        losses.append(float(logs["loss"]))
        weights.append(values(model.trainable_weights))
        averages.append(values(model.non_trainable_weights))

    optimizer = k.optimizers.SGD(RATE)
    if model.dtype_policy.name == "mixed_float16":
        # Near the largest scale, the two would overflow in different steps.
        optimizer = k.mixed_precision.LossScaleOptimizer(optimizer, initial_scale=256.0)
    compiled(trained, optimizer).fit(
        *samples(model, STEPS * BATCH),
        batch_size=BATCH,
        shuffle=False,
        verbose=0,
        callbacks=[k.callbacks.LambdaCallback(on_train_batch_end=record)],
    )
    gradients = -np.diff(weights, axis=0) / RATE
    return {"losses": losses, "gradients": gradients, "moving averages": averages}


def distances(one, other):
    return {name: np.abs(np.subtract(one[name], other[name])).max() for name in one}


def assert_exports(trainable, x, path, levels=2):
    """The TFLite model is all integers, and within `levels` of `predict`."""
    assert trainable.left_in_float == []
    trainable.export_tflite(path)
    assert tensor_types(path) <= {np.int8, np.int32, np.int64, np.bool_}
    expected = tf.nest.flatten(trainable.predict(x, verbose=0))
    for (got, level), wanted in zip(run_tflite(path, tf.nest.flatten(x)), expected, strict=True):
        assert np.ptp(wanted) > 10 * level
        assert np.abs(got - wanted).max() <= (levels + 0.01) * level


@in_either_keras
@pytest.mark.parametrize(
    ("net", "folds"),
    [
        (keras_nets.sequential, 2),
        (keras_nets.functional, 2),
        (keras_nets.nested, 2),
        (keras_nets.subclassed, 1),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_trains_as_the_plain_model_until_the_delays_and_exports(k, net, folds, tmp_path):
    plain, model = seeded(net, k), seeded(net, k)
    trainable = quantize(model, freeze_delay=STEPS, quant_delay=STEPS)
    assert trainable.report.batch_norms_folded == folds
    expected, got = history(k, plain, plain), history(k, trainable, model)
    assert len(got["losses"]) == trainable.step.numpy() == STEPS
    for name, error in distances(got, expected).items():
        assert error <= 1e-4, name
    assert_exports(trainable, samples(model, 32)[0], tmp_path / "model.tflite")


@in_either_keras
def test_trains_as_the_plain_model_to_the_rounding_of_mixed_precision(k, tmp_path):
    plain, model = seeded(keras_nets.mixed, k), seeded(keras_nets.mixed, k)
    exact = seeded(partial(keras_nets.mixed, policy="float32"), k)
    trainable = quantize(model, freeze_delay=STEPS, quant_delay=STEPS)
    assert trainable.report.batch_norms_folded == 2
    expected = history(k, plain, plain)
    rounding = distances(history(k, exact, exact), expected)
    for name, error in distances(history(k, trainable, model), expected).items():
        assert error <= 2 * rounding[name] < 0.1, name
    assert_exports(trainable, samples(model, 32)[0], tmp_path / "model.tflite")


def test_importing_graphfold_imports_no_tensorflow():
    code = "import sys, graphfold; graphfold.keras.quantize; print(sorted(sys.modules))"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "'graphfold.keras'" in modules
    assert "'tensorflow'" not in modules and "'keras'" not in modules


@in_either_keras
def test_freezes_rounds_and_validates_without_learning(k):
    model = compiled(seeded(small, k))
    x, y = samples(model, 32)
    model.fit(x, y, verbose=0)
    trainable = quantize(model, freeze_delay=2, quant_delay=1, weight_bits=2)
    trainable.compile(optimizer="sgd", loss=LOSS, metrics=["accuracy"])
    assert np.allclose(trainable.predict(x, verbose=0), model(x), atol=1e-6)

    averages = [values(model.non_trainable_weights)]
    record = k.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: averages.append(values(model.non_trainable_weights))
    )
    logs = trainable.fit(x, y, epochs=4, validation_data=(x, y), verbose=0, callbacks=[record])
    assert np.diff(averages, axis=0).any(axis=1).tolist() == [True, True, False, False]
    assert set(logs.history) == {"loss", "accuracy", "val_loss", "val_accuracy"}

    state = values(trainable.weights)
    assert trainable.evaluate(x, y, verbose=0)[0] == pytest.approx(logs.history["val_loss"][-1])
    predicted = trainable.predict(x, verbose=0)
    assert np.array_equal(values(trainable.weights), state)
    # Once frozen, training rounds as inference does, and two bits show.
    from_float = np.abs(predicted - model(x)).max()
    assert np.abs(predicted - trainable(x, training=True)).max() < from_float / 4


@pytest.mark.parametrize(
    ("k", "name"),
    [(keras, "run.weights.h5"), (keras, "run.keras"), (tf_keras, "run")],
    ids=["keras3", "keras3-archive", "tf_keras"],
)
def test_saved_weights_resume_a_run(k, name, tmp_path):
    def start(adapts):
        scaling = k.layers.Normalization()
        model = k.Sequential([k.Input(IMAGE), scaling, small(k)])
        if adapts:
            scaling.adapt(3 * x + 1)
        return compiled(quantize(model, freeze_delay=3, quant_delay=1))

    x, y = samples(None, 32)
    path = str(tmp_path / name)
    first, second = start(adapts=True), start(adapts=False)
    saver = k.callbacks.ModelCheckpoint(path, save_weights_only=not name.endswith(".keras"))
    first.fit(x, y, epochs=2, shuffle=False, verbose=0, callbacks=[saver])
    second.load_weights(path)
    assert second.step.numpy() == 2
    for each in (first, second):
        each.fit(x, y, epochs=2, shuffle=False, verbose=0)
    assert np.array_equal(values(first.weights), values(second.weights))


@in_either_keras
def test_skipped_layers_are_listed_and_stay_in_float(k, tmp_path, capsys):
    model = seeded(keras_nets.sequential, k)
    trainable = compiled(quantize(model, skip=["classes", model.get_layer("late_norm")]))
    assert {each.node.split("/")[1] for each in trainable.left_in_float} == {"classes", "late_norm"}
    assert "classes/MatMul (MatMul): It is skipped on request." in capsys.readouterr().out
    x, y = samples(model, 32)
    trainable.fit(x, y, batch_size=BATCH, verbose=0)
    path = tmp_path / "model.tflite"
    with pytest.raises(graphfold.ModelError, match="classes/MatMul"):
        trainable.export_tflite(path)
    assert not path.exists()
    trainable.export_tflite(path, allow_float=True)
    assert np.allclose(run_tflite(path, [x])[0][0], trainable.predict(x, verbose=0), atol=0.02)


def test_the_converter_rounds_no_skipped_layer_between_int8_ones(tmp_path):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(size) for size in (4, 5, 6)] + [keras.layers.Softmax()]
    trainable = quantize(keras.Sequential([keras.Input((3,)), *layers]), skip=layers[1::2])
    x = np.linspace(-1, 1, 24, dtype=np.float32).reshape(8, 3)
    trainable(x, training=True)
    path = tmp_path / "model.tflite"
    trainable.export_tflite(path, allow_float=True)
    tensors = tf.lite.Interpreter(str(path)).get_tensor_details()
    types = {tuple(each["shape"]): each["dtype"] for each in tensors}
    assert [types[4, 3], types[5, 4], types[6, 5]] == [np.int8, np.float32, np.int8]
    ((probabilities, _),) = run_tflite(path, [x])
    assert np.allclose(probabilities, trainable(x), atol=0.01)
    assert np.allclose(probabilities.sum(axis=1), 1, atol=1e-5)


def test_names_an_op_without_an_int8_kernel(tmp_path):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3, "softplus", name="dense")])
    trainable = quantize(model)
    assert [(each.op, each.reason) for each in trainable.left_in_float] == [
        ("Softplus", "TFLite has no int8 kernel for it.")
    ]
    with pytest.raises(graphfold.ModelError, match="no ranges yet"):
        trainable.export_tflite(tmp_path / "model.tflite")
    trainable(np.ones((2, 3)), training=True)
    with pytest.raises(graphfold.ModelError, match="dense/Softplus"):
        trainable.export_tflite(tmp_path / "model.tflite")
    trainable(np.full((2, 3), np.inf), training=True)
    with pytest.raises(graphfold.ModelError, match="has diverged"):
        trainable.export_tflite(tmp_path / "model.tflite", allow_float=True)


def test_a_layer_norm_keeps_its_epsilon(tmp_path):
    model = keras.Sequential([keras.Input((4,)), keras.layers.LayerNormalization()])
    trainable = quantize(model)
    assert "Rsqrt" in {each.op for each in trainable.left_in_float}
    # The first row's variance would round to 0 in the range of the second's.
    x = np.float32([[-0.2, 0.2, -0.2, 0.2], [-5, 5, 0, 0]])
    assert np.allclose(trainable(x, training=True), model(x), atol=0.1)
    path = tmp_path / "model.tflite"
    trainable.export_tflite(path, allow_float=True)
    assert np.allclose(run_tflite(path, [x])[0][0], model(x), atol=0.1)


@in_either_keras
def test_the_usual_layers_and_activations_need_no_float_op(k, tmp_path):
    k.utils.set_random_seed(0)
    layers = k.layers
    image, words = k.Input(IMAGE, name="image"), k.Input((5,), dtype="int32", name="words")
    x = layers.Conv2D(4, 1)(layers.Rescaling(0.5)(image))
    rows = layers.Reshape((36, 4))(x)
    activations = ("sigmoid", "tanh", "gelu", "elu", "hard_sigmoid", "log_softmax")
    outputs = {
        name: layers.Activation(getattr(k.activations, name, None) or tf.nn.log_softmax)(x)
        for name in activations
    }
    outputs |= {
        "leaky": layers.LeakyReLU()(x),
        "prelu": layers.PReLU(k.initializers.Constant(0.2))(x),
        "pools": layers.MaxPooling2D()(layers.AveragePooling2D(3, 1)(layers.ZeroPadding2D()(x))),
        "nearest": layers.UpSampling2D()(x),
        "bilinear": layers.UpSampling2D(interpolation="bilinear")(x),
        "transposed": layers.Conv2DTranspose(2, 2, strides=2, activation="relu")(x),
        "atrous": layers.BatchNormalization()(layers.Conv2D(2, 3, dilation_rate=2)(x)),
        "separable": layers.SeparableConv2D(2, 3)(x),
        "depthwise": layers.DepthwiseConv1D(3, activation="relu")(rows),
        "dense": layers.Dense(2, activation="relu")(rows),
        "embedding": layers.Embedding(7, 4)(words),
    }
    trainable = quantize(k.Model([image, words], outputs))
    x = [samples(None, 8)[0], np.arange(40, dtype=np.int32).reshape(8, 5) % 7]
    trainable({"words": x[1], "image": x[0]}, training=True)
    path = tmp_path / "model.tflite"
    assert_exports(trainable, x, path, levels=4)
    signature = tf.lite.Interpreter(str(path)).get_signature_list()["serving_default"]
    assert signature == {"inputs": ["image", "words"], "outputs": sorted(outputs)}


def test_learns_the_ranges_of_a_model_that_computes_otherwise_in_training(tmp_path):
    class Net(keras.Model):
        def call(self, x, training=False):
            if training:
                x = x * 100.0
            return x * 3.0

    trainable = quantize(Net(), input_signature=tf.TensorSpec((None, 2)))
    x = np.linspace(-1, 1, 16, dtype=np.float32).reshape(8, 2)
    trainable(x, training=True)
    assert np.allclose(trainable.predict(x, verbose=0), 3 * x, atol=0.03)
    assert_exports(trainable, x, tmp_path / "model.tflite")


def test_compile_takes_in_a_layer_that_was_unfrozen():
    model = seeded(small, keras)
    model.trainable = False
    trainable = quantize(model)
    model.trainable = True
    before = values(model.non_trainable_weights)
    compiled(trainable).fit(*samples(model, BATCH), verbose=0)
    assert np.all(values(model.non_trainable_weights) != before)


@in_either_keras
def test_compile_takes_in_a_layer_that_was_adapted(k):
    normalization = k.layers.Normalization()
    model = k.Sequential([k.Input((4,)), normalization, k.layers.Dense(2)])
    trainable = quantize(model, quant_delay=9)
    x = np.linspace(50, 60, 32, dtype=np.float32).reshape(8, 4)
    normalization.adapt(x)
    compiled(trainable)
    assert np.allclose(trainable(x, training=True), model(x), atol=1e-4)


@in_either_keras
def test_a_mask_stays_out_of_the_range_of_attentions_scores(k, tmp_path):
    k.utils.set_random_seed(0)
    tokens = k.Input((5, 4))
    model = k.Model(tokens, k.layers.MultiHeadAttention(2, 4)(tokens, tokens, use_causal_mask=True))
    x = np.random.default_rng(0).normal(0, 3, (16, 5, 4)).astype("f")
    trainable = quantize(model)
    trainable(x, training=True)
    assert "Softmax" in {each.op for each in trainable.left_in_float}
    trainable.export_tflite(tmp_path / "model.tflite", allow_float=True)
    ((exported, _),) = run_tflite(tmp_path / "model.tflite", [x])
    for rounded in (trainable(x), exported):
        assert np.abs(rounded - model(x)).max() < 0.1 * np.abs(model(x)).max()


def test_a_pad_keeps_a_constant_beyond_the_range_of_its_input(tmp_path):
    edges = [[0, 0], [1, 1], [1, 1], [0, 0]]
    pad = keras.layers.Lambda(lambda x: tf.pad(x, edges, constant_values=-5.0))
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Conv2D(4, 1, activation="relu"), pad, keras.layers.Conv2D(2, 3)]
    trainable = quantize(keras.Sequential([keras.Input((4, 4, 2)), *layers]))
    x = np.random.default_rng(0).normal(size=(8, 4, 4, 2)).astype("f")
    trainable(x, training=True)
    assert_exports(trainable, x, tmp_path / "model.tflite")


def test_an_export_that_would_clip_a_bias_is_refused(tmp_path):
    dense = keras.layers.Dense(2, kernel_initializer="zeros", bias_initializer="ones")
    trainable = quantize(keras.Sequential([keras.Input((3,)), dense]))
    trainable(np.ones((2, 3)), training=True)
    with pytest.raises(graphfold.ModelError, match="does not fit an int32"):
        trainable.export_tflite(tmp_path / "model.tflite")


def test_learning_other_ranges_updates_no_variable_a_second_time():
    class Counting(keras.layers.Layer):
        def build(self, _):
            self.calls = self.add_weight(shape=(), initializer="zeros", trainable=False)

        def call(self, x, training=False):
            self.calls.assign_add(1)
            return (x * 100.0 if training else x) * self.calls

    layer = Counting()
    trainable = quantize(keras.Sequential([keras.Input((2,)), layer]))
    before = float(layer.calls.numpy())
    trainable(np.ones((2, 2)), training=True)
    assert layer.calls.numpy() == before + 1


def test_the_freeze_also_stops_an_unused_copy_of_a_batch_norm():
    layers = tf_keras.layers
    norm = layers.BatchNormalization()
    frames = layers.TimeDistributed(tf_keras.Sequential([layers.Conv2D(4, 3), norm]))
    trainable = quantize(
        tf_keras.Sequential([tf_keras.Input((3, 5, 5, 4)), frames]), freeze_delay=1
    )
    x = np.ones((2, 3, 5, 5, 4), "f")
    trainable(x, training=True)
    frozen = norm.moving_mean.numpy()
    trainable(x, training=True)
    assert frozen.any() and np.array_equal(norm.moving_mean, frozen)


def test_refuses_what_it_cannot_take():
    @tf.custom_gradient
    def reverse(x):
        return tf.identity(x), lambda upstream: -upstream

    class Net(keras.Model):
        def call(self, x):
            return reverse(x)

    with pytest.raises(TypeError, match="takes a Keras model"):
        quantize("model.keras")
    with pytest.raises(graphfold.ModelError, match="input_signature="):
        quantize(Net())
    with pytest.raises(graphfold.ModelError, match="custom_gradient"):
        quantize(Net(), input_signature=[tf.TensorSpec((None, 2))])
    model = small(keras)
    with pytest.raises(ValueError, match="Did you mean 'classes'"):
        quantize(model, skip="clases")
    with pytest.raises(TypeError, match="freeze_delay must be an integer"):
        quantize(model, freeze_delay=0.5)
    with pytest.raises(graphfold.InvalidRequestError, match="from 2 to 16"):
        quantize(model, weight_bits=1)
