"""--shape, and the report's estimate of work, which follows from shapes."""

import numpy as np
import pytest
import tensorflow as tf
from saved_models import assert_same_answers, meta_graph_of, optimizer, random_values

import graphfold


def save(folder, shape):
    module = tf.Module()
    module.filter = tf.Variable(random_values(3, 3, 2, 4))

    @tf.function(input_signature=[tf.TensorSpec(shape, name="image")])
    def serve(image):
        features = tf.nn.conv2d(image, module.filter, 1, "SAME") * 2.0
        return {"y": features / tf.cast(tf.shape(image)[1], tf.float32)}

    tf.saved_model.save(module, folder, {"serving_default": serve})
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("any_size") / "m", [None, None, None, 2])


def sizes_in_signature(folder):
    image = meta_graph_of(folder).signature_def["serving_default"].inputs["image"]
    return [dim.size for dim in image.tensor_shape.dim]


@pytest.mark.parametrize("text", ["?,5,6,2", " (None, 5, 6, None) ", "[-1,5,6,2]", "?x5X6x2"])
def test_a_fixed_shape_makes_sizes_constant(text, model, cli, tmp_path):
    out, report = optimizer(cli, tmp_path)(model, "--shape", f"image={text}")
    assert sizes_in_signature(out) == [-1, 5, 6, 2]
    assert not {"Shape", "RealDiv"} & {count.op for count in report.after.op_counts}


def test_python_fixes_a_shape_through_the_server(model, server, tmp_path):
    with graphfold.Client(server.address) as client:
        shapes = {"image": (None, 5, np.int64(6), 2)}
        out, _ = client.optimize(model, destination=tmp_path / "out", shapes=shapes)
    assert sizes_in_signature(out) == [-1, 5, 6, 2]
    assert_same_answers(model, out, "serving_default", image=random_values(3, 5, 6, 2))


@pytest.mark.parametrize(
    ("flag", "status", "words"),
    [
        ("image=1,5,6,3", 1, ["[1,5,6,3]", "[?,?,?,2]"]),
        ("image=5,6,2", 1, ["[5,6,2]", "[?,?,?,2]"]),
        ("picture=1,5,6,2", 1, ["picture"]),
        ("image=1,five", 2, ["1,five"]),
        ("1,5,6,2", 2, ["NAME=SIZES"]),
    ],
)
def test_a_wrong_shape_is_an_error_that_says_why(flag, status, words, model, cli, tmp_path):
    result = cli("optimize", model, "-o", tmp_path / "out", "--shape", flag, status=status)
    assert all(word in result.stderr for word in words), result.stderr
    assert not (tmp_path / "out").exists()


def test_a_shape_that_only_a_layer_contradicts_is_an_error(cli, tmp_path):
    model = save(tmp_path / "m", None)
    result = cli("optimize", model, "-o", tmp_path / "out", "--shape=image=1,5,6,3", status=1)
    assert "[1,5,6,3]" in result.stderr and "[3,3,2,4]" in result.stderr


def test_the_report_estimates_one_sample_through_calls_and_variables(model, cli, tmp_path):
    _, report = optimizer(cli, tmp_path)(model, "--shape=image=?,5,6,2")
    before, after = report.before.work, report.after.work
    features = 5 * 6 * 4
    assert before.multiply_adds == after.multiply_adds == features * 3 * 3 * 2
    # Before, there are the convolution, the product, the quotient and one number.
    assert (before.activation_bytes, after.activation_bytes) == (
        4 * (3 * features + 1),
        4 * features,
    )
    assert before.nodes_left_out == after.nodes_left_out == 0


def test_an_estimate_that_lacks_nodes_is_not_printed(model, cli, tmp_path):
    flags = ["optimize", model, "-o", tmp_path / "out"]
    assert "Multiply-adds" not in cli(*flags).stdout
    assert "Multiply-adds" in cli(*flags, "--shape=image=1,5,6,2").stdout


def test_a_shape_that_the_inputs_default_contradicts_is_an_error(cli, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.tanh(tf.compat.v1.placeholder_with_default([[1.0, 2]], [None, 2], name="x"))
    (model := tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    result = cli("optimize", model, "-o", tmp_path / "out.pb", "--shape=x=4,2", status=1)
    assert "[4,2]" in result.stderr and "[1,2]" in result.stderr
