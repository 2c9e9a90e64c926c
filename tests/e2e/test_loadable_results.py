"""A result loads and runs, or there is none; and the report counts what the model holds."""

from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
from saved_models import optimizer, tf1
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tf_settings import assert_values, call_as_serving, run_graph

X = np.float32([[1, 2], [3, 4]])
W = np.float32([[5, 6], [7, 8]])


@pytest.fixture
def optimize(cli, tmp_path):
    return optimizer(cli, tmp_path)


def scale_by_a_variable():
    x = tf1.placeholder(tf.float32, [2, 2], name="x")
    variable = tf1.Variable(W, name="w")
    return x, tf.multiply(x, variable, name="y"), variable


@pytest.mark.parametrize("saver", ["none", "reshaping"])
def test_a_saved_model_freezes_with_an_unusual_saver(saver, optimize, tmp_path):
    with tf1.Session(graph=tf.Graph()) as session:
        x, y, variable = scale_by_a_variable()
        session.run(variable.initializer)
        signature = tf1.saved_model.predict_signature_def({"x": x}, {"y": y})
        builder = tf1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"f": signature}, saver=tf1.train.Saver(reshape=True)
        )
        builder.save()
    if saver == "none":
        file = tmp_path / "model" / "saved_model.pb"
        message = SavedModel.FromString(file.read_bytes())
        message.meta_graphs[0].ClearField("saver_def")
        file.write_bytes(message.SerializeToString())
    else:
        prefix = str(tmp_path / "model" / "variables" / "variables")
        tf.raw_ops.SaveV2(
            prefix=prefix, tensor_names=["w"], shape_and_slices=[""], tensors=[W.ravel()]
        )
    result, _ = optimize(tmp_path / "model")
    assert_values(partial(call_as_serving, result, "f", x=X), {"y": X * W})


def test_a_checkpoint_from_a_cluster_runs_on_one_machine(cli, optimize, tmp_path):
    prefix = str(tmp_path / "model.ckpt")
    tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["w"], shape_and_slices=[""], tensors=[W])
    with tf.Graph().as_default(), tf1.device("/job:worker/task:1/device:CPU:0"):
        scale_by_a_variable()
        tf1.train.Saver().export_meta_graph(prefix + ".meta")
    refused = cli("optimize", prefix + ".meta", "-o", tmp_path / "out.pb", "--outputs=y", status=1)
    assert "--checkpoint" in refused.stderr
    assert not (tmp_path / "out.pb").exists()

    flags = ["--checkpoint", prefix, "--outputs", "y"]
    result, report = optimize(prefix + ".meta", *flags, name="out.pb")
    assert any("/job:" in note for note in report.notes)
    graph = tf1.GraphDef.FromString(result.read_bytes())
    assert {node.device for node in graph.node} == {"/device:CPU:0"}
    assert_values(partial(run_graph, result, "y:0", {"x:0": X}), X * W)


def test_the_outputs_of_an_iterator_become_inputs(optimize, tmp_path):
    with tf.Graph().as_default() as graph:
        dataset = tf1.data.Dataset.from_tensors((X, W))
        a, b = tf1.data.make_initializable_iterator(dataset).get_next(name="next")
        tf.subtract(a, b, name="y")
    (tmp_path / "in.pb").write_bytes(graph.as_graph_def().SerializeToString())
    flags = ["--inputs", "next:0,next:1", "--outputs", "y", "--passes"]
    result, _ = optimize(tmp_path / "in.pb", *flags, "strip_unused_nodes inference", name="out.pb")
    assert b"Iterator" not in result.read_bytes()
    assert_values(partial(run_graph, result, "y:0", {"next:0": W, "next:1": X}), W - X)


def test_gathers_from_a_frozen_embedding_are_repaired(optimize, tmp_path):
    ids = np.int32([[1], [0]])
    with tf.Graph().as_default() as graph:
        table, fed = tf1.Variable(W, name="table"), tf1.placeholder(tf.int32, [2, 1], name="ids")
        read = {"resource": table.handle, "indices": fed, "dtype": tf.float32}
        tf.raw_ops.ResourceGather(**read, name="rows")
        tf.raw_ops.ResourceGather(**read, batch_dims=1, name="batched")
        tf.raw_ops.ResourceGatherNd(**read, name="nd")
    broken = graph.as_graph_def()
    with tf.Graph().as_default():
        frozen = tf.constant(W, name="table").op.node_def
    next(node for node in broken.node if node.name == "table").CopyFrom(frozen)
    (tmp_path / "in.pb").write_bytes(broken.SerializeToString())
    result, _ = optimize(tmp_path / "in.pb", "--outputs", "rows,batched,nd", name="out.pb")
    expected = {"rows:0": W[ids], "batched:0": np.float32([[6], [7]]), "nd:0": W[[1, 0]]}
    job = partial(run_graph, result, {name: name for name in expected}, {"ids:0": ids})
    assert_values(job, expected)


def test_an_anonymous_table_is_refused_in_a_graph_def(cli, tmp_path):
    module = tf.Module()
    entries = tf.lookup.KeyValueTensorInitializer([1], [2])
    module.table = tf.lookup.StaticHashTable(entries, 0, experimental_is_anonymous=True)
    look_up = tf.function(module.table.lookup).get_concrete_function(tf.TensorSpec([], tf.int32))
    tf.saved_model.save(module, str(tmp_path / "model"), look_up)
    refused = cli("optimize", tmp_path / "model", "-o", tmp_path / "out.pb", status=1)
    assert "anonymous table" in refused.stderr


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    layers = [keras.layers.Conv2D(4, 3), keras.layers.BatchNormalization()]
    layers += [keras.layers.Conv2D(4, 1), keras.layers.BatchNormalization()]
    layers += [keras.layers.Activation("tanh"), keras.layers.BatchNormalization()]
    model = keras.Sequential([keras.Input((5, 5, 3)), *layers])
    folder = tmp_path_factory.mktemp("keras") / "model"
    model.export(folder, verbose=False)
    return folder, sum(weight.nbytes for weight in model.get_weights())


def test_a_batch_norm_counts_once_and_variables_are_weights(exported, optimize):
    folder, variable_bytes = exported
    _, report = optimize(folder)
    assert (report.batch_norms_folded, report.batch_norms_left) == (2, 1)
    assert report.before.size.weight_bytes >= variable_bytes
    assert "Conv2D" in [entry.op for entry in report.before.op_counts]


def test_a_saved_model_gets_no_variables_without_values(exported, cli, tmp_path):
    passes = ["--passes", "inline_functions insert_fake_quant"]
    refused = cli("optimize", exported[0], "-o", tmp_path / "out", *passes, status=1)
    assert "no values for them" in refused.stderr
