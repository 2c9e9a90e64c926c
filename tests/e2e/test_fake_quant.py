"""insert_fake_quant against TensorFlow: ranges, schedule, and the bookkeeping of variables."""

from functools import partial

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from tf_settings import SETTINGS, in_every_setting
from tflite_models import run_tflite, tensor_types
from training_nets import Block, batch, chain, export, variable
from training_sessions import (
    Running,
    assert_close,
    reference,
    uninitialized_after_each,
    variable_names,
)

import graphfold

TRAINING = "fold_training_batch_norms(freeze_delay=1) insert_fake_quant"
EVALUATION = "fold_training_batch_norms(is_training=false) insert_fake_quant(is_training=false)"
NET = chain(Block(scope="a/one", bias=True), Block(scope="a/two", residual=True, fused=False))


@pytest.fixture(scope="module")
def rewrite(server):
    with graphfold.Client(server.address) as client:
        yield lambda model, passes: client.optimize(model, outputs="y", passes=passes)[0]


@pytest.fixture(params=SETTINGS, ids=str)
def start(request):
    """Gives a Running in one setting, since two may round a value to different levels."""
    return partial(Running, settings=[request.param])


def dense(x, training):
    with tf.variable_scope("dense"):
        rows = tf.matmul(tf.reshape(x, [-1, 3]), variable("weights", [3, 4]))
        return tf.nn.relu(tf.nn.bias_add(rows, variable("bias", [4])))


def test_has_the_variables_of_tensorflow_1(rewrite):
    def added(training, passes):
        graph = export(dense, training)
        return variable_names(rewrite(graph, passes)) - variable_names(graph)

    ranges = {f"dense/{site}_quant/{end}" for site in ("weights", "act") for end in ("min", "max")}
    hidden = {
        f"dense/act_quant/dense/act_quant/{end}/{name}"
        for end in ("min", "max")
        for name in ("biased", "local_step")
    }
    assert added(True, "insert_fake_quant") == ranges | hidden
    assert added(False, "insert_fake_quant(is_training=false)") == ranges


def test_ranges_follow_the_weights_and_average_the_activations(rewrite, start):
    running = start(rewrite(export(dense, True), "insert_fake_quant"))
    fetches = {"y": "y:0", "relu": "dense/Relu:0"}
    peaks = [running.run(fetches, batch(seed))["relu"].max() for seed in range(4)]
    values = running.values()
    assert values["dense/weights_quant/min"] == values["dense/weights"].min()
    assert values["dense/weights_quant/max"] == values["dense/weights"].max()
    assert values["dense/act_quant/min"] == 0
    average = np.average(peaks, weights=0.999 ** np.arange(4)[::-1])
    assert values["dense/act_quant/max"] == pytest.approx(average, rel=1e-4)


def test_a_range_holds_zero(rewrite, start):
    running = start(rewrite(export(dense, True), "insert_fake_quant"))
    running.assign({"dense/weights": np.full([3, 4], 2)})
    running.run("y:0", batch(0))
    assert running.values()["dense/weights_quant/min"] == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_symmetric_weights_leave_the_activations_as_they_are(rewrite, start, sign):
    running = start(rewrite(export(dense, True), "insert_fake_quant(symmetric_weights=true)"))
    running.assign({"dense/weights": sign * np.linspace(-1, 3, 12).reshape(3, 4)})
    running.run("y:0", batch(0))
    values = running.values()
    assert (values["dense/weights_quant/min"], values["dense/weights_quant/max"]) == (-3, 3)
    assert values["dense/act_quant/min"] == 0


def test_uses_the_levels_that_the_bits_allow(rewrite, start):
    graph = rewrite(export(dense, True), "insert_fake_quant(weight_bits=2, activation_bits=3)")
    running = start(graph)
    weights = running.graph.get_operation_by_name("dense/MatMul").inputs[1]
    values = running.run({"weights": weights.name, "y": "y:0"}, batch(0, (40, 5, 5, 3)))
    assert {name: len(np.unique(each)) for name, each in values.items()} == {"weights": 3, "y": 8}


def test_learns_ranges_but_changes_nothing_until_the_delay(rewrite, start):
    graph, x = export(dense, True), batch(0)
    expected = start(graph).output_and_gradients(x)
    running = start(rewrite(graph, "insert_fake_quant(quant_delay=3, activation_bits=2)"))
    running.assign({"global_step": 2})
    assert_close(running.output_and_gradients(x), expected, tolerance=0)
    assert running.values()["dense/act_quant/max"] == pytest.approx(expected["y"].max(), rel=1e-4)
    running.assign({"global_step": 3})
    assert len(np.unique(running.run("y:0", x))) == 4


