"""Each op of the runtime against TensorFlow: `graphfold verify` of a graph and its answers."""

import re
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
import tf_settings
from cli_graphs import v1, write
from conftest import ROOT
from runtime_cases import CASES, floats, positive
from saved_models import ops_of

# These have tests of their own: they need a checkpoint, or TensorFlow no longer runs them.
VARIABLE_OPS = {"ReadVariableOp", "ResourceGather", "VarHandleOp", "VariableV2"}
LEGACY_OPS = {"BatchNormWithGlobalNormalization"}


def answers_of(serialized, names):
    """A job."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(v1.GraphDef.FromString(serialized), name="")
        return session.run({name: f"{name}:0" for name in names})


def constants(answers, path):
    with tf.Graph().as_default() as graph:
        for name, value in answers.items():
            tf.constant(value, name=name)
    return write(graph.as_graph_def(), path)


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    """One graph with all cases, one with TensorFlow's answers, and the outputs of each case."""
    folder = tmp_path_factory.mktemp("ops")
    outputs = {}
    with tf.Graph().as_default() as graph:
        for case, build in CASES.items():
            results = enumerate(tf.nest.flatten(build()))
            outputs[case] = [tf.identity(each, f"{case}_{i}").op.name for i, each in results]
    graph_def = graph.as_graph_def()
    job = partial(answers_of, graph_def.SerializeToString(), tf.nest.flatten(outputs))
    answers = constants(tf_settings.GRAPPLER_OFF.run(job), folder / "answers.pb")
    return write(graph_def, folder / "ops.pb"), answers, outputs


@pytest.mark.parametrize("case", CASES)
def test_an_op_gives_tensorflows_values(cli, graphs, case):
    model, answers, outputs = graphs
    # A sum near the middle of two integers may round to either.
    criterion = ["--min-sqnr", 45] if case.startswith("int8") else []
    cli("verify", model, answers, "--outputs", ",".join(outputs[case]), *criterion)


def test_no_op_is_left_out(graphs):
    """A test in C++ holds the page to the op records."""
    page = (ROOT / "docs" / "verification.md").read_text()
    listed = set(
        re.findall(r"`(\w+)`", page.split("## Ops")[1].split("\n## ")[0].split("|---")[-1])
    )
    tested = set(ops_of(v1.GraphDef.FromString(graphs[0].read_bytes())))
    assert len(listed) > 100
    assert listed - tested == VARIABLE_OPS | LEGACY_OPS


def test_variables_come_from_the_checkpoint(cli, tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        old = v1.Variable(floats(3), use_resource=False)
        table = v1.Variable(floats(4, 3), use_resource=True)
        y = tf.identity(old + table.sparse_read([2, 0]) + table[1], "y")
        session.run(v1.global_variables_initializer())
        prefix = v1.train.Saver().save(session, str(tmp_path / "model"))
        answers = {"y": session.run(y)}
    assert set(ops_of(graph.as_graph_def())) >= VARIABLE_OPS
    models = f"{prefix}.meta", constants(answers, tmp_path / "answers.pb")
    cli("verify", *models, "--checkpoint", prefix)
    assert "no checkpoint holds its value" in cli("verify", *models, status=2).stderr


def test_the_legacy_batch_norm(cli, tmp_path):
    with tf.Graph().as_default() as graph:
        vectors = {"m": floats(4), "v": positive(4), "beta": floats(4, low=0), "gamma": floats(4)}
        x = floats(2, 3, 3, 4)
        for scales in (False, True):
            tf.nn.batch_norm_with_global_normalization(x, *vectors.values(), 0.1, scales)
            tf.identity(graph.get_operations()[-1].outputs[0], f"y{scales:d}")
    spelled_out = graph.as_graph_def()
    answers = answers_of(spelled_out.SerializeToString(), ["y0", "y1"])
    for node in spelled_out.node:
        if node.name in answers:
            node.op = "BatchNormWithGlobalNormalization"
            node.input[:] = [each.op.name for each in (x, *vectors.values())]
            node.attr["variance_epsilon"].f = 0.1
            node.attr["scale_after_normalization"].b = node.name == "y1"
    assert not np.allclose(answers["y0"], answers["y1"])
    cli("verify", write(spelled_out, tmp_path / "a.pb"), constants(answers, tmp_path / "b.pb"))
