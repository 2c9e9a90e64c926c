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
    assert not [note for note in report.notes if "use_moving_averages" in note]
    assert_frozen(meta_graph_of(out).graph_def)
    answer = call_as_serving(out, "serving_default", x=IMAGES)
    np.testing.assert_allclose(answer["y"], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("has_updates", "shape"), [(True, [3]), (True, [1, 1, 1, 3]), (False, [3])]
)
def test_a_meta_graphs_averages_are_found_by_their_updates(has_updates, shape, cli, tmp_path):
    mean, variance = random_values(3), random_values(3)
    with tf.Graph().as_default(), tf1.Session() as session:
        x = tf1.placeholder(tf.float32, IMAGES.shape, name="x")
        y, *statistics = tf1.nn.fused_batch_norm(x, [1.0, 2, 3], [0.0, 1, 2], epsilon=0.5)
        tf.identity(y, name="y")
        for value, statistic in zip((mean, variance), statistics, strict=True):
            average = tf1.Variable(value.reshape(shape), use_resource=False)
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


def test_each_signature_of_a_keras_export_takes_and_gives_the_state(cli, tmp_path):
    model = stateful_lstm(keras)
    model.export(
        tmp_path / "m", verbose=False, input_signature=[tf.TensorSpec([1, 2, 3], name="x")]
    )
    out, _ = optimizer(cli, tmp_path)(tmp_path / "m", "--passes", "expose_state inference")
    chunks = random_values(2, 1, 2, 3)
    expected = [model(chunk) for chunk in chunks]
    for key in ("serve", "serving_default"):
        names = set(meta_graph_of(out).signature_def[key].inputs) - {"x"}
        states = dict.fromkeys(names, np.zeros((1, 4), "f"))
        assert len(states) == 2
        for chunk, wanted in zip(chunks, expected, strict=True):
            answer = call_as_tf2(out, key, x=chunk, **states)
            states = {name: answer[f"{name}_next"] for name in names}
            np.testing.assert_allclose(answer["output_0"], wanted, atol=1e-5)


def test_a_batch_norm_that_stays_in_training_mode_gets_a_note(cli, tmp_path):
    layers = [keras.Input((2, 3)), keras.layers.Masking(), keras.layers.BatchNormalization()]
    spec = tf.TensorSpec([None, 2, 3], name="x")
    saved = export(keras.Sequential(layers), spec, tmp_path / "m", training=True)
    _, report = optimizer(cli, tmp_path)(saved, "--passes", "use_moving_averages inference")
    assert [note for note in report.notes if "still normalizes by its batch" in note]


class Counter(tf.Module):
    def __init__(self, name):
        self.total = tf.Variable(5.0, name=name)

    def once(self, x):
        before = self.total.read_value()
        self.total.assign_add(x)
        return {"y": 10 * before + self.total}

    def twice(self, x):
        self.total.assign_add(x)
        return self.once(x)


def save_counter(method, folder, name="x"):
    counter = Counter(name)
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


def test_a_states_key_is_no_reserved_word_of_python(cli, tmp_path):
    saved = save_counter("once", tmp_path / "m", "lambda")
    out, _ = optimizer(cli, tmp_path)(saved, "--passes", "expose_state inference")
    assert call_as_tf2(out, "peek", x=2.0, lambda_state=3.0) == {"y": 6}


def test_a_variable_that_is_written_twice_stays(cli, tmp_path):
    saved = save_counter("twice", tmp_path / "m")
    out, report = optimizer(cli, tmp_path)(saved, "--passes", "expose_state inference")
    assert [note for note in report.notes if "written more than once" in note]
    assert ops_of(meta_graph_of(out).graph_def)["AssignAddVariableOp"] == 2
