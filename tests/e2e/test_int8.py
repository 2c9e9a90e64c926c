"""quantize_int8 and quantize_weights(per_channel=true), judged by TensorFlow's own kernels."""

import json
from functools import partial
from pathlib import Path
from typing import NamedTuple

import int8_nets
import keras
import numpy as np
import pytest
import tensorflow as tf
from cli_graphs import DIGITS, read, write
from int8_nets import NETS, graph_of, samples
from saved_models import meta_graph_of, ops_of
from sklearn.datasets import load_digits
from tf_settings import (
    GRAPPLER_OFF,
    ONEDNN,
    SETTINGS,
    call_as_serving,
    call_as_tf2,
    in_every_setting,
    run_graph,
)

import graphfold

HAS_VNNI = "vnni" in Path("/proc/cpuinfo").read_text()
CPUS = ["avx2", pytest.param("vnni", marks=pytest.mark.skipif(not HAS_VNNI, reason="no VNNI"))]
WITH_ONEDNN = (GRAPPLER_OFF, ONEDNN)
INT8 = "inference quantize_int8(cpu=avx2)"
WEIGHTS = "inference quantize_weights(per_channel=true)"


def decibels(exact, noisy):
    assert exact.shape == noisy.shape and noisy.dtype == np.float32
    return 10 * np.log10(np.square(exact).sum() / np.square(exact - noisy).sum())


def inferred_shape(model):
    """Grappler would fold a wrong one into the graph."""
    with tf.Graph().as_default():
        return tf.import_graph_def(read(model), return_elements=["y:0"])[0].shape.as_list()


class Result(NamedTuple):
    before: Path
    after: Path
    text: str
    report: dict

    @property
    def int8(self):
        return self.report["quantization"]

    def float_layers(self):
        return {each["node"]: each["reason"] for each in self.int8["layers"] if each["reason"]}

    def count(self, word):
        return sum(each.op.startswith("Quantized") and word in each.op for each in self.nodes())

    def nodes(self):
        return read(self.after).node

    def answers(self, x, settings=WITH_ONEDNN, output="y:0"):
        """The original's answer, and the result's in each setting."""
        exact = GRAPPLER_OFF.run(partial(run_graph, self.before, output, {"x:0": x}))
        noisy = in_every_setting(partial(run_graph, self.after, output, {"x:0": x}), settings)
        return exact, list(noisy.values())

    def sqnr(self, x, **options):
        exact, noisy = self.answers(x, **options)
        return min(decibels(exact, each) for each in noisy)


@pytest.fixture
def quantize(cli, tmp_path_factory):
    def run(graph, passes=INT8, data=None, *flags):
        folder = tmp_path_factory.mktemp("int8")
        before, after, report = (folder / name for name in ("in.pb", "out.pb", "report.json"))
        if data is not None:
            np.savez(folder / "data.npz", data)
            flags = (*flags, "--data", folder / "data.npz")
        write(graph, before)
        done = cli("optimize", before, "-o", after, "--passes", passes, "--report", report, *flags)
        return Result(before, after, done.stdout, json.loads(report.read_text()))

    return run


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", NETS)
def test_tensorflow_gives_the_noise_that_the_report_says(name, cpu, quantize):
    function, shape, float_layers, ops = NETS[name]
    x = samples(8, shape)
    result = quantize(graph_of(function, shape), f"quantize_int8(cpu={cpu})", x)
    assert {word: result.count(word) for word in ops} == ops
    assert len(result.float_layers()) == float_layers
    assert (result.int8["calibration_samples"], result.int8["test_samples"]) == (6, 2)
    assert result.sqnr(x[6:]) == pytest.approx(result.int8["sqnr_db"], abs=0.5)
    assert result.int8["sqnr_db"] > 24
    assert inferred_shape(result.after) == inferred_shape(result.before)


