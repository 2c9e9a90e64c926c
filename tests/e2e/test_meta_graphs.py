"""What a MetaGraph's collections, savers and signatures name must outlive every pass."""

import pytest
import tensorflow.compat.v1 as tf
from training_nets import Block, batch, export, variable
from training_sessions import Running, assert_close, graph_of, reference

import graphfold

ARGUMENTS = {
    "remove_nodes": "op=Identity",
    "quantize_weights": "minimum_size=2",
    "round_weights": "num_steps=2",
    "remove_attribute": "attribute_name=_class",
    "rename_attribute": "old_attribute_name=_note, new_attribute_name=_remark",
    "rename_op": "old_op_name=Add, new_op_name=AddV2",
    "rename_node": "old_node_name=block/Conv2D, new_node_name=first",
    "set_device": 'device="/cpu:0"',
}


@pytest.fixture(scope="module")
def client(server):
    with graphfold.Client(server.address) as connected:
        yield connected


def tapped(result):
    tf.add_to_collection("taps", result)
    return tf.nn.relu(result)


def net(x, training):
    """Names nodes that would otherwise be folded, merged, bypassed or pruned."""
    y = Block(activation=tapped)(x, training)
    y = tf.nn.conv2d(y, batch(1, (1, 1, 3, 3)), 1, "SAME", name="fixed")
    tf.add_to_collection("taps", y)
    for name in ("twin", "other_twin"):
        tf.add_to_collection("taps", tf.identity(tf.constant([1.0, 2.0]) * 3, name=name))
    tf.add_to_collection("losses", tf.nn.l2_loss(variable("spare", [2]), name="penalty"))
    tf.add_to_collection(
        "savers", tf.train.Saver(tf.trainable_variables(), name="warm", sharded=True)
    )
    tf.add_to_collection("settings", 7)
    return y * [1.0, 2.0, 3.0]


def described(training):
    graph = export(net, training, saver=tf.train.Saver)
    signature = graph.signature_def["predict"]
    signature.inputs["picture"].name = "x:0"
    signature.outputs["features"].name = "block/Relu:0"
    return graph


def assert_same_surroundings(result, graph):
    assert result.signature_def == graph.signature_def
    assert result.saver_def == graph.saver_def
    assert result.collection_def == graph.collection_def
    listed = {op.name for op in result.meta_info_def.stripped_op_list.op}
    assert listed >= {node.op for node in result.graph_def.node}


def test_a_checkpoint_from_before_the_training_fold_restores_after_it(client, tmp_path):
    graph = described(training=True)
    original = reference(graph)
    original.update_averages(batch(0))
    checkpoint = original.save(tmp_path / "before")

    passes = "fold_training_batch_norms(freeze_delay=2)"
    result, _ = client.optimize(graph, outputs="y", passes=passes)
    assert_same_surroundings(result, graph)
    folded = Running(result)
    folded.restore(checkpoint)
    assert_close(folded.values(), original.values(), tolerance=0)
    assert folded.graph.get_collection("taps")[0].op.inputs[0].name == "block/add_fold:0"


def test_no_pass_loses_what_a_meta_graph_names(client, tmp_path):
    graph = described(training=False)
    original = reference(graph)
    original.assign({name: value + 1 for name, value in original.values().items()})
    checkpoint = original.save(tmp_path / "before")
    names = [tap.name for tap in original.graph.get_collection("taps")]
    named = {name: name for name in (*names, "penalty:0", "block/Relu:0", "y:0")}
    expected = original.run(named, batch(0))

    offered = client.list_passes()
    keeps_values = {each.name: True for each in offered.pipelines} | {
        each.name: not each.changes_values for each in offered.passes
    }
    assert keeps_values.keys() > ARGUMENTS.keys()
    # It adds variables, which the checkpoint lacks.
    del keeps_values["insert_fake_quant"]
    # It runs the model, and so refuses variables without values.
    del keeps_values["quantize_int8"]
    seen = []
    for name, is_exact in keeps_values.items():
        passes = f"{name}({ARGUMENTS[name]})" if name in ARGUMENTS else name
        print(passes)  # Shown if the test fails.
        result, _ = client.optimize(graph, inputs="x", outputs="y", passes=passes)
        assert_same_surroundings(result, graph)
        # Many passes find nothing to do here, and one run of their common result is enough.
        if (is_exact, result) in seen:
            continue
        seen.append((is_exact, result))
        running = Running(result)
        running.restore(checkpoint)
        assert_close(running.values(), original.values(), tolerance=0)
        warm = running.save(tmp_path / name, saver_index=0)
        assert "spare" in dict(tf.train.list_variables(warm))
        actual = running.run(named, batch(0))
        if is_exact:
            assert_close(actual, expected)


def test_fake_quantization_only_adds_to_the_variables(client):
    graph = described(training=True)
    passes = "fold_training_batch_norms insert_fake_quant"
    result, _ = client.optimize(graph, outputs="y", passes=passes)
    assert graph_of(result).get_tensor_by_name("block/Relu:0").op.type == "Identity"
    variables = result.collection_def["variables"].bytes_list.value
    del variables[len(graph.collection_def["variables"].bytes_list.value) :]
    assert_same_surroundings(result, graph)


def test_a_named_node_cannot_be_renamed(client):
    passes = "rename_node(old_node_name=penalty, new_node_name=fine)"
    with pytest.raises(graphfold.InvalidRequestError, match="'penalty'"):
        client.optimize(described(training=False), outputs="y", passes=passes)


@pytest.mark.parametrize("passes", ["inference obfuscate_names", "fold_training_batch_norms"])
def test_gradients_still_pass_through_a_branch_and_a_loop(client, passes):
    def branching(x, training):
        y = Block()(x, training)
        y = tf.cond(tf.reduce_sum(y) > 0, lambda: tf.identity(y) * 2, lambda: -y)
        return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, tf.tanh(y)), (0, y))[1]

    tf.disable_control_flow_v2()
    try:
        graph = export(branching, training=True)
    finally:
        tf.enable_control_flow_v2()
    assert {"cond_context", "while_context"} <= graph.collection_def.keys()
    result, _ = client.optimize(graph, outputs="y", passes=passes)
    x = batch(0)
    assert_close(Running(result).output_and_gradients(x), reference(graph).output_and_gradients(x))
