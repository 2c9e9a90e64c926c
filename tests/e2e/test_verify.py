"""--verify, `graphfold verify` and --data: in the process, through a server, and from Python."""

import functools
import io
import json
import pickle
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from cli_graphs import DIGITS, v1, write
from server_calls import metric

import graphfold

IMAGES = np.random.default_rng(0).random([5, 8, 8, 1], np.float32)
LOSSY = ("--passes", "round_weights(num_steps=2)")


def graph_of(path, function, **inputs):
    """Writes y = function(...), whose arguments are placeholders of these (type, shape)."""
    with tf.Graph().as_default() as graph:
        fed = [v1.placeholder(dtype, shape, name) for name, (dtype, shape) in inputs.items()]
        tf.identity(function(*fed), "y")
    return write(graph.as_graph_def(), path)


@pytest.fixture
def compare(cli, tmp_path):
    """Verifies two functions of the inputs, or of one row of floats, with these samples."""

    def run(first, second, *flags, inputs=None, samples=None, status=0):
        inputs = inputs or {"x": (tf.float32, [None, 3])}
        models = [
            graph_of(tmp_path / f"{i}.pb", each, **inputs) for i, each in enumerate([first, second])
        ]
        if samples:
            np.savez(tmp_path / "samples.npz", **samples)
            flags = (*flags, "--data", tmp_path / "samples.npz")
        result = cli("verify", *models, "--json", *flags, status=status)
        return result.stderr if status == 2 else json.loads(result.stdout)

    return run


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def zipped(content, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        archive.writestr("image.npy", content)
    return file.getvalue()


def claiming(size):
    """An archive of a megabyte of zeros, whose directory gives another size."""
    content = bytearray(
        zipped(saved(np.save, np.zeros([4096, 8, 8, 1], "f")), zipfile.ZIP_DEFLATED)
    )
    entry = content.rindex(b"PK\1\2")
    content[entry + 24 : entry + 28] = size.to_bytes(4, "little")
    return bytes(content)


def changed(array, value):
    array = array.copy()
    array[3, 0, 0, 0] = value
    return array


def test_the_report_gives_the_error_and_the_bytes_stay(cli, tmp_path):
    plain, checked, report = tmp_path / "a.pb", tmp_path / "b.pb", tmp_path / "report.json"
    cli("optimize", DIGITS, "-o", plain)
    text = cli("optimize", DIGITS, "-o", checked, "--verify", "--report", report).stdout
    assert "the outputs agree on 2 seeded samples" in text
    assert checked.read_bytes() == plain.read_bytes()
    (output,) = json.loads(report.read_text())["verification"]["outputs"]
    assert output["name"] == "probabilities" and 0 < output["largest_error"] < 1e-5


@pytest.mark.parametrize("passes", [LOSSY[1], "rename_op(old_op_name=Relu, new_op_name=Elu)"])
def test_nothing_is_written_if_they_differ(cli, tmp_path, passes):
    flags = ["--verify", "--passes", passes, "--report", tmp_path / "report.json"]
    error = cli("optimize", DIGITS, "-o", tmp_path / "out.pb", *flags, status=1).stderr
    assert "nothing was written" in error and "'probabilities' is off by up to" in error
    assert list(tmp_path.iterdir()) == []


def test_rounded_weights_are_held_to_a_noise_floor(cli, tmp_path):
    out = tmp_path / "out.pb"
    assert (
        "20 dB" in cli("optimize", DIGITS, "-o", out, "--verify", "--passes=round_weights").stdout
    )
    cli("verify", DIGITS, out, status=1)
    cli("verify", DIGITS, out, "--min-sqnr", 20)
    cli("verify", DIGITS, out, "--min-sqnr", 90, status=1)


def test_a_renamed_output_is_followed(cli, tmp_path):
    passes = "rename_node(old_node_name=probabilities, new_node_name=p)"
    cli("optimize", DIGITS, "-o", tmp_path / "out.pb", "--verify", "--passes", passes)


@pytest.mark.parametrize(
    "second",
    [
        tf.nn.relu,
        lambda x: x * 1.001,
        lambda x: x[:1],
        lambda x: tf.cast(x, tf.float64),
        lambda x: tf.sqrt(x) ** 2,
    ],
    ids=["negatives", "scale", "batch", "type", "nan"],
)
def test_seeded_samples_show_a_difference(compare, second):
    assert compare(tf.identity, lambda x: x * 1.00001)["agrees"]
    assert not compare(tf.identity, second, status=1)["agrees"]


def test_the_floor_holds_for_each_sample(compare):
    samples = {"x": np.float32([[100] * 3, [0.1] * 3])}
    found = compare(tf.identity, lambda x: x + 0.1, "--min-sqnr=20", samples=samples, status=1)
    assert found["outputs"][0]["sqnr_db"] == pytest.approx(57, abs=0.1)


def test_an_output_without_a_finite_value_shows_nothing(compare):
    assert "is finite in either" in compare(*[lambda x: x / 0] * 2, status=2)


def test_another_op_is_refused_by_name(compare):
    error = compare(tf.identity, lambda x: tf.math.lgamma(x, name="odd"), status=2)
    assert "1.pb" in error and "cannot run 'odd' (Lgamma)" in error


def test_a_loop_that_never_ends_is_cancelled(cli, start_server, tmp_path):
    endless = tf.function(lambda x: tf.while_loop(lambda _: True, lambda x: [-x], [x])[0])
    model = graph_of(tmp_path / "m.pb", endless, x=(tf.float32, [2]))
    address = start_server("--work-seconds", 0.2).address
    assert "--work-seconds" in cli("verify", model, model, "--server", address, status=2).stderr


def test_an_input_without_a_shape_needs_one(compare):
    inputs = {"x": (tf.float32, None)}
    assert "declares no shape" in compare(tf.abs, tf.abs, inputs=inputs, status=2)
    assert compare(tf.abs, tf.abs, "--shape", "x=2,3", inputs=inputs)["agrees"]


def test_a_placeholder_that_was_set_needs_its_value(cli, tmp_path):
    inputs = {"x": (tf.float32, [3]), "k": (tf.float32, [])}
    model, out = graph_of(tmp_path / "m.pb", tf.multiply, **inputs), tmp_path / "out.pb"
    cli("optimize", model, "-o", out, "--set", "k=2", "--verify")
    cli("verify", model, out, "--set", "k=2")
    cli("verify", model, out, status=1)


def test_samples_are_cut_as_the_inputs_need(compare):
    inputs = {"ids": (tf.int32, [2, 1]), "x": (tf.float32, [None]), "k": (tf.float32, [])}
    samples = {"ids": np.arange(5).reshape(5, 1), "x": np.ones(5), "k": np.float64(10)}

    def total(ids, x, k):
        return k * tf.reduce_sum(tf.cast(ids[:, 0], tf.float32) * x)

    found = compare(total, total, inputs=inputs, samples=samples)
    assert (found["samples"], found["outputs"][0]["largest_value"]) == (3, 70)
    for wrong, message in [
        ({"ids": samples["ids"] + 2**40}, "does not fit int32"),
        ({"x": np.ones(9)}, "has 9 samples, but 'ids' has 5"),
        ({"ids": samples["ids"][:1]}, "takes [2,1]"),
    ]:
        assert message in compare(total, total, inputs=inputs, samples=samples | wrong, status=2)
    del samples["k"]
    assert "no array for the input 'k'" in compare(
        total, total, inputs=inputs, samples=samples, status=2
    )


GOOD_FILES = {
    "compressed": saved(np.savez_compressed, image=IMAGES),
    "float64": saved(np.savez, image=IMAGES.astype(np.float64)),
    "fortran": saved(np.savez, image=np.asfortranarray(IMAGES)),
    "big_endian": saved(np.savez, image=IMAGES.astype(">f8")),
    "port": saved(np.savez, **{"image:0": IMAGES}),
    "unnamed": saved(np.savez, IMAGES),
    "stacked": saved(np.savez, image=IMAGES[:, None]),
    "npy": saved(np.save, IMAGES),
}


@pytest.mark.parametrize("kind", GOOD_FILES)
def test_samples_as_people_save_them(cli, tmp_path, kind):
    cli("optimize", DIGITS, "-o", tmp_path / "out.pb", *LOSSY)
    (tmp_path / "Some Samples.NPZ").write_bytes(GOOD_FILES[kind])
    np.savez(tmp_path / "clean.npz", image=IMAGES)
    actual, expected = (
        cli("verify", DIGITS, tmp_path / "out.pb", "--json", "--data", tmp_path / name, status=1)
        for name in ("Some Samples.NPZ", "clean.npz")
    )
    assert actual.stdout == expected.stdout and '"samples": 5' in actual.stdout


CLEAN = saved(np.savez, image=IMAGES)
BAD_FILES = {
    "'imgae' is named for no input that takes numbers; the model has 'image'": saved(
        np.savez, imgae=IMAGES
    ),
    "has the type uint8, but the input 'image' takes float": saved(
        np.savez, image=IMAGES.astype(np.uint8)
    ),
    "has a string type": saved(np.savez, image=["a"]),
    "has the type 'c8'": saved(np.savez, image=IMAGES.astype(np.complex64)),
    "has the shape [5,8,8], but the input 'image' takes [?,8,8,1]": saved(
        np.savez, image=IMAGES[..., 0]
    ),
    "is empty: its shape": saved(np.savez, image=IMAGES[:0]),
    "holds NaN, in sample 3": saved(np.savez, image=changed(IMAGES, np.nan)),
    "holds an infinity": saved(np.savez, image=changed(IMAGES, np.inf)),
    "does not fit float": saved(np.savez, image=changed(IMAGES.astype("d"), 1e300)),
    "holds pickled Python objects": saved(np.savez, image=np.array([{}])),
    "are a pickle": pickle.dumps(IMAGES),
    "archive of samples is cut short": CLEAN[:-30],
    "'image' is cut short": zipped(saved(np.save, IMAGES)[:-4]),
    "its checksum or its size is wrong": CLEAN[:500] + bytes([CLEAN[500] ^ 1]) + CLEAN[501:],
    "'image' is damaged": claiming(1000),
    "limit of 1024 MiB": claiming(2**31),
    "no .npz archive": b"1,2,3\n",
    "file of samples is empty": b"",
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_samples_get_their_cause(cli, tmp_path, cause):
    (tmp_path / "samples.npz").write_bytes(BAD_FILES[cause])
    flags = ["-o", tmp_path / "out.pb", "--data", tmp_path / "samples.npz"]
    assert cause in cli("optimize", DIGITS, *flags, status=1).stderr
    assert not (tmp_path / "out.pb").exists()


def test_the_samples_are_not_overwritten(cli, tmp_path):
    (path := tmp_path / "samples").write_bytes(CLEAN)
    cli("optimize", DIGITS, "-o", path, "--data", path, status=2)
    cli("optimize", DIGITS, "-o", tmp_path / "out.pb", "--data", path, "--report", path, status=2)
    assert path.read_bytes() == CLEAN


class Layers(tf.Module):
    def __init__(self, seed):
        self.matrix = tf.Variable(np.random.default_rng(seed).random([3, 400], np.float32))

    @tf.function(input_signature=[tf.TensorSpec([None, 3], name="rows")])
    def __call__(self, rows):
        return {"out": 2 * (rows @ self.matrix)}


def test_saved_models(cli, tmp_path):
    model, other, data = tmp_path / "model", tmp_path / "other", tmp_path / "samples.npz"
    for seed, folder in enumerate([model, other]):
        module = Layers(seed)
        tf.saved_model.save(module, str(folder), {"a": module.__call__, "b": module.__call__})
    np.savez(data, rows=np.ones([4, 3]))
    for out, flags in [("c", []), ("v", ["--weights=variables"]), ("g.pb", [])]:
        text = cli("optimize", model, "-o", tmp_path / out, "--verify", "--data", data, *flags)
        assert "agree on 4 samples" in text.stdout and "b/out" in text.stdout
        cli("verify", model, tmp_path / out)
    assert not (tmp_path / "c" / "data").exists()
    cli("verify", model, other, status=1)
    cli("optimize", model, "-o", tmp_path / "one", "--signature", "a", "--verify")
    cli("verify", model, tmp_path / "one", "--signature", "a")
    assert "b/out is missing" in cli("verify", model, tmp_path / "one", status=1).stdout


def test_a_server_gives_the_same_and_counts_it(cli, start_server, tmp_path):
    server = start_server()
    remote = ("--server", server.address)
    (data := tmp_path / "samples.npz").write_bytes(CLEAN)
    good, bad = tmp_path / "good.pb", tmp_path / "bad.pb"
    cli("optimize", DIGITS, "-o", good, "--verify", "--data", data, *remote)
    cli("optimize", DIGITS, "-o", bad, "--verify", *LOSSY, *remote, status=1)
    server.wait_for_log("code=DataLoss")
    cli("optimize", DIGITS, "-o", bad, *LOSSY)
    for after, status in [(good, 0), (bad, 1)]:
        command = ("verify", DIGITS, after, "--json", "--data", data)
        assert cli(*command, *remote, status=status).stdout == cli(*command, status=status).stdout
    for outcome in ("agreed", "differed"):
        assert metric(server, "graphfold_verifications_total", outcome=outcome) == 2
    assert metric(server, "graphfold_verification_error_ratio_bucket", le="0.0001") == 2


def test_activations_have_a_budget_of_their_own(cli, start_server, tmp_path):
    """Forty tensors of 4 MiB fit in 32 only if each is freed after its reader."""

    def chain(x):
        return functools.reduce(lambda y, _: tf.sqrt(tf.abs(y)), range(20), x)

    model = graph_of(tmp_path / "m.pb", chain, x=(tf.float32, [1 << 20]))
    for budget, status in [("32MiB", 0), ("1MiB", 1)]:
        address = start_server("--budget-base", "1MiB", "--budget-runtime", budget).address
        flags = ["-o", tmp_path / "out.pb", "--verify", "--server", address]
        error = cli("optimize", model, *flags, status=status).stderr
        assert ("memory budget" in error) == bool(status)


def test_python_sends_samples_of_each_kind(server, tmp_path):
    (path := tmp_path / "samples.npz").write_bytes(CLEAN)
    out = tmp_path / "out.pb"
    with graphfold.Client(server.address) as client:
        for data in (IMAGES, [IMAGES], {"image": IMAGES.tolist()}, path):
            result = client.optimize(DIGITS, out, data=data, verify_graph=True)
            assert result.report.verification.samples == 5 and "Verified" in str(result)
        with pytest.raises(graphfold.ModelError, match="not one array"):
            client.optimize(DIGITS, out, data={"image": [{}]})
        with pytest.raises(graphfold.GraphVerificationError, match="nothing was written"):
            client.optimize(DIGITS, out, passes=LOSSY[1], verify_graph=True)
        assert client.verify_graph(DIGITS, out, data=IMAGES)
        client.optimize(DIGITS, out, passes="round_weights")
        assert not client.verify_graph(DIGITS, out)
        assert client.verify_graph(DIGITS, out, min_sqnr=20)


@pytest.mark.parametrize("kind", ["compressed", "float64", "port", "unnamed", "npy"])
def test_the_same_files_serve_pythons_verify(server, tmp_path, kind):
    (path := tmp_path / "samples").write_bytes(GOOD_FILES[kind])
    options = {"passes": "round_weights", "server": server.address}
    from_file, from_array = (
        graphfold.optimize(DIGITS, tmp_path / "out.pb", data=data, verify=True, **options)
        for data in (path, IMAGES)
    )
    assert from_file.verification.outputs == from_array.verification.outputs


@pytest.mark.parametrize(
    ("content", "cause"),
    [(saved(np.savez, image=np.array([{}])), "pickles"), (CLEAN[:-30], "not a whole file")],
    ids=["pickled", "cut"],
)
def test_pythons_verify_names_what_is_wrong_with_a_file(server, tmp_path, content, cause):
    (path := tmp_path / "samples.npz").write_bytes(content)
    with pytest.raises(graphfold.ModelError, match=cause):
        graphfold.optimize(DIGITS, tmp_path / "out.pb", verify=path, server=server.address)


@pytest.fixture
def convolutions(tmp_path):
    """Its layers are large enough for int8 to gain."""
    kernels = np.random.default_rng(0).normal(size=[3, 3, 3, 32, 32]).astype(np.float32) / 12

    def layers(x):
        return functools.reduce(lambda y, k: tf.nn.relu(tf.nn.conv2d(y, k, 1, "SAME")), kernels, x)

    return graph_of(tmp_path / "model.pb", layers, x=(tf.float32, [None, 32, 32, 32]))


def test_int8_is_held_to_its_own_floor_on_its_own_range(cli, convolutions, tmp_path):
    passes = "inference quantize_int8(cpu=avx2, min_sqnr=15, input_min=0, input_max=255)"
    text = cli("optimize", convolutions, "-o", tmp_path / "out.pb", "--verify", "--passes", passes)
    assert "agree on 8 seeded samples" in text.stdout and "hold 15 dB" in text.stdout


def test_pythons_verify_holds_int8_to_its_noise(server, convolutions, tmp_path):
    data = np.random.default_rng(1).random([8, 32, 32, 32])
    options = {"passes": "inference quantize_int8(cpu=avx2)", "data": data, "verify": True}
    options |= {"destination": tmp_path / "out.pb", "server": server.address}
    found = graphfold.optimize(convolutions, **options).verification
    assert found.outputs[0].min_sqnr == 20 < found.outputs[0].sqnr_db < 60
    assert [each.setting for each in found.skipped] == ["Grappler without oneDNN"]
    with pytest.raises(graphfold.VerificationError, match="needed 60"):
        graphfold.optimize(convolutions, min_sqnr=60, **options)


def test_samples_calibrate_a_keras_model_with_two_inputs(server, tmp_path):
    inputs = [keras.Input([32, 32, 32], name=name) for name in ("left", "right")]
    keras.utils.set_random_seed(0)
    towers = [keras.layers.Conv2D(32, 3, activation="relu")(each) for each in inputs]
    model = keras.Model(inputs, keras.layers.Conv2D(32, 3)(keras.layers.add(towers)))
    images = np.random.default_rng(1).random([8, 32, 32, 32])
    options = {"passes": "inference quantize_int8(cpu=avx2)", "server": server.address}
    options |= {"data": [images, 255 * images], "verify": True, "verify_graph": True}
    result = graphfold.optimize(model, tmp_path / "out", **options)
    found = result.report.quantization
    assert not found.is_guess and any(layer.is_int8 for layer in found.layers)
    assert result.report.verification.samples == 8
    assert all(20 < each.sqnr_db < 60 for each in result.verification.outputs)


def test_the_number_of_workers_changes_no_bit(cli, start_server, convolutions, tmp_path):
    """The noise is a sum over every value of both models, and is printed with all its digits."""
    cli("optimize", convolutions, "-o", tmp_path / "out.pb", "--passes=round_weights")
    command = ("verify", convolutions, tmp_path / "out.pb", "--json", "--min-sqnr=20")
    servers = [start_server("--workers", count) for count in (1, 5)]
    answers = {cli(*command, "--server", each.address).stdout for each in servers}
    assert answers == {cli(*command).stdout}
