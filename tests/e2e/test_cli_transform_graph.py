"""Recipes for TensorFlow's Graph Transform Tool, run unchanged."""

import os
import zlib
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from cli_graphs import DIGITS, node, read, v1, weights, write
from google.protobuf import text_format
from sklearn.datasets import load_digits
from tensorflow.python.util._pywrap_transform_graph import TransformGraphWithStringInputs
from tf_settings import GRAPPLER_OFF, assert_same_values, in_every_setting, run_graph

RECIPE = """
    add_default_attributes
    strip_unused_nodes(type=float, shape="1,8,8,1")
    remove_nodes(op=Identity, op=CheckNumerics)
    fold_constants(ignore_errors=true)
    fold_batch_norms
    fold_old_batch_norms
    merge_duplicate_nodes
    remove_control_dependencies
    strip_unused_nodes
    obfuscate_names
    sort_by_execution_order"""


@pytest.fixture
def transform(cli, tmp_path):
    def run(transforms, *flags, model=DIGITS, ends=("image", "probabilities"), **options):
        flags += (f"--inputs={ends[0]}", f"--outputs={ends[1]}", f"--transforms={transforms}")
        out = tmp_path / "out"
        return out, cli(
            "transform_graph", f"--in_graph={model}", f"--out_graph={out}", *flags, **options
        )

    return run


def probabilities(path, count=200):
    feeds = {"image:0": load_digits().images[:count, :, :, None]}
    return partial(run_graph, path, "probabilities:0", feeds)


def test_the_usual_recipe_keeps_the_values(transform):
    out, _ = transform(RECIPE)
    assert_same_values(probabilities(DIGITS), probabilities(out), tolerance=1e-5)
    # As in the real tool, only a batch norm directly after a convolution folds.
    assert [n.op for n in read(out).node].count("FusedBatchNormV3") == 2


def definitions(graph_def):
    """Each node by name, with its tensor in one encoding."""
    for n in graph_def.node:
        if n.op == "Const":
            tensor = n.attr["value"].tensor
            tensor.CopyFrom(tf.make_tensor_proto(tf.make_ndarray(tensor), tensor.dtype))
    return {n.name: n for n in graph_def.node}


@pytest.mark.parametrize(
    "transforms",
    [
        "remove_control_dependencies strip_unused_nodes",
        "remove_control_dependencies remove_nodes(op=Identity, op=Relu)",
        "quantize_weights(minimum_size=100)",
        "add_default_attributes",
        'set_device(device="/cpu:0")',
        "remove_attribute(attribute_name=data_format, op_name=Conv2D)",
        "rename_attribute(old_attribute_name=epsilon, new_attribute_name=_epsilon)",
        "rename_op(old_op_name=Relu, new_op_name=Elu)",
        "rename_node(old_node_name=digits/conv/Conv2D, new_node_name=first)",
        "obfuscate_names",
    ],
)
def test_the_nodes_are_those_of_the_real_tool(transform, tmp_path, transforms):
    graph = read(DIGITS)
    del node(graph, "digits/conv/Conv2D").attr["dilations"]
    model = write(graph, tmp_path / "digits.pb")
    real = TransformGraphWithStringInputs(model.read_bytes(), "image", "probabilities", transforms)
    ours = definitions(read(transform(transforms, model=model)[0]))
    assert ours == definitions(v1.GraphDef.FromString(real))
    assert ours != definitions(graph)


@pytest.mark.parametrize("name", ["quantize_weights", "round_weights"])
def test_coarser_weights_compress_and_still_read_digits(transform, name):
    out, result = transform(name)
    assert f"{name} *" in result.stdout and "* may change the values" in result.stdout
    assert len(zlib.compress(out.read_bytes())) < 0.6 * len(zlib.compress(DIGITS.read_bytes()))
    expected = GRAPPLER_OFF.run(probabilities(DIGITS))
    for coarse in in_every_setting(probabilities(out)).values():
        assert 1e-5 < np.abs(coarse - expected).max() < 0.05


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_an_atrous_convolution_flattens(transform, tmp_path, padding):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [1, 11, 12, 2], name="x")
        conv = tf.nn.with_space_to_batch(
            x,
            [3, 2],
            padding,
            lambda x, _, pad: tf.nn.conv2d(x, weights(2, 3, 2, 4), 1, pad),
            [2, 3],
        )
        tf.identity(conv, name="y")
    model = write(graph.as_graph_def(), tmp_path / "atrous.pb")
    out, _ = transform("flatten_atrous_conv strip_unused_nodes", model=model, ends="xy")
    assert [n.op for n in read(out).node] == ["Placeholder", "Const", "Conv2D", "Identity"]
    feeds = {"x:0": np.random.default_rng(0).normal(size=x.shape)}
    before, after = (partial(run_graph, path, "y:0", feeds) for path in (model, out))
    assert_same_values(before, after, tolerance=1e-6)


@pytest.mark.parametrize("name", ["text.pb", "text.meta", "text"])
def test_formats_follow_the_contents_and_the_flag_not_the_names(transform, tmp_path, name):
    out, _ = transform("remove_device", "--output_as_text=true")
    assert text_format.Parse(out.read_text(), v1.GraphDef()) == read(DIGITS)
    out.rename(tmp_path / name)
    home = os.environ | {"HOME": str(tmp_path)}
    out, _ = transform("remove_device", "--output_as_text=false", model=f"~/{name}", env=home)
    out, _ = transform("remove_device", model=out.rename(tmp_path / "binary.pbtxt"))
    assert read(out) == read(DIGITS)


@pytest.mark.parametrize(
    ("transforms", "status", "message"),
    [
        ("quantize_nodes", 1, "'quantize_nodes'"),
        ("remove_nodes", 1, "needs the parameter op"),
        ("", 2, "empty"),
    ],
)
def test_what_cannot_run_is_refused(transform, transforms, status, message):
    out, result = transform(transforms, status=status)
    assert message in result.stderr
    assert not out.exists()


@pytest.mark.parametrize(
    ("name", "batch", "half_pixels", "ops"),
    [
        ("fuse_pad_and_conv", 1, False, {"ResizeBilinear", "FusedPadConv2D"}),
        ("fuse_resize_and_conv", 1, False, {"FusedResizeAndPadConv2D"}),
        ("fuse_resize_pad_and_conv", 1, False, {"FusedResizeAndPadConv2D"}),
        # The fused kernel knows only the older way to place pixels.
        ("fuse_resize_and_conv", 1, True, {"ResizeBilinear", "Conv2D"}),
        # And it is wrong for a batch of several images.
        ("fuse_resize_and_conv", None, False, {"ResizeBilinear", "Conv2D"}),
    ],
)
def test_a_fusion_keeps_the_values(name, batch, half_pixels, ops, transform, tmp_path):
    with tf.Graph().as_default() as graph:
        image = v1.placeholder(tf.float32, [batch, 8, 8, 1], name="image")
        y = v1.image.resize_bilinear(image, [11, 13], not half_pixels, None, half_pixels)
        if "pad" in name:
            y = tf.pad(y, [[0, 0], [1, 2], [2, 0], [0, 0]], "SYMMETRIC")
        tf.nn.conv2d(y, weights(3, 2, 1, 2), 2, "SAME", name="probabilities")
    model = tmp_path / "resize.pb"
    model.write_bytes(graph.as_graph_def().SerializeToString())
    out, _ = transform(name, model=model)
    assert {each.op for each in read(out).node} == ops | {"Placeholder", "Const"}
    count = batch or 3
    assert_same_values(probabilities(model, count), probabilities(out, count), tolerance=1e-5)
