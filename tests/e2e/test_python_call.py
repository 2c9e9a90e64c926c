"""graphfold.optimize, inspect and diff on the models that people have in Python."""

import io
import json
import pickle
import re
import sys
from html import unescape

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from conftest import ROOT

import graphfold

pytestmark = pytest.mark.usefixtures("engine_on_path")

DIGITS = ROOT / "docs" / "demo" / "digits.pb"
X = np.random.default_rng(0).normal(size=[40, 3]).astype(np.float32)
SPEC = tf.TensorSpec([None, 3], name="x")
BOTH_KERAS = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])


def network(library=keras):
    layers = library.layers
    norm = layers.BatchNormalization(moving_mean_initializer="ones", gamma_initializer="uniform")
    return library.Sequential([library.Input([3]), layers.Dense(8), norm])


def subclassed(library):
    class Subclassed(library.Model):
        def __init__(self):
            super().__init__()
            self.dense = library.layers.Dense(2)

        def build(self, shape):
            self.dense.build(shape)
            self.built = True

        def call(self, x):
            return self.dense(x)

    return Subclassed()


class Scaled(tf.Module):
    def __init__(self):
        self.matrix = tf.Variable(X[:3])

    @property
    def trap(self):
        raise ValueError("a property need not be safe to read")

    def __call__(self, x):
        return 2 * (x @ self.matrix)


def serve(folder, *arrays, key="serving_default"):
    function = tf.saved_model.load(str(folder)).signatures[key]
    names = sorted(function.structured_input_signature[1])
    (output,) = function(**dict(zip(names, map(tf.constant, arrays), strict=True))).values()
    return output.numpy()


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@BOTH_KERAS
def test_a_keras_model_is_optimized_verified_and_reported(library, tmp_path, capsys):
    model = network(library)
    result = graphfold.optimize(model, f"{tmp_path}/out/", verify=X)
    assert capsys.readouterr().out == ""
    assert library.utils.is_interactive_logging_enabled()
    np.testing.assert_allclose(serve(result.model, X), model(X), atol=1e-5)
    loaded = tf.saved_model.load(str(result.model))
    np.testing.assert_allclose(loaded.serve(X), model(X), atol=1e-5)
    assert "Folded 1 of 1 batch norm" in str(result) and "PASSED" in str(result)
    assert result.verification.passed


@BOTH_KERAS
@pytest.mark.parametrize(("saved_as", "name"), [("m.keras", "my m.KERAS"), ("m.h5", "m.H5")])
def test_a_keras_file_in_any_letter_case(library, saved_as, name, tmp_path):
    model = network(library)
    model.save(str(tmp_path / saved_as))
    path = (tmp_path / saved_as).rename(tmp_path / name)
    result = graphfold.optimize(path, tmp_path / "out")
    np.testing.assert_allclose(serve(result.model, X), model(X), atol=1e-5)


@BOTH_KERAS
def test_a_keras_file_runs_no_code_of_its_own(library, tmp_path):
    layers = [library.Input([3]), library.layers.Lambda(lambda x: x + 1)]
    library.Sequential(layers).save(str(tmp_path / "m.keras"))
    with pytest.raises(graphfold.ModelError, match="(?s)load it yourself.*safe_mode"):
        graphfold.optimize(tmp_path / "m.keras", tmp_path / "out")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "neither a zip"), (b"PK cut", "cannot load"), (b"version git-lfs", "git lfs pull")],
)
def test_a_damaged_keras_file(content, message, tmp_path):
    (tmp_path / "m.keras").write_bytes(content)
    with pytest.raises(graphfold.ModelError, match=message):
        graphfold.inspect(tmp_path / "m.keras")


