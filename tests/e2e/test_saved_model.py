"""SavedModels of TensorFlow 2, and what TensorFlow makes of the results."""

import shutil
from functools import partial

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from saved_models import (
    RANDOM,
    agreed_answer,
    assert_frozen,
    assert_same_answers,
    call_as_serving,
    call_as_tf2,
    meta_graph_of,
    ops_of,
    optimizer,
    random_values,
    rewrite_as_text,
    tf1,
    totals_of_two_meters,
)

import graphfold

IMAGES = RANDOM.random((3, 8, 8, 4), np.float32)
SHARD = "variables/variables.data-00000-of-00001"
ROWS = tf.TensorSpec([None, 4], name="x")
WORDS = tf.TensorSpec([None], tf.string, "word")


@pytest.fixture
def optimize(cli, tmp_path):
    return optimizer(cli, tmp_path)


class Network(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(random_values(3, 3, 4, 16))
        self.norm = [tf.Variable(random_values(16)) for _ in range(4)]
        self._optimizer_slot = tf.Variable(np.full(1000, 7, np.float32))

    @tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 4], name="image")])
    def features(self, image):
        convolved = tf.nn.conv2d(image, self.kernel, 1, "SAME")
        return {"map": tf1.nn.fused_batch_norm(convolved, *self.norm, is_training=False)[0]}

    @tf.function(input_signature=[tf.TensorSpec([None, 8, 8, 4], name="image")])
    def score(self, image):
        return {"score": tf.reduce_mean(self.features(image)["map"], [1, 2, 3])}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    module = Network()
    tf.saved_model.save(module, str(folder), {"features": module.features, "score": module.score})
    (folder / "assets.extra").mkdir()
    (folder / "assets.extra" / "tf_serving_warmup_requests").write_bytes(b"warm")
    return folder


def test_every_signature_of_a_module_is_frozen_and_folded(network, optimize):
    result, report = optimize(network)
    meta = meta_graph_of(result)
    assert_frozen(meta.graph_def)
    # Both signatures reach the same batch norm.
    assert (report.batch_norms_folded, report.batch_norms_left) == (1, 0)
    assert list(meta.meta_info_def.tags) == ["serve"]
    assert (result / "assets.extra" / "tf_serving_warmup_requests").read_bytes() == b"warm"
    for key in ("features", "score"):
        assert meta.signature_def[key] == meta_graph_of(network).signature_def[key]
        assert_same_answers(network, result, key, image=IMAGES)


def test_signatures_share_their_folded_weights(network, optimize):
    _, report = optimize(network)
    assert report.after.size.weight_bytes < 1.1 * 3 * 3 * 4 * 16 * 4


def test_one_signature_can_be_picked(network, optimize):
    result, _ = optimize(network, "--signature", "score")
    assert list(tf.saved_model.load(str(result)).signatures) == ["score"]
    assert_same_answers(network, result, "score", image=IMAGES)


def test_a_graph_def_comes_with_the_names_of_its_tensors(network, optimize):
    result, report = optimize(network, "--signature", "score", name="frozen.pb")
    assert_frozen(tf1.GraphDef.FromString(result.read_bytes()))
    assert any("takes 'image' as 'score_image:0'" in note for note in report.notes)
    assert graphfold.verify(network, result, signature="score")


def test_a_pipeline_that_does_not_freeze_still_gives_a_working_model(network, optimize):
    result, _ = optimize(network, "--passes", "remove_unused_nodes")
    assert_same_answers(network, result, "score", image=IMAGES)


def test_the_server_gives_the_same_files(network, optimize, server):
    here, _ = optimize(network, name="here")
    there, _ = optimize(network, "--server", server.address, name="there")
    assert (here / "saved_model.pb").read_bytes() == (there / "saved_model.pb").read_bytes()
    assert (there / "assets.extra" / "tf_serving_warmup_requests").read_bytes() == b"warm"


def test_a_model_can_replace_itself_and_be_optimized_again(network, cli, tmp_path):
    folder = shutil.copytree(network, tmp_path / "model")
    for _ in range(2):
        cli("optimize", folder, "-o", folder)
    assert_same_answers(network, folder, "score", image=IMAGES)


def test_text_gives_the_same_result(network, optimize, tmp_path):
    rewrite_as_text(shutil.copytree(network, tmp_path / "text"))
    from_text, _ = optimize(tmp_path / "text", name="from_text")
    assert meta_graph_of(from_text) == meta_graph_of(optimize(network)[0])


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])


def flip_a_bit(path, at=20):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        (SHARD, lambda path: path.unlink(), f"'{SHARD}' is missing"),
        (SHARD, cut_short, f"'{SHARD}', which is cut short"),
        (SHARD, flip_a_bit, f"'{SHARD}' is damaged"),
        ("variables", shutil.rmtree, "'variables/variables.index' is missing"),
        ("variables/variables.index", flip_a_bit, "'variables/variables.index' is damaged"),
        ("saved_model.pb", cut_short, "saved_model.pb is damaged"),
    ],
)
def test_damage_is_named_and_nothing_is_written(network, cli, tmp_path, file, damage, message):
    folder = shutil.copytree(network, tmp_path / "model")
    damage(folder / file)
    assert message in cli("optimize", folder, "-o", tmp_path / "out", status=1).stderr
    assert list(tmp_path.iterdir()) == [folder]


