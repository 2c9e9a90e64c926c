"""SavedModels and checkpoints in the style of TensorFlow 1."""

from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from saved_models import (
    agreed_answer,
    assert_frozen,
    assert_same_answers,
    call_as_serving,
    call_as_tf2,
    meta_graph_of,
    ops_of,
    optimizer,
    random_values,
    rewrite_as_text,
    tf1,
)
from tf_settings import run_graph


@pytest.fixture
def optimize(cli, tmp_path):
    return optimizer(cli, tmp_path)


def save_as_tf1(session, folder, signatures, **options):
    info = tf1.saved_model.build_tensor_info
    definitions = {
        key: tf1.saved_model.build_signature_def({"x": info(x)}, {"y": info(y)}, "predict")
        for key, (x, y) in signatures.items()
    }
    builder = tf1.saved_model.Builder(str(folder))
    builder.add_meta_graph_and_variables(session, ["train"])
    builder.add_meta_graph(["serve"], definitions, **options)
    builder.save()
    rewrite_as_text(folder)


@pytest.mark.parametrize("use_resource", [False, True], ids=["reference", "resource"])
def test_one_signature_may_feed_what_another_computes(use_resource, optimize, tmp_path):
    with tf1.Session(graph=tf.Graph()) as session:
        slope = tf1.Variable(0.5, use_resource=use_resource)
        records = tf1.placeholder(tf.string, [None])
        parsed = tf.io.parse_example(records, {"x": tf.io.FixedLenFeature([1], tf.float32)})
        x = tf.identity(parsed["x"])
        y = x * slope + 2
        tf1.train.AdamOptimizer().minimize(y)
        session.run(tf1.global_variables_initializer())
        save_as_tf1(session, tmp_path / "model", {"regress": (records, y), "predict": (x, y)})

    result, report = optimize(tmp_path / "model")
    assert any("only the one tagged 'serve'" in note for note in report.notes)
    assert_frozen(meta_graph_of(result).graph_def)
    record = tf.train.Example()
    record.features.feature["x"].float_list.value.append(6)
    for call in (call_as_tf2, call_as_serving):
        assert call(result, "regress", x=[record.SerializeToString()])["y"] == [[5]]
        assert call(result, "predict", x=[[4.0]])["y"] == [[4]]


def test_the_init_op_still_runs_after_the_restore(optimize, tmp_path):
    with tf1.Session(graph=tf.Graph()) as session:
        slope = tf1.Variable(3.0, use_resource=False)
        x = tf1.placeholder(tf.float32, [])
        session.run(slope.initializer)
        save_as_tf1(
            session, tmp_path / "model", {"y": (x, x * slope)}, main_op=slope.assign_add(1).op
        )
    assert call_as_serving(optimize(tmp_path / "model")[0], "y", x=2) == {"y": 8}


@pytest.mark.parametrize("use_resource", [False, True], ids=["reference", "resource"])
def test_an_estimator_s_table_asset_and_partitions(use_resource, optimize, tmp_path):
    vocabulary = tmp_path / "words.txt"
    vocabulary.write_text("ant\nbee\ncat\n")
    with tf1.Session(graph=tf.Graph()) as session:
        x = tf1.placeholder(tf.string, [None])
        initializer = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
        ids = tf1.lookup.StaticHashTable(initializer, 3).lookup(x)
        in_rows = tf1.fixed_size_partitioner(2)
        table = tf1.get_variable("table", [4, 3], partitioner=in_rows, use_resource=use_resource)
        y = tf1.nn.embedding_lookup(table, ids)
        session.run(tf1.global_variables_initializer())
        options = {
            "main_op": tf.group(tf1.local_variables_initializer(), tf1.tables_initializer()),
            "assets_collection": tf1.get_collection(tf1.GraphKeys.ASSET_FILEPATHS),
            "strip_default_attrs": True,
        }
        save_as_tf1(session, tmp_path / "model", {"predict": (x, y)}, **options)
    vocabulary.unlink()

    result, _ = optimize(tmp_path / "model")
    assert_frozen(meta_graph_of(result).graph_def)
    assert_same_answers(tmp_path / "model", result, "predict", x=["cat", "dog", "ant"])
    _, report = optimize(tmp_path / "model", name="frozen.pb")
    assert any("with the path of each asset fed" in note for note in report.notes)


@pytest.fixture
def switch_and_merge():
    tf1.disable_control_flow_v2()
    yield
    tf1.enable_control_flow_v2()


@pytest.mark.usefixtures("switch_and_merge")
@pytest.mark.parametrize("use_resource", [False, True], ids=["reference", "resource"])
def test_variables_are_frozen_in_loops_and_beside_dead_updates(use_resource, optimize, tmp_path):
    with tf1.Session(graph=tf.Graph()) as session:
        x = tf1.placeholder(tf.float32, [4])
        rows = tf1.Variable(random_values(3, 4), use_resource=use_resource)
        scale = tf1.Variable(2.0, use_resource=use_resource)
        training = tf1.Variable(False, use_resource=use_resource)
        _, summed = tf1.while_loop(
            lambda i, _: i < 3, lambda i, y: (i + 1, y + tf.gather(rows, i)), (0, x)
        )
        y = tf1.cond(training, lambda: summed * scale.assign_add(1), lambda: summed * scale)
        session.run(tf1.global_variables_initializer())
        assert ops_of(session.graph_def)["Merge"] == 3
        save_as_tf1(session, tmp_path / "model", {"predict": (x, y)})
    result, _ = optimize(tmp_path / "model")
    assert_frozen(meta_graph_of(result).graph_def)
    assert_same_answers(tmp_path / "model", result, "predict", x=random_values(4))