@BOTH_KERAS
def test_a_model_without_weights_or_shapes_says_what_to_pass(library, tmp_path):
    model = subclassed(library)
    with pytest.raises(graphfold.ModelError, match="not built.*keras.Input"):
        graphfold.optimize(model, tmp_path / "out")
    model.build((None, 3))
    with pytest.raises(graphfold.ModelError, match="no input shape.*input_signature="):
        graphfold.optimize(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    graphfold.optimize(model, tmp_path / "out", input_signature=SPEC)
    np.testing.assert_allclose(serve(tmp_path / "out", X), model(X), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "more", "message"),
    [
        (tf.function(lambda x: x + 1), {}, "no input shape. Pass input_signature="),
        (tf.function(lambda x: x.numpy()), {"input_signature": SPEC}, "(?s)can trace.*numpy"),
        (tf.Module(), {}, "Give it a __call__"),
    ],
)
def test_what_cannot_be_traced_says_what_to_pass(model, more, message, tmp_path):
    with pytest.raises(graphfold.ModelError, match=message):
        graphfold.optimize(model, tmp_path / "out", **more)


@pytest.mark.parametrize("kind", ["module", "function", "typed", "called", "concrete", "loaded"])
def test_functions_and_modules(kind, tmp_path):
    module = Scaled()
    function = tf.function(module.__call__, input_signature=[SPEC])
    tf.saved_model.save(module, str(tmp_path / "saved"), function.get_concrete_function())
    called = tf.function(module.__call__)
    called(X)
    model, input_signature = {
        "called": (called, None),
        "module": (module, [SPEC]),
        "function": (tf.function(module.__call__), SPEC),
        "typed": (function, None),
        "concrete": (function.get_concrete_function(), None),
        "loaded": (tf.saved_model.load(str(tmp_path / "saved")), None),
    }[kind]
    result = graphfold.optimize(model, tmp_path / "out", input_signature=input_signature)
    np.testing.assert_allclose(serve(result.model, X), module(X), atol=1e-5)
    if kind not in ("module", "loaded"):
        loaded = tf.saved_model.load(str(result.model))
        np.testing.assert_allclose(loaded(tf.constant(X)), module(X), atol=1e-5)
    assert "Mul" not in {count.op for count in result.report.after.op_counts}


@BOTH_KERAS
def test_a_module_around_a_keras_model(library, tmp_path):
    module = tf.Module()
    module.network = network(library)
    module.predict = tf.function(lambda x: module.network(x), input_signature=[SPEC])
    attributes = set(vars(module))
    graphfold.optimize(module, tmp_path / "out")
    np.testing.assert_allclose(serve(tmp_path / "out", X), module.network(X), atol=1e-5)
    loaded = tf.saved_model.load(str(tmp_path / "out"))
    np.testing.assert_allclose(loaded.predict(X), module.network(X), atol=1e-5)
    assert set(vars(module)) == attributes


def test_each_typed_method_of_a_module_becomes_a_signature(tmp_path):
    module = tf.Module()
    module.up = tf.function(lambda x: x + 1, input_signature=[SPEC])
    module.down = tf.function(lambda x: x - 1, input_signature=[SPEC])
    graphfold.optimize(module, tmp_path / "out")
    np.testing.assert_allclose(serve(tmp_path / "out", X, key="down"), X - 1)
    graphfold.optimize(module, tmp_path / "out", signature=["up"])
    assert list(tf.saved_model.load(str(tmp_path / "out")).signatures) == ["up"]


def test_a_failed_verification_leaves_the_destination_as_it_was(tmp_path):
    model = network()
    graphfold.optimize(model, tmp_path / "out")
    before = files_under(tmp_path)
    lossy = "inference round_weights(num_steps=2)"
    for name in ("out", "new"):
        with pytest.raises(graphfold.VerificationError, match="FAILED") as raised:
            graphfold.optimize(model, tmp_path / name, verify=True, passes=lossy)
    assert not raised.value.verification.passed
    assert files_under(tmp_path) == before and not (tmp_path / "new").exists()
    assert graphfold.optimize(model, tmp_path / "new", verify=True, passes=lossy, tolerance=1e3)


def test_samples_for_several_inputs(tmp_path):
    wide, narrow = keras.Input([3], name="wide"), keras.Input([1], name="narrow")
    model = keras.Model([wide, narrow], wide * narrow)
    assert graphfold.optimize(model, tmp_path / "out", verify=[X, X[:, :1]]).verification
    for data, message in [
        (X, r"takes 'narrow' \(None, 1\), 'wide' \(None, 3\)"),
        ([X, X, X], r"3 arrays, but the inputs are \['wide', 'narrow'\]"),
        ({"wied": X}, "input 'wied'; their inputs are"),
    ]:
        with pytest.raises(graphfold.ModelError, match=message):
            graphfold.optimize(model, tmp_path / "out", verify=data)