def test_a_tensor_that_no_output_needs_is_never_read(network, optimize, tmp_path):
    folder = shutil.copytree(network, tmp_path / "model")
    flip_a_bit(folder / SHARD, (folder / SHARD).read_bytes().index(np.float32(7).tobytes() * 100))
    assert_same_answers(network, optimize(folder)[0], "score", image=IMAGES)


def test_an_unknown_signature_lists_those_there_are(network, cli, tmp_path):
    failure = cli("optimize", network, "-o", tmp_path / "out", "--signature", "serve", status=1)
    assert "no signature 'serve'; the model has 'features', 'score'" in failure.stderr


@pytest.mark.parametrize("name", ["model.keras", "MODEL.H5"])
def test_a_keras_file_says_how_to_export_it(cli, tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\3\4")
    assert ".export(" in cli("optimize", tmp_path / name, "-o", tmp_path / "out", status=1).stderr


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])
def test_keras_weights_are_frozen_also_inside_loops(library, optimize, tmp_path):
    layers = library.layers
    words = library.Input([5], dtype="int32", name="words")
    encoded = layers.LSTM(6)(layers.Embedding(20, 4)(words))
    normalized = layers.BatchNormalization()(layers.Dense(300)(layers.Dropout(0.5)(encoded)))
    model = library.Model(words, normalized)
    model.set_weights([random_values(*each.shape) / 4 for each in model.get_weights()])
    folder = tmp_path / "model"
    model.export(folder, verbose=False) if library is keras else model.save(folder)

    result, report = optimize(folder)
    assert_frozen(meta_graph_of(result).graph_def)
    assert report.batch_norms_folded > 0 and report.batch_norms_left == 0
    assert report.after.size.weight_bytes < 4 * model.count_params()
    for key in tf.saved_model.load(str(folder)).signatures:
        assert_same_answers(folder, result, key, words=RANDOM.integers(20, size=(2, 5), dtype="i"))


class Meter(tf.Module):
    def __init__(self):
        self.total = tf.Variable(10.0, name="total")
        self.factor = tf.Variable(3.0, name="factor")

    @tf.function(input_signature=[tf.TensorSpec([], name="x")])
    def add(self, x):
        self.total.assign_add(x * self.factor)
        return {"x": x}

    @tf.function(input_signature=[])
    def read(self):
        return {"total": self.total * 1}


@pytest.fixture(scope="module")
def meter(tmp_path_factory):
    folder, module = tmp_path_factory.mktemp("meter"), Meter()
    tf.saved_model.save(module, str(folder), {"add": module.add, "read": module.read})
    return folder


def test_a_variable_that_a_signature_writes_keeps_working(meter, optimize):
    result, report = optimize(meter)
    assert any("'total' is not frozen" in note for note in report.notes)
    assert ops_of(meta_graph_of(result).graph_def)["VarHandleOp"] == 1
    assert agreed_answer(partial(totals_of_two_meters, result)) == [16, 10]
    assert call_as_serving(result, "read") == {"total": 10}


def test_a_graph_def_cannot_hold_a_written_variable(meter, cli, tmp_path):
    assert "'total'" in cli("optimize", meter, "-o", tmp_path / "out.pb", status=1).stderr


def test_tables_keep_their_assets_and_their_saved_entries(optimize, tmp_path):
    vocabulary = tmp_path / "words.txt"
    vocabulary.write_text("ant\nbee\ncat\n")
    module = tf.Module()
    initializer = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
    module.indices = tf.lookup.StaticHashTable(initializer, 3)
    module.bonus = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    module.bonus.insert(["bee", "dog"], [100.0, 200.0])
    module.scores = tf.Variable([1.0, 2.0, 3.0, 4.0])
    module.score = tf.function(
        lambda word: {"y": tf.gather(module.scores, module.indices[word]) + module.bonus[word]},
        input_signature=[tf.TensorSpec([None], tf.string, "word")],
    )
    tf.saved_model.save(module, str(tmp_path / "model"), module.score)

    result, _ = optimize(tmp_path / "model")
    shutil.rmtree(tmp_path / "model")
    vocabulary.unlink()
    for call in (call_as_tf2, call_as_serving):
        answer = call(result, "serving_default", word=["cat", "bee", "dog"])
        assert answer["y"].tolist() == [3, 102, 204]


def save_function(folder, function, specs, options=None, **members):
    """`function` gets the module that has `members`, and then its inputs."""
    module = tf.Module()
    for name, member in members.items():
        setattr(module, name, member)
    module.call = tf.function(lambda *inputs: function(module, *inputs), specs, autograph=False)
    tf.saved_model.save(module, str(folder), module.call, options)
    return folder


