"""graphfold.verify, on pairs of models whose difference is known."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from graphfold import ModelError, verify

tf1 = tf.compat.v1


def graph_of(compute, shape=(None, 3), dtype=tf.float32):
    with tf.Graph().as_default() as graph:
        tf.identity(compute(tf1.placeholder(dtype, shape, name="x")), name="y")
    return graph.as_graph_def()


DOUBLED = graph_of(lambda x: x * 2)


def test_passes_within_rounding_and_reports_the_largest_error():
    result = verify(DOUBLED, graph_of(lambda x: x + x + 2**-20), inputs={"x": [[1, 2, 3]]})
    assert result
    assert str(result) == "PASSED y: largest error 9.54e-07 (allowed 0.0006)"


def test_the_tolerance_follows_the_size_of_the_output():
    small, smaller = graph_of(lambda x: x * 1e-9), graph_of(lambda x: x * 0.99e-9)
    assert not verify(small, smaller)
    assert verify(small, smaller, tolerance=0.02)


@pytest.mark.parametrize(
    ("after", "line"),
    [
        (lambda x: x * 2.01, "FAILED y: largest error"),
        (lambda x: (x * 2)[:1], "its shape was (2, 3) and is (1, 3)"),
        (lambda x: tf.cast(x * 2, tf.float64), "its type was float32 and is float64"),
        (lambda x: x * [2, 2, np.nan], "its NaNs or infinities differ"),
        (lambda x: tf.debugging.check_numerics(x / 0, "no"), "the second model does not run"),
    ],
)
def test_fails(after, line):
    result = verify(DOUBLED, graph_of(after))
    assert not result and line in str(result)


def test_two_outputs_of_nothing_but_nan_prove_nothing():
    broken = graph_of(lambda x: tf.sqrt(-1 - x))
    assert "no value is finite" in str(verify(broken, broken))


def test_integers_must_be_equal():
    before, after = (
        graph_of(f, dtype=tf.int32) for f in (lambda x: x + 10**9, lambda x: x + 10**9 + 1)
    )
    assert verify(before, before)
    assert "6 of 6 values differ" in str(verify(before, after))


def test_the_seed_decides_the_inputs():
    after = graph_of(lambda x: x * 3)
    errors = [verify(DOUBLED, after, seed=seed).outputs[0].largest_error for seed in (1, 1, 2)]
    assert errors[0] == errors[1] != errors[2]


def test_an_output_that_is_gone_fails():
    assert "the second model lacks it" in str(
        verify(DOUBLED, graph_of(lambda x: x + x), outputs="mul")
    )


def test_feeds_a_placeholder_that_only_the_first_model_has():
    before = graph_of(lambda x: x * tf1.placeholder(tf.float32, [], name="gain"))
    assert verify(before, DOUBLED, inputs={"gain": 2})
    with pytest.raises(ModelError, match="placeholder tensor 'gain'"):
        verify(before, DOUBLED)


def test_asks_for_what_it_cannot_make_up():
    any_rank, text = graph_of(tf.abs, shape=None), graph_of(tf.strings.lower, dtype=tf.string)
    with pytest.raises(ModelError, match="rank of the input 'x' is unknown"):
        verify(any_rank, any_rank)
    with pytest.raises(ModelError, match="of type string"):
        verify(text, text)
    with pytest.raises(ModelError, match="neither model has an input 'X'"):
        verify(DOUBLED, DOUBLED, inputs={"X": 1})
    assert verify(any_rank, any_rank, shapes={"x": [4]})
    assert verify(text, text, inputs={"x": [["A", "b", "C"]]})


def test_compares_concrete_functions():
    def function(gain):
        return tf.function(lambda x: {"y": x * gain}).get_concrete_function(tf.TensorSpec([3]))

    assert verify(function(2.0), function(2.0))
    assert not verify(function(2.0), function(3.0))


@pytest.mark.parametrize("resource", [True, False])
def test_meta_graphs_share_their_variables(tmp_path, resource):
    def meta_graph(compute):
        with tf.Graph().as_default(), tf1.Session() as session:
            weights = tf1.get_variable("w", [3], use_resource=resource)
            tf.identity(compute(tf1.placeholder(tf.float32, [3], name="x"), weights), name="y")
            saver = tf1.train.Saver(sharded=resource)
            session.run(weights.assign([2, 2, 2]).op)
            saver.save(session, str(tmp_path / "twos"))
            return saver.export_meta_graph()

    before = meta_graph(lambda x, w: x * w)
    result = verify(before, meta_graph(lambda x, w: w * x))
    assert result and not [each for each in result.outputs if each.name.startswith("save/")]
    assert not verify(before, DOUBLED, inputs={"x": np.ones(3)}, outputs="y")
    constant = graph_of(lambda x: x * 2, shape=[3])
    assert verify(before, constant, checkpoint=tmp_path / "twos.index")


def save_model(folder, **gains):
    module = tf.Module()
    module.gains = {key: tf.Variable(gain) for key, gain in gains.items()}

    def signature(gain):
        function = tf.function(lambda pixels: {"scaled": pixels * gain})
        return function.get_concrete_function(tf.TensorSpec([None, 2], name="pixels"))

    tf.saved_model.save(module, folder, {key: signature(v) for key, v in module.gains.items()})
    return folder


def test_compares_saved_models_by_signature(tmp_path):
    before = save_model(tmp_path / "before", a=2.0, b=3.0, c=4.0)
    after = save_model(tmp_path / "after", b=3.0, c=5.0)
    result = verify(before, after, inputs={"pixels": [[1, 2]]})
    assert str(result).splitlines() == [
        "FAILED a: the second model lacks this signature",
        "PASSED b/scaled: largest error 0 (allowed 0.0006)",
        "FAILED c/scaled: largest error 2 (allowed 0.0008)",
    ]
    assert verify(before, after, signature="b", outputs=["scaled"])
    with pytest.raises(ModelError, match=r"no signature 'd', only \['a', 'b', 'c'\]"):
        verify(before, after, signature="d")


def test_names_a_file_that_is_no_model(tmp_path):
    (tmp_path / "notes.pb").write_text("These are notes.")
    with pytest.raises(ModelError, match="cannot load '.*notes.pb'"):
        verify(DOUBLED, tmp_path / "notes.pb")


@pytest.mark.parametrize("keyword", ["inputs", "samples"])
def test_no_samples_are_no_pass(keyword):
    with pytest.raises(ValueError, match="no samples"):
        verify(DOUBLED, DOUBLED, **{keyword: {"x": np.zeros((0, 3))}})


def test_as_a_command(tmp_path):
    before = graph_of(lambda x: x * tf1.placeholder(tf.float32, [], name="gain"))
    text = text_format.MessageToString(before)
    (tmp_path / "before.PBTXT").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "after.pb").write_bytes(DOUBLED.SerializeToString())
    np.savez(tmp_path / "data.npz", x=[[1, 2, 3]])

    def run(*flags):
        command = [sys.executable, "-m", "graphfold", "verify", "before.PBTXT", "after.pb", *flags]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return result.returncode, result.stdout

    assert run("--set", "gain=2", "--shape", "x=5,3")[0] == 0
    failed = "FAILED y: largest error 3 (allowed 0.0009)\n"
    assert run("--set", "gain=3", "--data", "data.npz") == (1, failed)
    assert run("--set", "gain") == (2, "")
