"""A SavedModel's result is used as the original was: by its methods, signatures and files."""

import shutil
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
import tf_settings
from c_loader import CSession
from saved_models import (
    RANDOM,
    assert_same_answers,
    call_method,
    meta_graph_of,
    ops_of,
    optimizer,
    random_values,
    tf1,
)
from tensorflow.python.saved_model.loader_impl import parse_saved_model

import graphfold

IMAGES = RANDOM.random((3, 8, 8, 4), np.float32)
ROWS = tf.TensorSpec([None, 32], name="x")
X = random_values(2, 32)
BOTH_WAYS = pytest.mark.parametrize("weights", ["constants", "variables"])


@pytest.fixture
def optimize(cli, tmp_path):
    return optimizer(cli, tmp_path)


def assert_same_method(before, after, method, *arguments, **keywords):
    jobs = (partial(call_method, each, method, *arguments, **keywords) for each in (before, after))
    tf_settings.assert_same_values(*jobs)


def size_of(folder):
    return sum(each.stat().st_size for each in folder.rglob("*") if each.is_file())


def classifier(library):
    layers, image = library.layers, library.Input([8, 8, 4], name="image")
    features = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(64, 3)(image)))
    pooled = layers.Dropout(0.5)(layers.GlobalAveragePooling2D()(features))
    model = library.Model(image, layers.Dense(400)(pooled))
    model.set_weights([random_values(*each.shape) / 8 for each in model.get_weights()])
    return model


@pytest.fixture(scope="module")
def keras3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keras3")
    classifier(keras).export(folder, verbose=False)
    (folder / "config.yaml").write_text("threshold: 0.5\n")
    return folder


@pytest.fixture(scope="module")
def keras2(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("keras2"), classifier(tf_keras)
    model.compile("adam", "mse")
    model.fit(IMAGES, np.zeros((3, 400)), verbose=0)
    model.save(folder)
    return folder


@BOTH_WAYS
@pytest.mark.parametrize(("source", "method"), [("keras3", "serve"), ("keras2", "__call__")])
def test_a_keras_model_keeps_its_method_and_holds_its_weights_once(
    source, method, weights, optimize, request
):
    model = request.getfixturevalue(source)
    result, report = optimize(model, "--weights", weights)
    assert_same_method(model, result, method, IMAGES)
    assert_same_answers(model, result, "serving_default", image=IMAGES)
    assert (report.batch_norms_folded, report.batch_norms_left) == (1, 0)
    ops = ops_of(meta_graph_of(result).graph_def)
    assert ops["Conv2D"] == 1 and not ops.keys() & {"FusedBatchNormV3", "Rsqrt", "Mul"}
    weight_bytes = 4 * (3 * 3 * 4 * 64 + 64 * 400)
    assert weight_bytes < size_of(result) < 1.2 * weight_bytes
    assert (size_of(result / "variables") > weight_bytes) == (weights == "variables")

    (expected,) = tf_settings.GRAPPLER_OFF.run(partial(call_method, model, method, IMAGES)).values()
    (served,) = CSession(result).call("serving_default", image=IMAGES).values()
    np.testing.assert_allclose(served, expected, 1e-4)
    layer = keras.layers.TFSMLayer(result, "serve" if source == "keras3" else "serving_default")
    assert tf.is_tensor(layer(IMAGES)) == (source == "keras3")


def test_the_report_names_what_only_training_needed(keras2, optimize):
    result, report = optimize(keras2)
    (note,) = (each for each in report.notes if "leaves out" in each)
    assert "'optimizer'" in note and "'__call__' in training mode" in note
    assert not (result / "keras_metadata.pb").exists()
    with pytest.raises(ValueError, match="matching concrete function"):
        tf.saved_model.load(str(result))(IMAGES, training=True)


def test_every_signature_converts_to_int8(keras3, optimize):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(optimize(keras3)[0]))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([image[None]] for image in IMAGES)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = converter.inference_output_type = tf.int8
    interpreter = tf.lite.Interpreter(model_content=converter.convert())
    runners = map(interpreter.get_signature_runner, interpreter.get_signature_list())
    assert {each["dtype"] for r in runners for each in r.get_input_details().values()} == {np.int8}


