"""Optimizes SavedModels, and runs them in both of TensorFlow's loaders and in every setting."""

import json
from collections import Counter
from functools import partial

import numpy as np
import tensorflow as tf
import tf_settings
from google.protobuf import json_format, text_format
from tensorflow.python.saved_model.loader_impl import parse_saved_model

import graphfold

tf1 = tf.compat.v1
RANDOM = np.random.default_rng(5)


def random_values(*shape):
    return RANDOM.uniform(0.5, 1.5, shape).astype(np.float32)


def meta_graph_of(folder):
    return parse_saved_model(str(folder)).meta_graphs[0]


def rewrite_as_text(folder):
    """The builder's own text leaves quotes in bytes unescaped, and nothing can read it back."""
    text = text_format.MessageToString(parse_saved_model(str(folder)))
    (folder / "saved_model.pbtxt").write_text(text)
    (folder / "saved_model.pb").unlink()


def ops_of(graph_def):
    in_functions = [node for function in graph_def.library.function for node in function.node_def]
    return Counter(node.op for node in [*graph_def.node, *in_functions])


def assert_frozen(graph_def):
    assert not [op for op in ops_of(graph_def) if "Var" in op or op.startswith("Resource")]


def agreed_answer(job):
    """What the job gives with Grappler off, which it must give in the other settings too."""
    answers = tf_settings.in_every_setting(job)
    answer = answers[tf_settings.GRAPPLER_OFF]
    for setting, other in answers.items():
        assert tf_settings.difference(answer, other, 1e-5) is None, setting
    return answer


def call_as_tf2(folder, key, **inputs):
    return agreed_answer(partial(tf_settings.call_as_tf2, folder, key, **inputs))


def call_as_serving(folder, key, **inputs):
    return agreed_answer(partial(tf_settings.call_as_serving, folder, key, **inputs))


def assert_same_answers(before, after, key, **inputs):
    original = partial(tf_settings.call_as_serving, before, key, **inputs)
    expected = tf_settings.GRAPPLER_OFF.run(original)
    for call in (tf_settings.call_as_tf2, tf_settings.call_as_serving):
        answers = tf_settings.in_every_setting(partial(call, after, key, **inputs))
        for setting, actual in answers.items():
            assert actual.keys() == expected.keys()
            for name, value in expected.items():
                np.testing.assert_allclose(actual[name], value, 1e-4, 1e-5, err_msg=setting.name)


def call_method(folder, method, /, *arrays, **keywords):
    """A job: calls a method of the loaded model, and gives each output by its place."""
    loaded = tf.saved_model.load(str(folder))
    result = getattr(loaded, method)(*map(tf.constant, arrays), **keywords)
    nesting = tf.nest.map_structure(lambda each: each.dtype.name, result)
    return {f"{i} of {nesting}": each.numpy() for i, each in enumerate(tf.nest.flatten(result))}


def totals_of_two_meters(folder):
    """A job: loads a model twice, calls `add` twice on the first, and then `read` on each."""
    used, fresh = (tf.saved_model.load(str(folder)) for _ in range(2))
    for _ in range(2):
        used.signatures["add"](x=tf.constant(1.0))
    return [float(each.signatures["read"]()["total"]) for each in (used, fresh)]


def optimizer(cli, folder):
    """A function that gives the path of the result in `folder`, and the report."""

    def run(model, *flags, name="out"):
        cli("optimize", model, "-o", folder / name, "--report", folder / "r.json", *flags)
        report = json.loads((folder / "r.json").read_text())
        return folder / name, json_format.ParseDict(report, graphfold.Report())

    return run
