"""Optimizes SavedModels, and runs them in both of TensorFlow's loaders."""

import json
from collections import Counter

import numpy as np
import tensorflow as tf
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


def call_as_tf2(folder, key, **inputs):
    loaded = tf.saved_model.load(str(folder))
    results = loaded.signatures[key](**{name: tf.constant(each) for name, each in inputs.items()})
    return {name: value.numpy() for name, value in results.items()}


def call_as_serving(folder, key, **inputs):
    with tf1.Session(graph=tf.Graph()) as session:
        signature = tf1.saved_model.load(session, ["serve"], str(folder)).signature_def[key]
        return session.run(
            {name: info.name for name, info in signature.outputs.items()},
            {signature.inputs[name].name: value for name, value in inputs.items()},
        )


def assert_same_answers(before, after, key, **inputs):
    expected = call_as_serving(before, key, **inputs)
    for call in (call_as_tf2, call_as_serving):
        actual = call(after, key, **inputs)
        assert actual.keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(actual[name], value, rtol=1e-4, atol=1e-5)


def optimizer(cli, folder):
    """A function that gives the path of the result in `folder`, and the report."""

    def run(model, *flags, name="out"):
        cli("optimize", model, "-o", folder / name, "--report", folder / "r.json", *flags)
        report = json.loads((folder / "r.json").read_text())
        return folder / name, json_format.ParseDict(report, graphfold.Report())

    return run