def test_gradients_pass_straight_through(rewrite, start):
    graph, x = export(dense, True), batch(0)
    running = start(rewrite(graph, "insert_fake_quant(weight_bits=16, activation_bits=16)"))
    assert_close(running.output_and_gradients(x), reference(graph).output_and_gradients(x), 0.1)


@pytest.mark.parametrize("sharded", [False, True])
def test_a_training_checkpoint_restores_into_the_evaluation_graph(
    rewrite, start, tmp_path, sharded
):
    def saver():
        return tf.train.Saver(sharded=sharded)

    training = start(rewrite(export(NET, True, saver=saver), TRAINING))
    x = batch(0)
    training.update_averages(x)
    training.assign({"global_step": 1})
    frozen_y = training.run("y:0", x)
    checkpoint = training.save(tmp_path / "trained")
    trained = training.values()
    assert {name for name, _ in tf.train.list_variables(checkpoint)} == trained.keys()

    evaluation = start(rewrite(export(NET, False, saver=saver), EVALUATION))
    evaluation.restore(checkpoint)
    y = evaluation.run("y:0", x)
    assert_close(evaluation.values(), {name: trained[name] for name in evaluation.values()}, 0)
    # A value on the edge between two levels may fall either way.
    assert np.mean(np.abs(y - frozen_y) > 1e-4) < 0.02


def test_the_evaluation_graph_converts_to_an_int8_model(rewrite, tmp_path):
    path = tmp_path / "model.tflite"
    with tf.Graph().as_default() as graph, tf.Session() as session:
        tf.train.import_meta_graph(rewrite(export(chain(Block(bias=True)), False), EVALUATION))
        session.run(tf.global_variables_initializer())
        x, y = map(graph.get_tensor_by_name, ["x:0", "y:0"])
        converter = tf.lite.TFLiteConverter.from_session(session, [x], [y])
        converter.inference_type = tf.int8
        converter.quantized_input_stats = {"x": (0, 32)}
        path.write_bytes(converter.convert())
        samples = np.round(32 * batch(0)).clip(-128, 127) / 32
        expected = session.run(y, {x: samples})
    assert tensor_types(path) == {np.int8, np.int32}
    ((got, level),) = run_tflite(path, [samples])
    assert np.ptp(expected) > 10 * level
    assert np.abs(got - expected).max() < 1.5 * level


def test_an_initializer_in_the_graph_covers_the_ranges(rewrite):
    def net(x, training):
        y = dense(x, training)
        tf.global_variables_initializer()
        tf.variables_initializer(tf.trainable_variables(), name="init_some")
        return y

    result = rewrite(export(net, True), "insert_fake_quant")
    job = partial(uninitialized_after_each, result, ["init_some", "init"])
    for after_some, after_all in in_every_setting(job).values():
        assert b"dense/act_quant/max" in after_some
        assert after_all == []


def test_a_saver_for_a_warm_start_stays_as_it_was(rewrite, start, tmp_path):
    def net(x, training):
        y = dense(x, training)
        tf.add_to_collection("savers", tf.train.Saver(tf.trainable_variables(), name="warm"))
        tf.add_to_collection("savers", tf.train.Saver(name="whole"))
        return y

    running = start(rewrite(export(net, True), "insert_fake_quant"))
    counts = [
        len(tf.train.list_variables(running.save(tmp_path / "saved", index))) for index in range(2)
    ]
    assert counts == [2, len(running.values())]


def test_refuses_a_saver_that_would_lose_the_ranges(rewrite):
    graph = export(dense, True, saver=lambda: tf.train.Saver(write_version=tf.train.SaverDef.V1))
    with pytest.raises(graphfold.InvalidRequestError, match="cannot be made to save the ranges"):
        rewrite(graph, "insert_fake_quant")


def test_later_passes_keep_the_new_variables(rewrite):
    graph = export(NET, True)
    pruned = rewrite(graph, f"{TRAINING} remove_unused_nodes")
    assert variable_names(pruned) == variable_names(rewrite(graph, TRAINING))


def test_one_call_and_two_place_the_same_quantizers(rewrite):
    graph = export(NET, True)
    in_two = rewrite(rewrite(graph, "fold_training_batch_norms"), "insert_fake_quant")
    assert variable_names(in_two) == variable_names(rewrite(graph, TRAINING))