@pytest.mark.parametrize("batch", [None, 7])
def test_every_sample_counts_whatever_the_batch(batch):
    spec = tf.TensorSpec([batch, 3], name="x")
    plain = tf.function(lambda x: x + 0).get_concrete_function(spec)
    capped = tf.function(lambda x: tf.minimum(x, 100)).get_concrete_function(spec)
    assert graphfold.verify(plain, capped, samples=X)
    assert not graphfold.verify(plain, capped, samples=np.append(X, [[200, 0, 0]], axis=0))


def test_a_graph_in_memory_comes_back_or_goes_to_a_file(tmp_path):
    graph = tf.compat.v1.GraphDef.FromString(DIGITS.read_bytes())
    np.savez(tmp_path / "data.npz", image=np.ones([3, 8, 8, 1]))
    optimized, _ = graphfold.optimize(graph, verify=tmp_path / "data.npz")
    path, _ = graphfold.optimize(graph, tmp_path / "out.pb", verify=True)
    assert optimized == tf.compat.v1.GraphDef.FromString(path.read_bytes())


def test_a_server_and_the_private_engine_give_what_the_program_does(cli, server, tmp_path):
    def timeless(text):
        return re.sub(r"[\d.]+ m?s\b|\s", "", text)

    printed = cli("optimize", DIGITS, "-o", tmp_path / "cli.pb").stdout
    inspected = cli("inspect", DIGITS).stdout
    compared = cli("diff", DIGITS, tmp_path / "cli.pb", status=1).stdout
    for address in (None, server.address):
        result = graphfold.optimize(DIGITS, tmp_path / "out.pb", server=address)
        assert result.model.read_bytes() == (tmp_path / "cli.pb").read_bytes()
        assert timeless(str(result)) == timeless(printed)
        assert graphfold.inspect(DIGITS, server=address).text == inspected
        assert graphfold.diff(DIGITS, result.model, server=address).text == compared


def test_inspect_and_diff_take_models_in_memory():
    model = network()
    found = graphfold.inspect(model)
    assert found.inspection.forecast.batch_norms_folded == 1
    assert "Optimizing would fold 1 of 1" in str(found) and not found.inspection.next_command
    assert graphfold.diff(DIGITS, DIGITS.read_bytes()).same
    assert "changed" in str(graphfold.diff(model, network()))


def test_a_notebook_gets_the_page_with_names_as_text(tmp_path):
    path = tmp_path / "'\"><b>&amp;.pb"
    path.write_bytes(DIGITS.read_bytes())
    result = pickle.loads(pickle.dumps(graphfold.optimize(path, tmp_path / "out.pb")))
    (page,) = re.fullmatch(
        r"<iframe [^<>]* srcdoc='([^'<]*)'></iframe>", result._repr_html_()
    ).groups()
    assert unescape(page) == result.html
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', result.html)[1])
    assert (data["model"], data["report"]["batch_norms_folded"]) == (str(path), "4")
    assert graphfold.optimize(path, tmp_path / "out.pb", diffs=False)._repr_html_() is None


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("name", "kind", "wanted", "shows"),
    [
        ("stderr", Terminal, True, True),
        ("stdout", Notebook, True, True),
        ("stderr", Terminal, False, False),
        ("stderr", io.StringIO, True, False),
    ],
)
def test_progress_counts_bytes_where_someone_watches(name, kind, wanted, shows, monkeypatch):
    with tf.Graph().as_default() as graph:
        tf.matmul(tf.compat.v1.placeholder(tf.float32, [1, 1024]), np.eye(1024, dtype="f"))
    stream = kind()
    monkeypatch.setattr(sys, name, stream)
    graphfold.optimize(graph.as_graph_def(), progress=wanted)
    pattern = r"(?s).*Uploading 4.0 of 4.0 MiB.*Downloading 4.0 of 4.0 MiB\r +\r" if shows else ""
    assert re.fullmatch(pattern, stream.getvalue())
