"""use_moving_averages and expose_state, on the models that Keras and TensorFlow 1 export."""

from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from cli_graphs import read
from saved_models import (
    agreed_answer,
    assert_frozen,
    call_as_serving,
    call_as_tf2,
    meta_graph_of,
    ops_of,
    optimizer,
    random_values,
)
from tf_settings import run_graph

tf1 = tf.compat.v1
IMAGES = random_values(2, 4, 4, 3)


def export(model, spec, folder, **options):
    module = tf.Module()
    states = tf.nest.flatten([getattr(layer, "states", []) for layer in model.layers])
    module.held = [getattr(each, "_value", each) for each in [*model.variables, *states]]
    serve = tf.function(lambda x: {"y": model(x, **options)}, input_signature=[spec])
    tf.saved_model.save(module, folder, {"serving_default": serve})
    return folder


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
def test_a_model_exported_in_training_mode_answers_as_at_inference(library, cli, tmp_path):
    layers = library.layers
    model = library.Sequential(
        [library.Input(IMAGES.shape[1:]), layers.Conv2D(2, 2), layers.BatchNormalization()]
        + [layers.ReLU(), layers.Flatten(), layers.Dense(5), layers.BatchNormalization()]
    )
    model.set_weights([random_values(*each.shape) for each in model.get_weights()])
    expected = model(IMAGES, training=False)
    saved = export(model, tf.TensorSpec([None, 4, 4, 3], name="x"), tmp_path / "m", training=True)

    out, report = optimizer(cli, tmp_path)(saved, "--passes", "use_moving_averages inference")
    assert (report.batch_norms_folded, report.batch_norms_left) == (2, 0)
    assert report.passes[0].changes_values
    assert_frozen(meta_graph_of(out).graph_def)
    answer = call_as_serving(out, "serving_default", x=IMAGES)
    np.testing.assert_allclose(answer["y"], expected, rtol=1e-4)


@pytest.mark.parametrize("has_updates", [True, False])
def test_a_meta_graphs_averages_are_found_by_their_updates(has_updates, cli, tmp_path):
    mean, variance = random_values(3), random_values(3)
    with tf.Graph().as_default(), tf1.Session() as session:
        x = tf1.placeholder(tf.float32, IMAGES.shape, name="x")
        y, *statistics = tf1.nn.fused_batch_norm(x, [1.0, 2, 3], [0.0, 1, 2], epsilon=0.5)
        tf.identity(y, name="y")
        for value, statistic in zip((mean, variance), statistics, strict=True):
            average = tf1.Variable(value, use_resource=False)
            if has_updates:
                tf1.assign_sub(average, (average - statistic) * 0.1)
        session.run(tf1.global_variables_initializer())
        prefix = tf1.train.Saver().save(session, str(tmp_path / "model"))

    flags = ["--checkpoint", prefix, "--outputs=y", "--passes=use_moving_averages inference"]
    out, report = optimizer(cli, tmp_path)(f"{prefix}.meta", *flags, name="out.pb")
    if not has_updates:
        assert "use_moving_averages" in report.remarks[0].advice
        return
    expected = (IMAGES - mean) / np.sqrt(variance + 0.5) * [1, 2, 3] + [0, 1, 2]
    answer = agreed_answer(partial(run_graph, out, {"y": "y:0"}, {"x:0": IMAGES}))
    np.testing.assert_allclose(answer["y"], expected, atol=1e-5)


def stateful_lstm(library):
    inputs = library.Input(batch_shape=(1, 2, 3))
    return library.Model(inputs, library.layers.LSTM(4, stateful=True)(inputs))


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
@pytest.mark.parametrize("passes", ["expose_state inference", "inference expose_state"])
def test_a_stateful_lstm_streams_the_same_as_a_graph_def(library, passes, cli, tmp_path):
    model = stateful_lstm(library)
    saved = export(model, tf.TensorSpec([1, 2, 3], name="x"), tmp_path / "m")
    out, report = optimizer(cli, tmp_path)(saved, "--passes", passes, name="out.pb")
    assert not [op for op in ops_of(read(out)) if "Var" in op]

    (x, *states), (y, *next_states) = report.inputs, report.outputs
    assert next_states == [f"{state}/next" for state in states]
    values = {f"{state}:0": np.zeros((1, 4), "f") for state in states}
    assert len(values) == 2
    fetches = {"y": f"{y}:0"} | {f"{state}:0": f"{state}/next:0" for state in states}
    for chunk in random_values(2, 1, 2, 3):
        values = agreed_answer(partial(run_graph, out, fetches, values | {f"{x}:0": chunk}))
        np.testing.assert_allclose(values.pop("y"), model(chunk), atol=1e-5)


class Counter(tf.Module):
    def __init__(self):
        self.total = tf.Variable(5.0, name="x")

    def once(self, x):
        before = self.total.read_value()
        self.total.assign_add(x)
        return {"y": 10 * before + self.total}

    def twice(self, x):
        self.total.assign_add(x)
        return self.once(x)


def save_counter(method, folder):
    counter = Counter()
    spec = [tf.TensorSpec([], name="x")]
    serve = tf.function(getattr(counter, method), input_signature=spec)
    peek = tf.function(lambda x: {"y": counter.total * x}, input_signature=spec)
    tf.saved_model.save(counter, folder, {"serving_default": serve, "peek": peek})
    return folder


def test_the_signature_takes_and_gives_the_state(cli, tmp_path):
    saved = save_counter("once", tmp_path / "m")
    out, report = optimizer(cli, tmp_path)(saved, "--passes", "expose_state inference")
    answer = call_as_serving(out, "serving_default", x=2.0, x_state=1.0)
    assert answer == {"y": 13, "x_state_next": 3}
    assert call_as_tf2(out, "peek", x=2.0, x_state=3.0) == {"y": 6}
    assert [note for note in report.notes if "with the output 'x/initial' at first" in note]


def test_a_variable_that_is_written_twice_stays(cli, tmp_path):
    saved = save_counter("twice", tmp_path / "m")
    out, report = optimizer(cli, tmp_path)(saved, "--passes", "expose_state inference")
    assert [note for note in report.notes if "written more than once" in note]
    assert ops_of(meta_graph_of(out).graph_def)["AssignAddVariableOp"] == 2
