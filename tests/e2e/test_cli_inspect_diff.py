"""`graphfold inspect` and `graphfold diff`."""

import json
import os
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from cli_graphs import DIGITS, batch_norm, node, read, rename, two_batch_norms, v1, weights, write
from google.protobuf import text_format


def inspect(cli, *arguments):
    return json.loads(cli("inspect", "--json", *arguments).stdout)


def run_suggestion(cli, graphfold_program, model, folder):
    """Pastes the command that `inspect` prints into a shell."""
    command = cli("inspect", model).stdout.split("Next:\n")[1].splitlines()[0]
    env = os.environ | {"PATH": f"{graphfold_program.parent}:{os.environ['PATH']}"}
    return subprocess.check_output(command, shell=True, cwd=folder, env=env, text=True)


class Scaler(tf.Module):
    def __init__(self, factors):
        self.factors = tf.Variable(factors)

    @tf.function(input_signature=[tf.TensorSpec([None, 2, 2, 3], name="image")])
    def serve(self, image):
        scaled = tf.nn.batch_normalization(image, 0.5, self.factors, 0.0, 2.0, 1e-3)
        return {"scaled": batch_norm(scaled, "norm")}


def saved_model(path, factors):
    module = Scaler(factors)
    tf.saved_model.save(module, str(path), signatures={"scale": module.serve})
    return path


def test_inspect_describes_a_frozen_graph(cli):
    found = inspect(cli, DIGITS)
    assert found["inputs"] == [{"key": "", "name": "image", "type": "float", "shape": "[?,8,8,1]"}]
    assert [(t["name"], t["shape"]) for t in found["outputs"]] == [("probabilities", "[?,10]")]
    ops = [n.op for n in read(DIGITS).node]
    assert {c["op"]: int(c["count"]) for c in found["summary"]["op_counts"]} == {
        op: ops.count(op) for op in ops
    }
    spellings = {row["spelling"]: row["count"] for row in found["batch_norms"]}
    assert spellings == {"FusedBatchNormV3": "3", "arithmetic": "1"}
    assert "That would fold 4 of 4 batch norms" in cli("inspect", DIGITS).stdout


