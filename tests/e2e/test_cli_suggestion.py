"""The command that `graphfold inspect` suggests keeps the network, and only that."""

import json
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from cli_graphs import read, v1, weights, write
from tf_settings import assert_values, run_graph

X = np.float32([[1, -2, 3, 0.5]])


@pytest.fixture
def suggest(cli, tmp_path):
    """Runs the suggested command. Returns its flags, each with its values, and its result."""

    def run(model):
        _, *words = json.loads(cli("inspect", "--json", model).stdout)["next_command"]
        cli(*words, cwd=tmp_path)
        flags = {}
        for flag, value in zip(words[2::2], words[3::2], strict=True):
            flags.setdefault(flag, []).extend(value.split(","))
        return flags, tmp_path / flags["-o"][0]

    return run


def dense(x, name):
    kernel = v1.Variable(weights(4, 4) - 1)
    return tf.add(x @ kernel, v1.Variable(weights(4)), name=name)


def by_hand(labels, logits):
    probabilities = tf.nn.softmax(logits, name="probabilities")
    return -tf.reduce_sum(labels * tf.math.log(tf.clip_by_value(probabilities, 1e-7, 1)))


LOSSES = {
    "softmax": (v1.losses.softmax_cross_entropy, "logits"),
    "sigmoid": (v1.losses.sigmoid_cross_entropy, "logits"),
    "squares": (lambda labels, y: tf.reduce_mean(tf.square(y - labels)), "logits"),
    "no_labels": (lambda _, y: tf.reduce_mean(tf.abs(y)), "logits"),
    "by_hand": (by_hand, "probabilities"),
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("trains", [True, False])
def test_a_training_graph_gives_its_network(suggest, tmp_path, loss, trains):
    make_loss, output = LOSSES[loss]
    with tf.Graph().as_default(), v1.Session() as session:
        x, labels = (v1.placeholder(tf.float32, [None, 4], name) for name in ("x", "labels"))
        keep_prob = v1.placeholder(tf.float32, name="keep_prob")
        hidden = tf.nn.relu(dense(x, "hidden"))
        v1.summary.scalar("sparsity", tf.reduce_mean(tf.cast(hidden > 0, tf.float32)))
        v1.summary.histogram("squashed", tf.tanh(hidden))
        logits = dense(v1.nn.dropout(hidden, keep_prob=keep_prob), "logits")
        total = make_loss(labels, logits)
        v1.summary.scalar("total", total)
        v1.summary.merge_all()
        if trains:
            v1.train.AdamOptimizer().minimize(total)
        if loss != "no_labels":
            hits = tf.equal(tf.argmax(logits, 1), tf.argmax(labels, 1))
            tf.reduce_mean(tf.cast(hits, tf.float32))
        session.run(v1.global_variables_initializer())
        prefix = v1.train.Saver().save(session, str(tmp_path / "model"))
        expected = session.run(f"{output}:0", {x: X, keep_prob: 1})
    flags, result = suggest(f"{prefix}.meta")
    assert (flags["--inputs"], flags["--outputs"]) == (["x"], [output])
    assert flags["--set"] == ["keep_prob=1"]
    assert_values(partial(run_graph, result, f"{output}:0", {"x:0": X}), expected, tolerance=1e-5)


def test_a_frozen_graph_keeps_results_that_only_resemble_training(suggest, tmp_path):
    with tf.Graph().as_default() as graph:
        x, mask = (v1.placeholder(tf.float32, [None, 4], name) for name in ("x", "mask"))
        features = tf.subtract(x, x[:, ::-1], name="gradients/dx") @ weights(4, 4)
        tf.reduce_mean(features * mask, name="score")
        tf.argmax(features, 1, name="class")
    flags, _ = suggest(write(graph.as_graph_def(), tmp_path / "model.pb"))
    assert (flags["--inputs"], flags["--outputs"]) == (["x", "mask"], ["score", "class"])


@pytest.mark.parametrize(
    ("dropout", "value"),
    [
        (lambda x, p: tf.nn.dropout(x, rate=p), 0),
        (lambda x, p: x / p * tf.floor(p + tf.random.uniform(tf.shape(x))), 1),
    ],
)
def test_dropout_is_turned_off_by_what_its_placeholder_means(suggest, tmp_path, dropout, value):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        tf.identity(dropout(x, v1.placeholder(tf.float32, [], "p")), name="y")
    flags, result = suggest(write(graph.as_graph_def(), tmp_path / "model.pb"))
    assert flags["--set"] == [f"p={value}"]
    assert_values(partial(run_graph, result, "y:0", {"x:0": X}), X, tolerance=0)


@pytest.mark.parametrize("is_grouped", [True, False])
def test_a_table_keeps_what_fills_it(suggest, tmp_path, is_grouped):
    with tf.Graph().as_default() as graph:
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), 0)
        tf.identity(table.lookup(v1.placeholder(tf.string, name="word")), name="id")
        initializer = v1.tables_initializer() if is_grouped else table.initializer
    flags, result = suggest(write(graph.as_graph_def(), tmp_path / "model.pb"))
    assert flags["--outputs"] == ["id", initializer.name]
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(read(result), name="")
        session.run(initializer.name)
        assert session.run("id:0", {"word:0": "a"}) == 7


def test_a_saved_model_without_signatures_gets_advice_and_no_command(cli, tmp_path):
    (tmp_path / "words.txt").write_text("a\n")
    module = tf.Module()
    module.words = tf.saved_model.Asset(str(tmp_path / "words.txt"))
    module.kernel = tf.Variable(weights(4, 4))
    module.call = tf.function(lambda x: x @ module.kernel, [tf.TensorSpec([1, 4])])
    tf.saved_model.save(module, str(tmp_path / "model"), signatures={})
    text = cli("inspect", tmp_path / "model").stdout
    assert "has no signature" in text and "graphfold optimize" not in text


def test_a_loop_that_is_trained_from_an_iterator_gives_its_network(cli, tmp_path):
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default():
            batches = tf.data.Dataset.from_tensors((X, X))
            x, labels = v1.data.make_initializable_iterator(batches).get_next()
            kernel = v1.Variable(weights(4, 4))
            _, state = tf.while_loop(
                lambda i, _: i < 3, lambda i, h: (i + 1, tf.tanh(h @ kernel)), (0, x)
            )
            phase = v1.placeholder(tf.bool, [], "phase")
            hidden = tf.cond(phase, lambda: tf.nn.dropout(state, 0.5), lambda: state)
            mean = v1.Variable(weights(4), trainable=False)
            update = mean.assign_sub((mean - tf.reduce_mean(hidden, 0)) * 0.1)
            error = tf.reduce_mean(tf.square(dense(hidden, "logits") - labels))
            with tf.control_dependencies([update]):
                v1.train.MomentumOptimizer(0.1, 0.9).minimize(error + tf.nn.l2_loss(kernel))
            v1.train.Saver().export_meta_graph(str(tmp_path / "model.meta"))
    finally:
        v1.enable_control_flow_v2()
    found = json.loads(cli("inspect", "--json", tmp_path / "model.meta").stdout)
    assert [output["name"] for output in found["outputs"]] == ["logits"]
