"""graphfold.verify in TensorFlow's three settings, and the child processes that run them."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from conftest import PATIENCE_SECONDS

from graphfold import tensorflow_process, verify
from graphfold.tensorflow_process import CrashError, TensorFlowProcess

tf1 = tf.compat.v1
RANDOM = np.random.default_rng(0)
GAMMA, BETA = RANDOM.random((2, 4), np.float32)
GROUPED, DEPTHWISE = (RANDOM.random(each, np.float32) for each in [(3, 3, 2, 4), (3, 3, 4, 1)])
PADDING = [[0, 0], [1, 2], [2, 1], [0, 0]]
ONEDNN, NO_ONEDNN = "Grappler with oneDNN", "Grappler without oneDNN"


def graph_of(compute):
    with tf.Graph().as_default() as graph:
        tf.identity(compute(tf1.placeholder(tf.float32, [2, 5, 5, 4], "x")), "y")
    return graph.as_graph_def()


# Each is right on paper. Unless it `is_safe`, TensorFlow gets it wrong in one setting.
def layer_norm(x, is_safe):
    x = tf.reshape(x, [2, 25, 4])
    mean, variance = tf.nn.moments(x, [2], keepdims=True)
    if is_safe:
        return (x - mean) * tf.math.rsqrt(variance + 1e-12) * GAMMA + BETA
    beta, gamma = tf.constant(BETA), tf.constant(GAMMA)
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-12)


def grouped(x, is_safe):
    convolved = tf.nn.conv2d(x, GROUPED, 1, "SAME")
    return convolved + BETA.reshape(1, 1, 1, 4) if is_safe else tf.nn.bias_add(convolved, BETA)


def depthwise(x, is_safe):
    padded, padding = (tf.pad(x, PADDING), "VALID") if is_safe else (x, PADDING)
    return tf.nn.bias_add(tf.nn.depthwise_conv2d(padded, DEPTHWISE, [1] * 4, padding), BETA)


def spellings(compute):
    return (graph_of(partial(compute, is_safe=each)) for each in (True, False))


@pytest.mark.parametrize(
    ("compute", "setting", "finding"),
    [
        (layer_norm, ONEDNN, "largest error"),
        (grouped, NO_ONEDNN, "the second model does not run"),
        (depthwise, ONEDNN, "the second model does not run: TensorFlow crashed"),
    ],
)
def test_names_the_setting_that_fails(compute, setting, finding):
    result = verify(*spellings(compute))
    assert not result and not result.skipped
    assert [each.failed_in for each in result.outputs] == [(setting,)]
    assert str(result).startswith(f"FAILED y: {setting}: {finding}")


@pytest.mark.parametrize(
    ("compute", "setting", "reason"),
    [
        (layer_norm, ONEDNN, "the first model itself differs: largest error"),
        (grouped, NO_ONEDNN, "the first model does not run"),
        (depthwise, ONEDNN, "the first model does not run: TensorFlow crashed"),
    ],
)
def test_skips_a_setting_in_which_the_original_is_wrong(compute, setting, reason):
    _, unsafe = spellings(compute)
    result = verify(unsafe, unsafe)
    assert result
    assert [each.setting for each in result.skipped] == [setting]
    assert str(result).splitlines()[1].startswith(f"SKIPPED y: {setting}: {reason}")


def test_a_skipped_setting_excuses_no_other():
    _, unsafe = spellings(grouped)
    result = verify(unsafe, graph_of(tf.tanh))
    assert result.outputs[0].failed_in == ("Grappler off", ONEDNN)


def saved(folder, **computes):
    signatures = {
        key: tf.function(lambda x, f=f: {"y": f(x)}, [tf.TensorSpec([2, 5, 5, 4])])
        for key, f in computes.items()
    }
    tf.saved_model.save(tf.Module(), folder, signatures)
    return folder


def test_the_right_values_are_those_without_grappler_inside_functions_too(tmp_path):
    before = saved(tmp_path / "before", a=partial(layer_norm, is_safe=False))
    result = verify(before, saved(tmp_path / "after", a=partial(layer_norm, is_safe=True)))
    assert result and [each.setting for each in result.skipped] == [ONEDNN]


def test_a_crash_fails_only_its_own_signature(tmp_path):
    before = saved(tmp_path / "before", a=partial(depthwise, is_safe=True), b=tf.tanh)
    after = saved(tmp_path / "after", a=partial(depthwise, is_safe=False), b=tf.tanh)
    result = verify(before, after)
    assert {each.name: each.failed_in for each in result.outputs} == {"a/y": (ONEDNN,), "b/y": ()}


def test_a_model_that_needs_this_process_is_compared_in_it():
    with tf.Graph().as_default() as graph:
        x = tf1.placeholder(tf.float32, [2, 5, 5, 4], "x")
        tf.identity(tf.numpy_function(np.tanh, [x], tf.float32), "y")
    result = verify(graph.as_graph_def(), graph_of(tf.tanh))
    assert result and [each.setting for each in result.skipped] == [ONEDNN, NO_ONEDNN]
    assert not verify(graph.as_graph_def(), graph_of(tf.sigmoid))


def test_threads_get_their_own_answers():
    graphs = [graph_of(tf.tanh), graph_of(tf.sigmoid)]
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(partial(verify, graphs[0]), graphs * 2)
    assert [each.passed for each in results] == [True, False] * 2


SCRIPT = """
import os, sys
sys.path.insert(0, os.environ["PACKAGE"])
import graphfold, numpy

class Pixels:
    def __array__(self, *_, **__):
        return numpy.ones([2, 5, 5, 4])

print("started")
for folder in ("same", "other"):
    os.chdir(folder)
    print(graphfold.verify("../before.pb", "after.pb", inputs={"x": Pixels()}).passed)
    os.chdir("..")
print("tensorflow" in sys.modules)
"""


@pytest.mark.parametrize("source", ["script.py", "-"], ids=["unguarded-script", "no-main-file"])
def test_works_from_any_main_module(source, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    models = {"before.pb": tf.tanh, "same/after.pb": tf.tanh, "other/after.pb": tf.sigmoid}
    for name, compute in models.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(graph_of(compute).SerializeToString())
    env = os.environ | {"PYTHONPATH": "", "PACKAGE": os.environ["PYTHONPATH"]}
    options = {"cwd": tmp_path, "env": env, "capture_output": True, "text": True}
    result = subprocess.run([sys.executable, source], input=SCRIPT, **options)
    assert (result.stdout.split(), result.stderr) == (["started", "True", "False", "False"], "")


def wait_for_end(pid):
    def is_running():
        try:
            return "zombie" not in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return False

    deadline = time.monotonic() + PATIENCE_SECONDS
    while is_running():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_child_is_kept_until_it_crashes_or_idles(monkeypatch):
    process = TensorFlowProcess(onednn=False)
    first = process.call(os.getpid)
    assert process.call(partial(print, "noise", flush=True)) is None
    assert process.call(os.getpid) == first
    with pytest.raises(CrashError, match="Abort"):
        process.call(os.abort)
    monkeypatch.setattr(tensorflow_process, "_IDLE_SECONDS", 0)
    wait_for_end(process.call(os.getpid))


def test_a_busy_child_ends_with_a_parent_that_is_killed():
    script = """
import functools, os
from graphfold.tensorflow_process import TensorFlowProcess
process = TensorFlowProcess(onednn=False)
print(process.call(os.getpid), flush=True)
process.call(functools.partial(exec, "import os, time; os.kill(os.getppid(), 9); time.sleep(600)"))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert result.returncode == -9
    wait_for_end(int(result.stdout))
