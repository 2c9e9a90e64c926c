"""Trains the MetaGraphs of training_nets, in several of TensorFlow's settings in step."""

import itertools
import os
import weakref
from functools import cached_property, partial

import numpy as np
import tensorflow.compat.v1 as tf
from tf_settings import GRAPPLER_OFF, SETTINGS, in_every_setting, session

_numbers = itertools.count()
# By number: each Running of the tests' process, and in a child its _Session.
_running = weakref.WeakValueDictionary()
_sessions = {}


class Running:
    """A MetaGraph in a session of each setting, with its variables initialized.

    Each call is made in all of them. It gives the first one's values, and the others must agree.
    """

    def __init__(self, meta_graph, settings=SETTINGS, tolerance=1e-4):
        self._meta_graph, self._settings, self._tolerance = meta_graph, settings, tolerance
        self._number = next(_numbers)
        _running[self._number] = self
        in_every_setting(partial(_open, self._number, meta_graph, set(_running)), settings)

    @cached_property
    def graph(self):
        return graph_of(self._meta_graph)

    def run(self, fetches, x):
        """`fetches` is a tensor's name, or a dict of them."""
        if isinstance(fetches, str):
            return self.run({fetches: fetches}, x)[fetches]
        return self._agreed(_Session.run, fetches, x)

    def values(self):
        return self._agreed(_Session.values)

    def assign(self, values):
        self._call(_Session.assign, values)

    def save(self, prefix, saver_index=None):
        """`saver_index` picks one of the collection "savers"."""
        return self._call(_Session.save, prefix, saver_index)[self._settings[0]]

    def restore(self, checkpoint):
        self._call(_Session.restore, checkpoint)

    def update_averages(self, x):
        self._call(_Session.update_averages, x)

    def output_and_gradients(self, x):
        return self._agreed(_Session.output_and_gradients, x)

    def _call(self, method, *arguments):
        return in_every_setting(partial(_apply, self._number, method, *arguments), self._settings)

    def _agreed(self, method, *arguments):
        (_, first), *others = self._call(method, *arguments).items()
        for setting, values in others:
            assert_close(values, first, self._tolerance, f"{setting}: ")
        return first


def reference(meta_graph):
    """For a graph that graphfold has not touched, whose values are the right ones."""
    return Running(meta_graph, [GRAPPLER_OFF])


def graph_of(meta_graph):
    with tf.Graph().as_default() as graph:
        tf.train.import_meta_graph(meta_graph)
    return graph


def variable_names(meta_graph):
    variables = graph_of(meta_graph).get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    return {each.op.name for each in variables}


def uninitialized_after_each(meta_graph, initializers):
    """A job: runs the ops `initializers`, and gives the variables that each leaves unset."""
    with session() as running:
        tf.train.import_meta_graph(meta_graph)
        report = tf.report_uninitialized_variables()
        left = []
        for name in initializers:
            running.run(name)
            left.append(list(running.run(report)))
        return left


def assert_close(actual, expected, tolerance=1e-4, where=""):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, tolerance, tolerance, err_msg=where + name)


class _Session:
    """What a Running is in a child."""

    def __init__(self, meta_graph):
        self.session = session()
        self.graph = self.session.graph
        with self.graph.as_default():
            self.saver = tf.train.import_meta_graph(meta_graph)
            self.variables = {each.op.name: each for each in tf.global_variables()}
            self.session.run(tf.global_variables_initializer())

    def run(self, fetches, x):
        return self.session.run(fetches, {"x:0": x})

    def values(self):
        return self.session.run(self.variables)

    def assign(self, values):
        initializers = {name: self.variables[name].initializer for name in values}
        feeds = {initializers[name].inputs[1]: value for name, value in values.items()}
        self.session.run(list(initializers.values()), feeds)

    def save(self, prefix, saver_index):
        saver = self.saver if saver_index is None else tf.get_collection("savers")[saver_index]
        # The children save at the same time, so each has a prefix of its own.
        return saver.save(self.session, f"{prefix}-{os.getpid()}", write_meta_graph=False)

    def restore(self, checkpoint):
        self.saver.restore(self.session, checkpoint)

    def update_averages(self, x):
        self.run(tf.get_collection(tf.GraphKeys.UPDATE_OPS), x)

    def output_and_gradients(self, x):
        return self.run(self._output_and_gradients, x)

    @cached_property
    def _output_and_gradients(self):
        y = self.graph.get_tensor_by_name("y:0")
        learned = tf.trainable_variables()
        slopes = tf.gradients(tf.reduce_mean(tf.square(y - 1)), learned)
        return {"y": y} | {v.op.name: g for v, g in zip(learned, slopes, strict=True)}


def _open(number, meta_graph, numbers_in_use):
    for unused in _sessions.keys() - numbers_in_use:
        _sessions.pop(unused).session.close()
    _sessions[number] = _Session(meta_graph)


def _apply(number, method, *arguments):
    with _sessions[number].graph.as_default():
        return method(_sessions[number], *arguments)