@pytest.mark.parametrize("name", ["chain", "residual_sums", "pools", "dense"])
def test_an_empty_batch_gives_an_empty_answer(name, quantize):
    function, shape, _, _ = NETS[name]
    x = samples(4, shape)
    result = quantize(graph_of(function, shape), INT8, x)
    assert result.count("Conv2D") >= 2
    answer = ONEDNN.run(partial(run_graph, result.after, "y:0", {"x:0": x[:0]}))
    assert answer.shape == (0, *inferred_shape(result.before)[1:])


@pytest.mark.parametrize("picks", [(0, 1), (1, 0)])
def test_a_sum_of_two_open_batches_still_broadcasts(picks, quantize):
    def net(layers, x):
        # Calibration sees one sample at a time, and so two batches of one.
        batches = x, tf.gather(x, tf.where(tf.range(tf.shape(x)[0]) < 1)[:, 0])
        first, second = (batches[pick] for pick in picks)
        return tf.nn.relu(layers.conv(layers.relu(first)) + layers.relu(second))

    result = quantize(graph_of(net), INT8, samples(8))
    assert result.count("Conv2D") == 3
    assert result.sqnr(samples(3)) > 25


def test_the_lowest_float_stays_finite_among_rounded_weights(quantize):
    mask = np.triu(np.full((64, 64), np.finfo("f").min), 1)
    result = quantize(graph_of(lambda _, x: x * mask, mask.shape), WEIGHTS)
    assert result.after.stat().st_size < mask.nbytes / 2
    exact, noisy = result.answers(np.zeros((1, 64, 64), "f"))
    assert all(np.array_equal(exact, each) for each in noisy)


@pytest.mark.parametrize("is_signed", [True, False])
def test_the_result_is_not_scaled(is_signed, quantize):
    """Half a step in 128 is less than the noise, but no later mean takes it away."""
    x = samples(4) if is_signed else np.abs(samples(4))
    exact, noisy = quantize(graph_of(lambda layers, x: layers.conv(x)), INT8, x).answers(x)
    for each in noisy:
        assert np.vdot(each, exact) / np.vdot(exact, exact) == pytest.approx(1, abs=1e-3)


def test_a_half_layer_stays_and_says_why(quantize):
    def net(layers, x):
        kernel = layers.weights(3, 3, 32, 32, terms=288).astype(np.float16)
        return tf.nn.conv2d(tf.cast(x, tf.half), kernel, 1, "SAME", name="half")

    reasons = quantize(graph_of(net), INT8, samples(2)).float_layers()
    assert reasons == {"half": "it does not compute in float"}


def filters_of(result):
    return [
        np.frombuffer(each.attr["value"].tensor.tensor_content, np.int8)
        for each in result.nodes()
        if each.op == "Const" and tf.as_dtype(each.attr["dtype"].type) == tf.qint8
    ]


def test_weights_leave_room_for_sums_of_16_bits_unless_the_cpu_has_vnni(quantize):
    graph = graph_of(int8_nets.chain)
    narrow = quantize(graph, INT8, samples(4))
    on_signed_input, *others = filters_of(narrow)
    assert np.abs(on_signed_input).max() == 126 and not (on_signed_input % 2).any()
    assert [np.abs(each).max() for each in others] == [63, 63]
    wide = quantize(graph, "inference quantize_int8(cpu=vnni)", samples(4))
    assert [np.abs(each).max() for each in filters_of(wide)] == [127] * 3
    assert wide.int8["sqnr_db"] > narrow.int8["sqnr_db"]
    assert "TF_ENABLE_ONEDNN_OPTS=1" in narrow.text and "CPU with VNNI" in wide.text


def test_the_noisiest_layers_stay_in_float_until_each_sample_holds(quantize):
    graph, x = graph_of(int8_nets.with_an_outlier), samples(8)
    result = quantize(graph, INT8, x)
    assert result.float_layers() == dict.fromkeys(["loud", "hushed"], "it is among the noisiest")
    noise = {each["node"]: each["sqnr_db"] for each in result.int8["layers"]}
    assert max(noise.pop("loud"), noise.pop("hushed")) < 20 < min(noise.values())
    exact, (_, noisy) = result.answers(x)
    assert min(map(decibels, exact, noisy)) > 20
    assert not quantize(graph, "inference quantize_int8(cpu=avx2, min_sqnr=-50)", x).float_layers()