@BOTH_WAYS
def test_a_result_can_be_saved_and_optimized_again(keras3, weights, optimize, tmp_path):
    once, _ = optimize(keras3, "--weights", weights, name="once")
    loaded = tf.saved_model.load(str(once))
    tf.saved_model.save(loaded, str(tmp_path / "saved"), loaded.signatures)
    for source in (once, tmp_path / "saved"):
        twice, _ = optimize(source, name=f"{source.name}_twice")
        assert_same_method(keras3, twice, "serve", IMAGES)


def test_the_fingerprint_follows_the_bytes(keras3, optimize, server):
    results = [
        keras3,
        optimize(keras3, name="constants")[0],
        optimize(keras3, "--weights", "variables", name="variables")[0],
        optimize(keras3, "--weights", "variables", "--server", server.address, name="served")[0],
    ]
    prints = [tf.saved_model.experimental.read_fingerprint(str(r)).singleprint() for r in results]
    assert len(set(prints)) == 3 and prints[2] == prints[3]


@pytest.mark.parametrize("writers", [("cli", "python"), ("python", "cli")], ids=" ".join)
def test_other_files_come_along_and_replace_only_unedited_copies(
    writers, keras3, cli, server, tmp_path
):
    model, out = shutil.copytree(keras3, tmp_path / "model"), tmp_path / "out"

    def write(writer, source, destination):
        if writer == "python":
            graphfold.optimize(source, destination, server=server.address)
        else:
            cli("optimize", source, "-o", destination)

    def assert_refused(source, destination):
        assert "would be lost" in cli("optimize", source, "-o", destination, status=1).stderr
        with pytest.raises(graphfold.ModelError, match="would be lost"):
            write("python", source, destination)

    for writer in writers:
        (model / "config.yaml").write_text(f"made by: {writer}")
        write(writer, model, out)
        assert (out / "config.yaml").read_text() == f"made by: {writer}"
    (out / "config.yaml").write_text("mine")
    assert_refused(model, out)
    # In place, the file is the only one of its kind.
    write(writers[0], out, out)
    assert_refused(model, out)
    assert (out / "config.yaml").read_text() == "mine"