@pytest.mark.parametrize("kind", ["MutableHashTable", "DenseHashTable"])
@pytest.mark.parametrize("is_saved_again", [False, True], ids=["saved", "saved-again"])
def test_a_mutable_table_keeps_its_entries(kind, is_saved_again, optimize, tmp_path):
    reserved_keys = ["", "$", 8] if kind == "DenseHashTable" else []
    table = getattr(tf.lookup.experimental, kind)(tf.string, tf.float32, -1.0, *reserved_keys)
    table.insert(["bee"], [3.0])
    model = save_function(
        tmp_path / "a", lambda m, word: m.table.lookup(word), [WORDS], table=table
    )
    if is_saved_again:
        inner = tf.saved_model.load(str(model))
        model = save_function(tmp_path / "b", lambda m, w: m.inner.call(w), [WORDS], inner=inner)

    once, _ = optimize(model, name="once")
    for result in (once, optimize(once, name="twice")[0]):
        for call in (call_as_tf2, call_as_serving):
            answer = call(result, "serving_default", word=["ant", "bee"])
            assert answer["output_0"].tolist() == [-1, 3]


def in_a_loop(m, x):
    def step(i, y):
        return i + 1, tf.cond(
            i % 2 == 0, lambda: y @ m.weights, lambda: y + tf.gather(m.weights, i)
        )

    return tf.while_loop(lambda i, _: i < m.steps, step, (0, x))[1]


def in_a_case(m, x):
    choice = tf.cast(tf.reduce_sum(x) > 0, tf.int32)
    return tf.switch_case(choice, [lambda: x, lambda: x @ m.weights])


def in_a_compiled_function(m, x):
    return tf.function(lambda y: y @ m.weights, jit_compile=True)(x)


def beside_a_dead_update(m, x):
    return tf.cond(m.training, lambda: x @ m.weights.assign(2 * m.weights), lambda: x @ m.weights)


@pytest.mark.parametrize(
    "read", [in_a_loop, in_a_case, in_a_compiled_function, beside_a_dead_update]
)
def test_a_variable_is_frozen_wherever_it_is_read(read, optimize, tmp_path):
    values = {"weights": random_values(4, 4), "steps": 3, "training": False}
    variables = {name: tf.Variable(value) for name, value in values.items()}
    model = save_function(tmp_path / "model", read, [ROWS], **variables)
    result, report = optimize(model)
    assert_frozen(meta_graph_of(result).graph_def)
    assert not [note for note in report.notes if "not frozen" in note]
    assert_same_answers(model, result, "serving_default", x=random_values(2, 4))


def test_a_variable_may_span_shards(optimize, tmp_path):
    policy = tf.train.experimental.MaxShardSizePolicy(1000)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    weights = tf.Variable(random_values(4, 300))
    model = save_function(tmp_path / "model", lambda m, x: x @ m.w, [ROWS], options, w=weights)
    assert len(list(model.glob("variables/*.data-*"))) > 4
    assert_same_answers(model, optimize(model)[0], "serving_default", x=random_values(2, 4))


def test_variables_of_every_type_keep_their_values(optimize, tmp_path):
    values = [
        ["", "text" * 50],
        np.float16([1, 2]),
        [1 + 2j],
        np.zeros((0, 3)),
        True,
        np.uint8(200),
    ]
    variables = [tf.Variable(value) for value in values]
    model = save_function(tmp_path / "model", lambda m: [*map(tf.identity, m.v)], [], v=variables)
    expected = call_as_tf2(model, "serving_default")
    np.testing.assert_equal(call_as_tf2(optimize(model)[0], "serving_default"), expected)


@pytest.fixture(scope="module")
def switchable(tmp_path_factory):
    """Both of its signatures take a flag, and they update a variable while that is set."""
    folder, module = tmp_path_factory.mktemp("switchable"), tf.Module()
    module.scale = tf.Variable(3.0)

    @tf.function(input_signature=[ROWS, tf.TensorSpec([], tf.bool, "training")], autograph=False)
    def scaled(x, training):
        return tf.cond(training, lambda: x * module.scale.assign_add(1), lambda: x * module.scale)

    tf.saved_model.save(module, str(folder), {"a": scaled, "b": scaled})
    return folder


def test_an_input_that_is_set_by_its_key_leaves_every_signature(switchable, optimize):
    result, _ = optimize(switchable, "--set", "training=false")
    assert_frozen(meta_graph_of(result).graph_def)
    for key in "ab":
        assert list(meta_graph_of(result).signature_def[key].inputs) == ["x"]
        for call in (call_as_tf2, call_as_serving):
            assert call(result, key, x=[[1.0, 2, 3, 4]])["output_0"].tolist() == [[3, 6, 9, 12]]


def test_an_input_that_is_set_by_its_node_leaves_one_signature(switchable, optimize):
    result, _ = optimize(switchable, "--set", "a_training=false")
    signatures = meta_graph_of(result).signature_def
    assert [sorted(signatures[key].inputs) for key in "ab"] == [["x"], ["training", "x"]]
    assert_same_answers(switchable, result, "b", x=random_values(1, 4), training=True)