def test_one_faint_sample_counts_as_much_as_the_others(quantize):
    graph, x = graph_of(lambda layers, x: layers.conv(x, gain=1000)), samples(8)
    assert quantize(graph, INT8, x).count("Conv2D") == 1
    x[2] /= 100
    assert quantize(graph, INT8, x).count("Conv2D") == 0


def test_a_bias_makes_up_for_a_channel_that_is_always_rounded_the_same_way(quantize):
    gain = np.array([100] + [1] * (int8_nets.CHANNELS - 1))[:, None]
    graph = graph_of(lambda layers, x: layers.conv(x, size=5, padding="VALID", gain=gain))
    x = samples(8)
    x[..., 0] = 0.49 / 127
    result = quantize(graph, "quantize_int8(cpu=avx2, min_sqnr=-10)", x)
    exact, (_, noisy) = result.answers(x)
    assert result.count("Conv2D") == 1
    assert np.abs((noisy - exact).mean((0, 1, 2))).max() < 0.05


def test_small_layers_stay_in_float(quantize):
    shape = (4, 4, 8)
    result = quantize(graph_of(int8_nets.chain, shape), INT8, samples(4, shape))
    assert set(result.float_layers().values()) == {"it is too small to gain"}
    assert "int8: 0 of 3 layers.\n" in result.text and "oneDNN" not in result.text


def test_the_last_samples_set_no_range(quantize):
    graph, x = graph_of(int8_nets.chain), samples(8)
    plain = quantize(graph, INT8, x)
    x[6:] *= 1.1
    louder = quantize(graph, INT8, x)
    assert louder.after.read_bytes() == plain.after.read_bytes()
    assert louder.int8["sqnr_db"] < plain.int8["sqnr_db"] - 1


def test_few_samples_get_a_warning(quantize):
    graph = graph_of(int8_nets.chain)
    assert "so few samples (31)" in quantize(graph, INT8, samples(31)).text
    assert "few samples" not in quantize(graph, INT8, samples(32)).text


def test_without_samples_ranges_come_from_the_batch_norms(quantize):
    passes = "inference quantize_int8(cpu=avx2, min_sqnr=0, input_min=-1, input_max=1)"
    result = quantize(graph_of(int8_nets.normalized), passes)
    assert result.int8["is_guess"] and "is a guess" in result.text
    assert result.count("Conv2D") == 3
    assert result.sqnr(samples(4)) > 30


def test_without_samples_an_output_has_room_for_louder_answers(quantize):
    passes = "inference quantize_int8(cpu=avx2, input_min=-1, input_max=1)"
    result = quantize(graph_of(lambda layers, x: layers.conv(x)), passes)
    assert result.sqnr(np.sign(samples(2))) > 32


def test_an_inner_output_keeps_its_name_and_stays_float(quantize):
    def net(layers, x):
        inner = tf.nn.relu(layers.conv(x), name="inner")
        return tf.argmax(tf.nn.relu(layers.conv(layers.relu(inner)) + inner), -1)

    result = quantize(graph_of(net), INT8, samples(8), "--outputs", "inner,y")
    assert result.count("Conv2D") == 3
    assert result.sqnr(samples(2), output="inner:0") > 30
    exact, noisy = result.answers(samples(2))
    assert all(np.mean(exact == each) > 0.9 for each in noisy)


def test_the_estimate_of_work_counts_int8_layers(quantize):
    report = quantize(graph_of(int8_nets.depthwise), INT8, samples(4)).report
    before, after = (report[key]["work"] for key in ("before", "after"))
    assert after["multiply_adds"] == before["multiply_adds"]
    assert 0 < int(after["activation_bytes"]) < int(before["activation_bytes"]) / 3