def test_a_name_that_could_set_two_placeholders_is_refused(cli, tmp_path):
    with tf1.Session(graph=tf.Graph()) as session:
        named, keyed = (tf1.placeholder(tf.float32, [], name) for name in ("x", "other"))
        save_as_tf1(session, tmp_path / "model", {"predict": (keyed, keyed + named)})
    flags = ["optimize", tmp_path / "model", "-o", tmp_path / "out", "--set"]
    assert "say 'x:0' or 'other:0'" in cli(*flags, "x=1", status=1).stderr
    cli(*flags, "x:0=1")
    assert call_as_serving(tmp_path / "out", "predict", x=2) == {"y": 3}


@pytest.fixture(scope="module")
def training_run(tmp_path_factory):
    """A checkpoint in two shards, with a partitioned variable, and what its graph computes."""
    folder = tmp_path_factory.mktemp("training")
    config = tf1.ConfigProto(device_count={"CPU": 2})
    with tf1.Session(graph=tf.Graph(), config=config) as session:
        x = tf1.placeholder(tf.float32, [None, 6], "x")
        in_columns = tf1.fixed_size_partitioner(3, axis=1)
        weights = tf1.get_variable("weights", [6, 200], partitioner=in_columns, use_resource=False)
        with tf.device("/cpu:1"):
            scale = tf1.get_variable("scale", initializer=random_values(200), use_resource=True)
        y = tf.identity(tf.matmul(x, weights) * scale, "y")
        tf1.train.MomentumOptimizer(0.1, 0.9).minimize(y)
        session.run(tf1.global_variables_initializer())
        tf1.train.Saver(sharded=True).save(session, str(folder / "model.ckpt"), global_step=7)
        tf.io.write_graph(session.graph_def, str(folder), "graph.pbtxt")
        assert (folder / "model.ckpt-7.data-00001-of-00002").exists()
        return folder, session.run(y, {x: np.eye(6)})


def evaluate(path, x):
    graph_def = tf1.GraphDef.FromString(path.read_bytes())
    assert_frozen(graph_def)
    return agreed_answer(partial(run_graph, graph_def, "y:0", {"x:0": x}))


@pytest.mark.parametrize(
    ("graph", "prefix"),
    [("model.ckpt-7.meta", "model.ckpt-7"), ("graph.pbtxt", "model.ckpt-7.index")],
)
def test_a_checkpoint_freezes_a_graph(training_run, optimize, graph, prefix):
    folder, expected = training_run
    flags = ["--checkpoint", folder / prefix, "--outputs", "y"]
    result, _ = optimize(folder / graph, *flags, name="frozen.pb")
    np.testing.assert_allclose(evaluate(result, np.eye(6)), expected, rtol=1e-5)


def test_a_checkpoint_needs_outputs(training_run, cli, tmp_path):
    prefix = training_run[0] / "model.ckpt-7"
    flags = ["--checkpoint", prefix, "-o", tmp_path / "out.pb"]
    assert "list its outputs" in cli("optimize", f"{prefix}.meta", *flags, status=1).stderr


def test_a_saver_may_rename_a_variable_and_join_its_partitions(training_run, optimize, tmp_path):
    folder, _ = training_run
    with tf.Graph().as_default():
        x = tf1.placeholder(tf.float32, [None, 6], "x")
        whole = tf1.get_variable("renamed", [6, 200])
        tf.matmul(x, whole, name="y")
        tf1.train.Saver({"weights": whole}).export_meta_graph(str(tmp_path / "eval.meta"))
    flags = ["--checkpoint", folder / "model.ckpt-7", "--outputs", "y"]
    result, _ = optimize(tmp_path / "eval.meta", *flags, name="frozen.pb")
    expected = tf.train.load_variable(str(folder / "model.ckpt-7"), "weights")
    np.testing.assert_array_equal(evaluate(result, np.eye(6)), expected)


def test_a_variable_that_the_saver_leaves_out_is_named(training_run, cli, tmp_path):
    with tf.Graph().as_default():
        weights = tf1.get_variable("weights", [6, 200])
        tf.add(weights, tf1.get_variable("forgotten", []), "y")
        tf1.train.Saver([weights]).export_meta_graph(str(tmp_path / "eval.meta"))
    flags = ["--checkpoint", training_run[0] / "model.ckpt-7", "--outputs", "y"]
    failure = cli("optimize", tmp_path / "eval.meta", *flags, "-o", tmp_path / "out.pb", status=1)
    assert "'forgotten', which the saver does not restore" in failure.stderr
