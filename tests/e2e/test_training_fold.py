"""fold_training_batch_norms against TensorFlow.

Until the freeze, the folded graph must train as the original does. After it, it must train as the
same net does with its batch norms in inference mode.
"""

import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf_keras
from tf_settings import GRAPPLER_OFF, ONEDNN, SETTINGS
from training_nets import EPSILON, Block, batch, chain, export
from training_sessions import Running, assert_close, reference

import graphfold

FREEZING = "fold_training_batch_norms(is_training=true, freeze_delay=2)"
PLAIN = "fold_training_batch_norms(is_training=false)"


@pytest.fixture(scope="module")
def optimize(server):
    with graphfold.Client(server.address) as client:
        yield lambda model, passes, **more: client.optimize(
            model, passes=passes, **({"outputs": "y"} | more)
        )


def keras_net(library):
    def net(x, training):
        layers = library.layers
        for layer in (
            layers.Conv2D(4, 3, name="conv"),
            layers.DepthwiseConv2D(2, depth_multiplier=2, name="depthwise"),
            layers.Dense(3, name="dense"),
        ):
            x = layer(tf.reshape(x, [-1, 8]) if layer.name == "dense" else x)
            x = layers.BatchNormalization(momentum=0.7, name=f"{layer.name}_norm")(
                x, training=training
            )
            x = tf.tanh(x)
        initializers = {each.initializer for each in tf.global_variables()}
        for op in tf.get_default_graph().get_operations():
            if op.type in ("AssignVariableOp", "AssignSubVariableOp") and op not in initializers:
                tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, op)
        return x

    return net


def channels_first(block):
    return lambda x, training: block(tf.transpose(x, [0, 3, 1, 2]), training)


def inverted_residual(x, training):
    y = chain(
        Block(scope="Net/Net/expand", activation=tf.nn.relu6),
        Block(scope="Net/Net/atrous", layer="atrous", activation=tf.nn.relu6),
        Block(scope="Net/Net/project", activation=tf.identity),
    )(x, training)
    return x + y


def moments_from_sums(z, axes):
    return tf.nn.normalize_moments(*tf.nn.sufficient_statistics(z, axes))


NETS = {
    "fused": Block(),
    "fused_residual_no_gamma": Block(gamma=False, residual=True, activation=tf.nn.relu6),
    "fused_depthwise_bias": Block("depthwise", bias=True, resource=True),
    "fused_atrous": Block("atrous"),
    "fused_matmul": Block("matmul", bias=True),
    "fused_averaging_in_the_op": Block(update="in_op", resource=True),
    "fused_nchw": channels_first(Block(layout="NCHW", bias=True)),
    "unfused": Block(fused=False),
    "unfused_residual_no_gamma": Block(fused=False, gamma=False, residual=True),
    "unfused_no_beta": Block(fused=False, beta=False),
    "unfused_depthwise": Block("depthwise", fused=False, resource=True),
    "unfused_atrous_bias": Block("atrous", fused=False, bias=True),
    "unfused_transpose_b": Block("matmul_b", fused=False),
    "unfused_transposed_conv": Block("transposed", fused=False),
    "unfused_conv3d": Block("volume", fused=False),
    "unfused_weighted_sum": Block(fused=False, update="sum", bias=True),
    "unfused_from_sums": Block(fused=False, moments=moments_from_sums),
    "unfused_nchw": channels_first(Block(fused=False, layout="NCHW", bias=True)),
    "inverted_residual": inverted_residual,
    "keras_3": keras_net(keras),
    "keras_2": keras_net(tf_keras),
}


@pytest.mark.parametrize("name", NETS)
def test_trains_as_the_original_and_then_as_its_inference_form(optimize, name):
    net = NETS[name]
    # Without oneDNN, a CPU does not run the channels-first original either.
    settings = [GRAPPLER_OFF, ONEDNN] if "nchw" in name else SETTINGS
    folded_graph, report = optimize(export(net, training=True), FREEZING)
    assert report.batch_norms_folded > 0 and report.batch_norms_left == 0
    original, folded = reference(export(net, training=True)), Running(folded_graph, settings)
    folded.assign(original.values())

    for step in (0, 1):
        x = batch(step)
        original.assign({"global_step": step})
        folded.assign({"global_step": step})
        assert_close(folded.output_and_gradients(x), original.output_and_gradients(x))
        original.update_averages(x)
        folded.update_averages(x)
        assert_close(folded.values(), original.values())

    folded.assign({"global_step": 2})
    at_freeze = folded.values()
    inference = reference(export(net, training=False))
    inference.assign(at_freeze)
    x = batch(2)
    expected = inference.output_and_gradients(x)
    assert_close(folded.output_and_gradients(x), expected)
    folded.update_averages(x)
    assert_close(folded.values(), at_freeze, tolerance=0)

    plain = Running(optimize(export(net, training=False), PLAIN)[0], settings)
    plain.assign(at_freeze)
    assert_close(plain.output_and_gradients(x), expected)


