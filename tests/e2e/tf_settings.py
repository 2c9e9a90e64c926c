"""Runs models in TensorFlow in each of the three settings that a result must be right in.

TensorFlow chooses oneDNN once for each process, and aborts on a few graphs. So each setting has a
child process, which lives until the tests end or it crashes.

    before = partial(run_graph, graph_def, "y:0", {"x:0": x})
    after = partial(run_graph, tmp_path / "out.pb", "y:0", {"x:0": x})
    assert_same_values(before, after)       # In every setting.
    values = in_every_setting(after)        # By setting.
    value = ONEDNN.run(after)               # Raises CannotRun.

A job is any function that takes no arguments and can be pickled. In it, `session()` and eager calls
follow the setting. This module imports TensorFlow only in jobs, once oneDNN has been chosen.
"""

import itertools
import multiprocessing
import os
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

import numpy as np

# Set in each child.
_uses_grappler = None


class CannotRun(Exception):
    """TensorFlow refused the model, or crashed on it."""


class Setting:
    def __init__(self, name, grappler, onednn):
        self.name, self.grappler, self.onednn = name, grappler, onednn
        self._pool = None

    def __repr__(self):
        return self.name

    def run(self, job):
        return self.start(job)()

    def start(self, job):
        """Returns a function that waits for the job's result."""
        if self._pool is None:
            context = multiprocessing.get_context("spawn")
            self._pool = ProcessPoolExecutor(1, context, _enter, (self.grappler, self.onednn))
        future = self._pool.submit(_run_job, job)

        def result():
            try:
                return future.result()
            except BrokenProcessPool:
                self._pool = None
                raise CannotRun("TensorFlow aborts") from None

        return result


# Only oneDNN runs channels-first ops on a CPU, so the setting that judges the arithmetic has it.
GRAPPLER_OFF = Setting("Grappler off", grappler=False, onednn=True)
ONEDNN = Setting("Grappler with oneDNN", grappler=True, onednn=True)
NO_ONEDNN = Setting("Grappler without oneDNN", grappler=True, onednn=False)
SETTINGS = (GRAPPLER_OFF, ONEDNN, NO_ONEDNN)


def outcomes(job, settings=SETTINGS):
    """The job's result or its CannotRun, by setting. The settings run side by side."""
    found = {}
    for setting, result in [(each, each.start(job)) for each in settings]:
        try:
            found[setting] = result()
        except CannotRun as error:
            found[setting] = error
    return found


def in_every_setting(job, settings=SETTINGS):
    """The job's result, by setting. It must run in each."""
    found = outcomes(job, settings)
    failures = [f"{each}: {why}" for each, why in found.items() if isinstance(why, CannotRun)]
    assert not failures, "\n".join(failures)
    return found


def assert_same_values(before, after, tolerance=1e-4, settings=SETTINGS):
    """In each setting, the job `after` must give what `before` gives with Grappler off.

    A test whose original cannot run in some setting leaves that out of `settings`.
    """
    assert_values(after, GRAPPLER_OFF.run(before), tolerance, settings)


def assert_values(job, expected, tolerance=1e-4, settings=SETTINGS):
    """`tolerance` is a share of each array's largest magnitude."""
    faults = [
        f"{setting}: {fault}"
        for setting, actual in outcomes(job, settings).items()
        if (fault := difference(expected, actual, tolerance))
    ]
    assert not faults, "\n".join(faults)


def difference(expected, actual, tolerance):
    """What is wrong with `actual`, or None. It is an array, a dict of them or a CannotRun."""
    if isinstance(actual, CannotRun):
        return str(actual)
    if isinstance(expected, dict):
        if expected.keys() != actual.keys():
            return f"the outputs are {sorted(actual)}, not {sorted(expected)}"
        faults = ((key, difference(expected[key], actual[key], tolerance)) for key in expected)
        return next((f"{key}: {fault}" for key, fault in faults if fault), None)
    want, got = np.asarray(expected), np.asarray(actual)
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return f"{got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    if "float" not in want.dtype.name:
        return None if np.array_equal(want, got) else f"{got}, not {want}"
    want, got = want.astype(np.float64), got.astype(np.float64)
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    if np.allclose(got, want, rtol=0, atol=tolerance * largest, equal_nan=True):
        return None
    return f"off by {np.abs(got - want).max()} of {largest}"


def run_graph(graph, fetches, feeds):
    """A job. `graph` is a GraphDef or the path of one, and the rest goes to Session.run."""
    import tensorflow.compat.v1 as tf

    if isinstance(graph, Path):
        graph = tf.GraphDef.FromString(graph.read_bytes())
    if not _uses_grappler:
        _keep_grappler_out_of_functions(graph)
    with session() as running:
        tf.import_graph_def(graph, name="")
        return running.run(fetches, feeds)


def run_as_function(graph, fetches, feeds):
    """A job like run_graph. Here Grappler knows the shapes of the feeds, and fuses more."""
    import tensorflow as tf

    def imported(tensors):
        results = tf.graph_util.import_graph_def(graph, tensors, list(fetches.values()), name="")
        return dict(zip(fetches, results, strict=True))

    results = tf.function(imported, autograph=False)(tf.nest.map_structure(tf.constant, feeds))
    return {name: value.numpy() for name, value in results.items()}


def call_as_serving(folder, key, /, **inputs):
    """A job: calls a SavedModel's signature in a session, as TensorFlow Serving does."""
    import tensorflow.compat.v1 as tf

    config = _config()
    # A call that is not inlined runs Grappler on its function, whatever the session says.
    config.graph_options.optimizer_options.do_function_inlining = not _uses_grappler
    with tf.Session(graph=tf.Graph(), config=config) as running:
        signature = tf.saved_model.load(running, ["serve"], str(folder)).signature_def[key]
        return running.run(
            {name: info.name for name, info in signature.outputs.items()},
            {signature.inputs[name].name: value for name, value in inputs.items()},
        )


def call_as_tf2(folder, key, /, **inputs):
    """A job: calls a SavedModel's signature through tf.saved_model.load."""
    import tensorflow as tf

    loaded = tf.saved_model.load(str(folder))
    results = loaded.signatures[key](**{name: tf.constant(each) for name, each in inputs.items()})
    return {name: value.numpy() for name, value in results.items()}


def session():
    """In a job, a session of the setting on a new graph."""
    import tensorflow.compat.v1 as tf

    return tf.Session(graph=tf.Graph(), config=_config())


def _config():
    import tensorflow.compat.v1 as tf

    assert _uses_grappler is not None, "a job runs through a Setting"
    config = tf.ConfigProto(allow_soft_placement=True)
    if not _uses_grappler:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return config


def _keep_grappler_out_of_functions(graph):
    """A function that TensorFlow does not inline is optimized, and a few come out wrong."""
    bodies = (function.node_def for function in graph.library.function)
    for node in itertools.chain(graph.node, *bodies):
        if node.op.endswith("PartitionedCall"):
            node.attr["config_proto"].s = _config().SerializeToString()
        elif node.op in ("If", "StatelessIf"):
            node.attr["_lower_using_switch_merge"].b = True


def _enter(grappler, onednn):
    global _uses_grappler
    _uses_grappler = grappler
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(onednn))
    import tensorflow as tf

    # The models are small, and the three children share the cores.
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    if not grappler:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})


def _run_job(job):
    import tensorflow as tf

    try:
        return job()
    except (tf.errors.OpError, ValueError) as error:
        # A failed run's own message is mostly the stack of the graph's import.
        cause = error.__context__ if isinstance(error.__context__, tf.errors.OpError) else error
        raise CannotRun(str(cause)[:600]) from None