def test_a_server_gives_the_same_bytes(quantize, start_server):
    graph, x = graph_of(int8_nets.residual_sums), samples(4)
    local = quantize(graph, INT8, x).after.read_bytes()
    for workers in (1, 3):
        address = start_server("--workers", workers).address
        assert quantize(graph, INT8, x, "--server", address).after.read_bytes() == local


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("quantize_int8", "cpu"),
        ("quantize_int8(cpu=arm)", "cpu must be vnni or avx2, not 'arm'"),
        ("quantize_int8(cpu=avx2)", "needs samples"),
        ("quantize_int8(cpu=avx2, input_min=1, input_max=0)", "input_min must be the lower"),
        ("quantize_nodes", "quantize_int8"),
    ],
)
def test_a_mistake_is_named(passes, message, cli, tmp_path):
    out = tmp_path / "out.pb"
    assert message in cli("optimize", DIGITS, "-o", out, "--passes", passes, status=1).stderr
    assert not out.exists()


@pytest.mark.parametrize("has_samples", [True, False])
def test_the_digits_keep_their_accuracy(has_samples, quantize):
    """Its layers gain only for a batch of many pictures."""
    digits = load_digits()
    images = digits.images.reshape(-1, 8, 8, 1).astype("f")
    held_out = np.arange(len(images)) % 5 == 0
    passes = "inference quantize_int8(cpu=avx2, input_min=0, input_max=16)"
    data = images[~held_out] if has_samples else None
    result = quantize(read(DIGITS), passes, data, "--shape", "image=360,8,8,1")
    assert result.count("Conv2D") >= 3

    def accuracy(model):
        job = partial(run_graph, model, "probabilities:0", {"image:0": images[held_out]})
        return np.mean(ONEDNN.run(job).argmax(-1) == digits.target[held_out])

    assert accuracy(result.after) >= accuracy(result.before) - 0.005 > 0.95


@pytest.mark.parametrize("weights", ["constants", "variables"])
@pytest.mark.parametrize("passes", [INT8, WEIGHTS])
def test_a_keras_model_becomes_a_saved_model_of_a_quarter_the_size(
    passes, weights, server, tmp_path
):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Conv2D(filters, 3, activation="relu") for filters in (96, 96, 256)]
    model = keras.Sequential([keras.Input((24, 24, 96), name="x"), *layers])
    x = samples(8, (24, 24, 96))
    options = {"passes": passes, "data": x, "weights": weights, "server": server.address}
    graphfold.optimize(model, tmp_path / "out", **options)
    assert sum(each.stat().st_size for each in (tmp_path / "out").rglob("*.*")) < (
        1.25 * model.count_params()
    )
    assert ("Conv2D" in ops_of(meta_graph_of(tmp_path / "out").graph_def)) == (passes == WEIGHTS)
    for call in (call_as_tf2, call_as_serving):
        (answer,) = ONEDNN.run(partial(call, tmp_path / "out", "serving_default", x=x)).values()
        assert decibels(model(x).numpy(), answer) > 28


def test_weights_for_each_channel_survive_a_loud_one(quantize):
    graph, x = graph_of(int8_nets.with_an_outlier), samples(2)
    result = quantize(graph, WEIGHTS)
    assert result.before.stat().st_size > 3.3 * result.after.stat().st_size
    for_all_channels = quantize(graph, "inference quantize_weights")
    assert result.sqnr(x, settings=SETTINGS) > for_all_channels.sqnr(x) + 10


def test_batch_norms_correct_the_biases_of_rounded_weights(quantize):
    graph, x = graph_of(int8_nets.normalized), samples(2)
    folded = read(quantize(graph, "inference").after)
    uncorrected = quantize(folded, WEIGHTS).sqnr(x)
    assert quantize(graph, WEIGHTS).sqnr(x) > uncorrected + 1
    assert quantize(folded, WEIGHTS, samples(8)).sqnr(x) > uncorrected + 1