@pytest.mark.parametrize("step", [0, 2])
def test_the_layer_takes_the_weights_that_will_be_deployed(optimize, step):
    folded = Running(optimize(export(Block(), training=True), FREEZING)[0])
    folded.assign({"global_step": step})
    values = folded.values()
    sigma = np.sqrt(values["block/BatchNorm/moving_variance"] + EPSILON)
    weights = folded.graph.get_operation_by_name("block/Conv2D_Fold").inputs[1].name
    expected = values["block/weights"] * values["block/BatchNorm/gamma"] / sigma
    np.testing.assert_allclose(folded.run(weights, batch(0)), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", [None, (None, None, None, None)])
@pytest.mark.parametrize("fused", [True, False])
def test_needs_no_input_shape(optimize, shape, fused):
    graph = export(Block(fused=fused), training=True, shape=shape)
    folded, report = optimize(graph, FREEZING)
    assert report.batch_norms_folded == 1
    x = batch(0)
    assert_close(Running(folded).output_and_gradients(x), reference(graph).output_and_gradients(x))


@pytest.mark.parametrize("fused", [True, False])
def test_forced_updates_run_until_the_freeze(optimize, fused):
    graph = export(Block(fused=fused, forced=True), training=True)
    original, folded = reference(graph), Running(optimize(graph, FREEZING)[0])
    assert_close(folded.run({"y": "y:0"}, batch(0)), original.run({"y": "y:0"}, batch(0)))
    assert_close(folded.values(), original.values())
    folded.assign({"global_step": 2})
    at_freeze = folded.values()
    folded.run("y:0", batch(1))
    assert_close(folded.values(), at_freeze, tolerance=0)


def test_half_layers_keep_float_statistics(optimize):
    def net(x, training):
        return tf.cast(Block(bias=True)(tf.cast(x, tf.float16), training), tf.float32)

    graph = export(net, training=True)
    folded, report = optimize(graph, FREEZING)
    assert report.batch_norms_folded == 1
    fetch, x = {"y": "y:0"}, batch(0)
    running = Running(folded, tolerance=1e-2)
    assert_close(running.run(fetch, x), reference(graph).run(fetch, x), tolerance=1e-2)


@pytest.mark.parametrize(("training", "passes"), [(False, FREEZING), (True, PLAIN)])
def test_the_plain_form_uses_what_the_batch_norm_uses(optimize, training, passes):
    graph = export(Block(), training)
    folded, _ = optimize(graph, passes)
    names = {node.name for node in folded.graph_def.node}
    assert "block/add_fold" in names and "block/post_conv_mul" not in names
    x = batch(0)
    assert_close(Running(folded).output_and_gradients(x), reference(graph).output_and_gradients(x))


def test_leaves_zero_debiased_averages_alone(optimize):
    _, report = optimize(export(Block(update="debiased"), training=True), FREEZING)
    assert [remark.reason for remark in report.remarks] == [
        graphfold.Reason.MOVING_AVERAGES_NOT_FOUND
    ]


def test_asks_for_the_graph_before_the_optimizer(optimize):
    def net(x, training):
        y = Block()(x, training)
        tf.train.AdamOptimizer().minimize(tf.reduce_sum(y))
        return y

    with pytest.raises(graphfold.InvalidRequestError, match="before you add gradients"):
        optimize(export(net, training=True), FREEZING)


def test_the_program_writes_the_bytes_that_the_server_sends(cli, server, tmp_path):
    source = tmp_path / "net.meta"
    source.write_bytes(export(NETS["keras_3"], True, saver=tf.train.Saver).SerializeToString())
    passes = f"{FREEZING} insert_fake_quant"
    cli("optimize", source, "-o", tmp_path / "local.meta", "--outputs", "y", "--passes", passes)
    remote, _ = graphfold.Client(server.address).optimize(
        source, destination=tmp_path / "remote.meta", outputs="y", passes=passes
    )
    assert remote.read_bytes() == (tmp_path / "local.meta").read_bytes()