def test_inspect_sees_through_what_training_left(cli, graphfold_program, tmp_path):
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x = v1.placeholder(tf.float32, [1, 4, 4, 3], name="x")
            phase = v1.placeholder(tf.bool, [], name="phase")
            conv = tf.nn.conv2d(x, weights(1, 1, 3, 4), 1, "SAME")
            norm = tf.cond(
                phase, lambda: batch_norm(conv, "train", True), lambda: batch_norm(conv, "infer")
            )
            v1.summary.histogram("activations", tf.nn.relu(norm, name="hidden"))
            tf.tanh(norm, name="y")
            tf.identity(weights(256, name="momentum"))
    finally:
        v1.enable_control_flow_v2()
    name = "it's $(touch here); y"
    model = write(rename(graph.as_graph_def(), {"y": name}), tmp_path / "my model.pb")

    found = inspect(cli, model)
    assert [t["name"] for t in found["inputs"] + found["outputs"]] == ["x", name]
    assert [s["placeholder"]["name"] for s in found["learning_phase_switches"]] == ["phase"]
    assert [row["training"] for row in found["batch_norms"]] == [False, True]
    assert {"momentum", "hidden", "activations"} <= set(found["unused_nodes"])
    assert int(found["unused_weight_bytes"]) >= 1024
    assert "hidden" not in inspect(cli, model, "--outputs", "hidden")["unused_nodes"]

    assert "Folded 1 of 1 batch norm." in run_suggestion(cli, graphfold_program, model, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["my model.pb", "my model_folded.pb"]
    assert len(read(tmp_path / "my model_folded.pb").node) == int(
        found["forecast"]["size"]["nodes"]
    )


def test_a_saved_model_has_signatures_and_variables(cli, graphfold_program, tmp_path):
    model = saved_model(tmp_path / "model", [1.0, 2.0, 3.0])
    found = inspect(cli, model)
    (signature,) = found["signatures"]
    assert signature["key"] == "scale"
    assert [(t["key"], t["shape"]) for t in signature["inputs"] + signature["outputs"]] == [
        ("image", "[?,2,2,3]"),
        ("scaled", "[?,2,2,3]"),
    ]
    assert found["variable_bytes"] == "12"
    assert [
        (row["spelling"], row["in_function"], row["count"]) for row in found["batch_norms"]
    ] == [
        ("FusedBatchNormV3", True, "1"),
        ("arithmetic", True, "1"),
    ]
    run_suggestion(cli, graphfold_program, f"{model}/", tmp_path)
    assert (tmp_path / "model_folded" / "saved_model.pb").exists()

    retrained = saved_model(tmp_path / "retrained", [1.0, 2.5, 3.0])
    text = cli("diff", model, retrained, status=1).stdout
    assert "saved value: float[3]{1,2,3} -> float[3]{1,2.5,3}, 1 of 3 elements changed" in text

    (shard,) = (retrained / "variables").glob("*.data-*")
    shard.write_bytes(bytes(shard.stat().st_size))
    assert "of the second model" in cli("diff", model, retrained, status=2).stderr


def test_inspect_finds_the_checkpoint_beside_a_meta_graph(cli, graphfold_program, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [1, 4, 4, 3], name="x")
        kernel = v1.Variable(weights(1, 1, 3, 4))
        batch_norm(tf.nn.conv2d(x, kernel, 1, "SAME"), "y")
        session.run(kernel.initializer)
        prefix = v1.train.Saver().save(session, str(tmp_path / "model.ckpt"), global_step=7)
    assert "Folded 1 of 1" in run_suggestion(cli, graphfold_program, f"{prefix}.meta", tmp_path)


def test_diff_ignores_format_order_and_encoding(cli, tmp_path):
    graph = two_batch_norms()
    node(graph, "y").input.extend(["^conv", "^relu"])
    before = write(graph, tmp_path / "before.pb")
    node(graph, "y").input[2:] = ["^relu", "^conv"]
    node(graph, "relu").input[0] = "norm:0"
    tensor = node(graph, "filter").attr["value"].tensor
    tensor.float_val[:] = np.frombuffer(tensor.tensor_content, np.float32)
    tensor.ClearField("tensor_content")
    graph.node.reverse()
    (tmp_path / "after.pbtxt").write_text(text_format.MessageToString(graph))
    assert cli("diff", before, tmp_path / "after.pbtxt").stdout == ""


def test_diff_finds_each_kind_of_change(cli, tmp_path):
    graph = two_batch_norms()
    before = write(graph, tmp_path / "before.pb")
    tensor = node(graph, "filter").attr["value"].tensor
    values = tf.make_ndarray(tensor)
    values[0, 1, 2, :2] += [0.125, -0.25]
    tensor.tensor_content = values.tobytes()
    node(graph, "conv").attr["padding"].s = b"VALID"
    node(graph, "conv").device = "/cpu:0"
    node(graph, "relu").op = "Elu"
    graph.library.function.add().signature.name = "helper"
    after = write(rename(graph, {"peek": "glance"}), tmp_path / "after.pb")

    found = json.loads(cli("diff", before, after, "--json", status=1).stdout)
    assert [n["name"] for n in found["removed"] + found["added"]] == ["peek", "glance"]
    changed = {change["after"]["name"]: change["attributes"] for change in found["changed"]}
    assert list(changed) == ["filter", "conv", "relu", "y"]
    assert changed["filter"][0]["weights"]["elements_changed"] == "2"
    assert changed["filter"][0]["weights"]["largest_change"] == pytest.approx(0.25)
    assert found["other_changes"] == ["function 'helper' added"]
    text = cli("diff", before, after, status=1).stdout
    for line in (
        "- peek = Tanh(conv2)",
        "~ relu = Elu(norm)",
        "    was relu = Relu(norm)",
        "    device: (absent) -> '/cpu:0'",
        "    padding: 'SAME' -> 'VALID'",
        f"1 node removed, 1 added, 4 changed, {len(graph.node) - 5} unchanged.",
    ):
        assert line in text.splitlines()
    assert cli("diff", "-q", before, after, status=1).stdout == ""


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ([1.0, np.nan], [1.5, np.nan], 0.5),
        ([1.0, 2.0], [np.nan, 2.5], "Infinity"),
        (np.int64([2**60]), np.int64([2**60 + 1]), 1),
        (np.float32([1 + 2**-12]), np.float16([1]), 2**-12),
    ],
)
def test_diff_measures_awkward_weights(cli, tmp_path, before, after, change):
    paths = []
    for i, values in enumerate((before, after)):
        with tf.Graph().as_default() as graph:
            tf.constant(values, name="w")
        paths.append(write(graph.as_graph_def(), tmp_path / f"{i}.pb"))
    (changed,) = json.loads(cli("diff", *paths, "--json", status=1).stdout)["changed"]
    assert changed["attributes"][-1]["weights"]["largest_change"] == change


def test_trouble_names_the_file(cli, tmp_path):
    (tmp_path / "empty.pb").touch()
    assert "empty.pb" in cli("diff", DIGITS, tmp_path / "empty.pb", status=2).stderr
    assert "missing.pb" in cli("inspect", tmp_path / "missing.pb", status=1).stderr