class Toolbox(tf.Module):
    """Its methods share a layer, and some of them write."""

    def __init__(self):
        self.kernel = tf.Variable(random_values(32, 32))
        self.scale = tf.Variable(random_values(32))
        self.other_kernel = tf.Variable(random_values(32, 32))
        self.calls = tf.Variable(5)
        self.lower_case = tf.Variable(True)

    def layer(self, x):
        return x @ self.kernel * self.scale

    @tf.function(input_signature=[ROWS])
    def features(self, x):
        return {"features": self.layer(x)}

    @tf.function(input_signature=[ROWS])
    def other(self, x):
        return {"other": x @ self.other_kernel}

    @tf.function
    def pooled(self, x, how="sum"):
        return [(tf.reduce_sum if how == "sum" else tf.reduce_max)(self.layer(x)), x]

    @tf.function(input_signature=[])
    def count(self):
        self.calls.assign_add(1)

    @tf.function(input_signature=[ROWS])
    def train(self, x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(self.layer(x))
        self.kernel.assign_sub(tape.gradient(loss, self.kernel))


@pytest.fixture(scope="module")
def toolbox(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("toolbox"), Toolbox()
    for how in ("sum", "max"):
        module.pooled.get_concrete_function(ROWS, how)
    signatures = {"a": module.features, "b": module.features, "c": module.other}
    tf.saved_model.save(module, str(folder), signatures)
    return folder


@BOTH_WAYS
def test_a_module_keeps_each_trace_and_its_state(toolbox, weights, optimize):
    result, report = optimize(toolbox, "--weights", weights)
    for how in ("sum", "max"):
        assert_same_method(toolbox, result, "pooled", X, how=how)
    assert_same_answers(toolbox, result, "b", x=X)
    assert report.after.size.weight_bytes < 2.2 * 32 * 32 * 4
    assert "Mul" not in ops_of(meta_graph_of(result).graph_def)

    loaded = tf.saved_model.load(str(result))
    loaded.count()
    assert (loaded.calls.numpy(), loaded.lower_case.numpy()) == (6, True)
    assert not hasattr(loaded, "train") and not hasattr(loaded, "kernel")
    assert all(any(name in note for note in report.notes) for name in ("'train'", "'kernel'"))


def test_chosen_signatures_take_along_the_methods_that_need_no_more(toolbox, optimize):
    result, report = optimize(toolbox, "--signature", "a", "--signature", "b")
    loaded = tf.saved_model.load(str(result))
    assert sorted(loaded.signatures) == ["a", "b"]
    kept = [name for name in ("features", "pooled", "other", "count") if hasattr(loaded, name)]
    assert kept == ["features", "pooled"]
    assert report.after.size.weight_bytes < 1.2 * 32 * 32 * 4


def test_a_shape_is_fixed_for_signatures_and_not_for_methods(toolbox, optimize):
    result, _ = optimize(toolbox, "--shape", "x=2,32")
    loaded = tf.saved_model.load(str(result))
    assert loaded.signatures["a"].structured_input_signature[1]["x"].shape == [2, 32]
    assert_same_answers(toolbox, result, "a", x=X)
    assert_same_method(toolbox, result, "features", X[:1])


def test_a_module_needs_no_signature(optimize, cli, tmp_path):
    tf.saved_model.save(Toolbox(), str(tmp_path / "model"), {})
    assert_same_method(tmp_path / "model", optimize(tmp_path / "model")[0], "features", X)
    failure = cli("optimize", tmp_path / "model", "-o", tmp_path / "out.pb", status=1)
    assert "save it again with signatures=" in failure.stderr


def test_passes_that_change_the_ends_leave_signatures_and_a_note(optimize, tmp_path):
    module = tf.Module()
    module.total = tf.Variable(tf.zeros([2, 32]), name="total")
    module.add = tf.function(lambda x: module.total.assign_add(x) + 0, [ROWS], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"))
    result, report = optimize(tmp_path / "model", "--passes", "inference expose_state")
    assert any("offers only the model's signatures" in note for note in report.notes)
    assert not meta_graph_of(result).HasField("object_graph_def")


def test_a_keras_2_export_in_mixed_precision_is_restored_twice(optimize, tmp_path):
    dense = tf_keras.layers.Dense(3, dtype="mixed_float16")
    tf_keras.Sequential([tf_keras.Input([32]), dense]).export(tmp_path / "model")
    result, _ = optimize(tmp_path / "model")
    assert "ReadVariableOp" not in ops_of(meta_graph_of(result).graph_def)
    before, after = (tf.saved_model.load(str(each)) for each in (tmp_path / "model", result))
    np.testing.assert_allclose(after.serve(X), before.serve(X), atol=0.02)


def test_a_size_that_switches_a_branch_off_is_not_checked_inside_it(optimize, tmp_path):
    module = tf.Module()
    module.k = tf.Variable(-1)

    def best(x):
        k = module.k.read_value()
        return tf.cond((k > 0) & (tf.size(x) > k), lambda: tf.math.top_k(x, k)[0], lambda: x)

    module.best = tf.function(best, [ROWS], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"))
    result, _ = optimize(tmp_path / "model")
    assert_same_method(tmp_path / "model", result, "best", X)


@pytest.mark.parametrize("target", [0, 10_000])
def test_a_damaged_object_graph_leaves_signatures_and_a_note(toolbox, target, optimize, tmp_path):
    folder = shutil.copytree(toolbox, tmp_path / "model")
    saved = tf.__internal__.saved_model.parse_saved_model(str(folder))
    edges = saved.meta_graphs[0].object_graph_def.nodes[0].children
    next(edge for edge in edges if edge.local_name == "signatures").node_id = target
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    result, report = optimize(folder)
    assert any("offers only the model's signatures" in note for note in report.notes)
    assert_same_answers(toolbox, result, "a", x=X)


@pytest.mark.parametrize("kind", ["static", "mutable"])
def test_an_anonymous_table_works(kind, optimize, tmp_path):
    module = tf.Module()
    if kind == "static":
        entries = tf.lookup.KeyValueTensorInitializer(["bee"], [3.0])
        module.table = tf.lookup.StaticHashTable(entries, -1.0, experimental_is_anonymous=True)
    else:
        make = tf.lookup.experimental.MutableHashTable
        module.table = make(tf.string, tf.float32, -1.0, experimental_is_anonymous=True)
        module.table.insert(["bee"], [3.0])
    words = [tf.TensorSpec([None], tf.string, "word")]
    module.find = tf.function(lambda word: module.table.lookup(word), words, autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"))
    loaded = tf.saved_model.load(str(optimize(tmp_path / "model")[0]))
    assert loaded.find(["ant", "bee"]).numpy().tolist() == [-1, 3]


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
def test_the_table_of_a_keras_layer_outlives_the_layer(library, optimize, tmp_path):
    words = library.Input([2], dtype="string", name="words")
    ids = library.layers.StringLookup(vocabulary=["ant", "bee"])(words)
    model, folder = library.Model(words, library.layers.Embedding(3, 4)(ids)), tmp_path / "model"
    model.export(folder, verbose=False) if library is keras else model.save(folder)
    result, _ = optimize(folder)
    method = "serve" if library is keras else "__call__"
    assert_same_method(folder, result, method, np.array([["bee", "cat"]]))
    assert_same_answers(folder, result, "serving_default", words=[["bee", "cat"]])


def test_a_dataset_and_a_table_outlast_the_stripping_of_nodes(optimize, tmp_path):
    module = tf.Module()
    module.rows = tf.data.Dataset.from_tensor_slices(random_values(3, 32))
    module.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([2], [3.0]), 0.0)

    def total(x):
        return module.rows.reduce(x, tf.add) * module.table.lookup(tf.shape(x)[0])

    module.total = tf.function(total, [ROWS], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"))
    result, _ = optimize(tmp_path / "model", "--passes", "inference strip_unused_nodes")
    assert_same_method(tmp_path / "model", result, "total", X)
    assert_same_answers(tmp_path / "model", result, "serving_default", x=X)


@BOTH_WAYS
def test_frozen_weights_can_be_quantized(toolbox, weights, optimize):
    result, _ = optimize(toolbox, "--passes", "inference quantize_weights", "--weights", weights)
    assert "Dequantize" in ops_of(meta_graph_of(result).graph_def)
    jobs = (partial(call_method, each, "other", X) for each in (toolbox, result))
    tf_settings.assert_same_values(*jobs, tolerance=1e-2)


def test_the_report_warns_of_gradients_and_of_a_lost_call(optimize, tmp_path):
    module = tf.Module()
    module.factor = tf.Variable(2.0)
    module.__call__ = tf.function(lambda x: x * module.factor, [ROWS], autograph=False)
    module.square = tf.function(lambda x: x * tf.stop_gradient(x), [ROWS], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"), module.square)
    _, report = optimize(tmp_path / "model", "--signature", "serving_default")
    for words in ("stop_gradient", "leaves out '__call__'"):
        assert any(words in note for note in report.notes)


def in_a_loop(m, x):
    def step(i, y):
        return i + 1, tf.cond(i % 2 == 0, lambda: y @ m.first, lambda: y @ m.second)

    return tf.while_loop(lambda i, _: i < tf.shape(x)[0] + 1, step, (0, x))[1]


def in_a_case(m, x):
    return tf.switch_case(tf.shape(x)[0] - 1, [lambda: x @ m.first, lambda: x @ m.second])


def in_a_compiled_function(m, x):
    return tf.function(lambda y: y @ m.first @ m.second, jit_compile=True)(x)


@pytest.mark.parametrize("read", [in_a_loop, in_a_case, in_a_compiled_function])
def test_weights_inside_bodies_become_variables_too(read, optimize, tmp_path):
    module = tf.Module()
    module.first, module.second = (tf.Variable(random_values(32, 32) / 32) for _ in range(2))
    module.call = tf.function(lambda x: read(module, x), [ROWS], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "model"))
    result, _ = optimize(tmp_path / "model", "--weights", "variables")
    assert size_of(result / "variables") > 2 * 32 * 32 * 4
    assert_same_answers(tmp_path / "model", result, "serving_default", x=X)


def test_a_model_of_tensorflow_1_gets_a_saver_that_restores_and_saves(optimize, tmp_path):
    with tf1.Session(graph=tf.Graph()) as session:
        x = tf1.placeholder(tf.float32, [None, 32])
        y = x @ tf1.Variable(random_values(32, 32)) * 2
        session.run(tf1.global_variables_initializer())
        tf1.saved_model.simple_save(session, str(tmp_path / "model"), {"x": x}, {"y": y})
    result, _ = optimize(tmp_path / "model", "--weights", "variables")
    assert_same_answers(tmp_path / "model", result, "serving_default", x=X)
    with tf1.Session(graph=tf.Graph()) as session:
        saver = tf1.saved_model.load(session, ["serve"], str(result)).saver_def
        session.run(tf1.global_variables_initializer())
        session.run(saver.save_tensor_name, {saver.filename_tensor_name: str(tmp_path / "again")})
    assert [shape for _, shape in tf.train.list_variables(str(tmp_path / "again"))] == [[32, 32]]
    loaded = tf.saved_model.load(str(result))
    tf.saved_model.save(loaded, tmp_path / "resaved", loaded.signatures)
    assert_same_answers(tmp_path / "model", tmp_path / "resaved", "serving_default", x=X)


def test_a_key_that_looks_like_one_of_keras_stays(optimize, tmp_path):
    module, double = tf.Module(), tf.function(lambda x: 2 * x, [ROWS], autograph=False)
    module.heads = {"layer-1": double}
    tf.saved_model.save(module, tmp_path / "model", {"layer-1": double})
    loaded = tf.saved_model.load(str(optimize(tmp_path / "model")[0]))
    assert list(loaded.signatures) == ["layer-1"]
    np.testing.assert_array_equal(loaded.heads["layer-1"](X), 2 * X)


def test_equal_functions_keep_their_own_seeded_streams(optimize, tmp_path):
    def noisy():
        traced = {"autograph": False, "experimental_attributes": {"_noinline": True}}
        return tf.function(lambda x: x + tf.random.uniform([32], seed=3), **traced)

    module, first, second = tf.Module(), noisy(), noisy()
    module.twice = tf.function(lambda x: second(first(x)), [ROWS], autograph=False)
    module.other = tf.function(lambda x: 3 * x, [ROWS], autograph=False)
    tf.saved_model.save(module, tmp_path / "model")
    folders = tmp_path / "model", optimize(tmp_path / "model")[0]
    before, after = (tf.saved_model.load(str(each)).twice(X) for each in folders)
    np.testing.assert_allclose(after, before, 1e-6)


def test_only_a_saved_model_holds_variables(keras3, cli, tmp_path):
    failure = cli("optimize", keras3, "-o", tmp_path / "out.pb", "--weights", "variables", status=1)
    assert "only a SavedModel" in failure.stderr


def test_a_function_of_the_wrong_type_is_no_fault_of_a_pass(cli, tmp_path):
    module = tf.Module()
    module.call = tf.function(lambda x: x * 2, [ROWS])
    tf.saved_model.save(module, str(tmp_path / "model"))
    saved = parse_saved_model(str(tmp_path / "model"))
    functions = saved.meta_graphs[0].graph_def.library.function
    (wrapper,) = (each for each in functions if "signature_wrapper" in each.signature.name)
    wrapper.signature.output_arg[0].type = tf.uint16.as_datatype_enum
    (tmp_path / "model" / "saved_model.pb").write_bytes(saved.SerializeToString())
    done = cli("optimize", tmp_path / "model", "-o", tmp_path / "out")
    assert "differs from the object of that name" in done.stdout
