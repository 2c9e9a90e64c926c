"""Random graphs keep their values in real TensorFlow, which also checks the tests' interpreter.

GRAPHFOLD_SEEDS=FIRST,COUNT chooses other graphs or more of them.
"""

import itertools
import multiprocessing
import os
import subprocess
from collections import Counter
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

FIRST, COUNT = map(int, os.environ.get("GRAPHFOLD_SEEDS", "0,40").split(","))
PIPELINES = [
    "inference",
    "fold_affine",
    "fold_old_batch_norms fold_batch_norms push_mul_into_conv",
    "expand_batch_norms fold_constants",
    "lower_batch_norms inline_functions fold_branches remove_identities",
]
# As a share of an output's largest value, by the coarsest type in the graph.
TOLERANCES = {tf.bfloat16: 1e-1, tf.float16: 2e-2, tf.float32: 1e-4, tf.float64: 1e-10}


def read(path):
    return tf.GraphDef.FromString(path.read_bytes())


def values_under(prefix, graph):
    return {
        node.name.removeprefix(prefix): tf.make_ndarray(node.attr["value"].tensor)
        for node in graph.node
        if node.name.startswith(prefix)
    }


class CannotRun(Exception):
    pass


def without_optimizers(graph, config):
    """A function that TensorFlow does not inline is optimized, and a few come out wrong."""
    bodies = (function.node_def for function in graph.library.function)
    for node in itertools.chain(graph.node, *bodies):
        if node.op.endswith("PartitionedCall"):
            node.attr["config_proto"].s = config.SerializeToString()
        elif node.op in ("If", "StatelessIf"):
            node.attr["_lower_using_switch_merge"].b = True
    return graph


def run(graph, feeds, fetches):
    config = tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    try:
        with tf.Graph().as_default(), tf.Session(config=config) as session:
            tf.import_graph_def(without_optimizers(tf.GraphDef.FromString(graph), config), name="")
            return session.run(
                {name: name + ":0" for name in fetches},
                {name + ":0": value for name, value in feeds.items()},
            )
    except (tf.errors.OpError, ValueError) as error:
        raise CannotRun(str(error)[:400]) from None


class TensorFlowProcess:
    """Runs graphs in a child process, since TensorFlow aborts on a few odd ones."""

    def __init__(self):
        self._start()

    def _start(self):
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def run(self, graph, feeds, fetches):
        try:
            return self.pool.submit(run, graph.SerializeToString(), feeds, list(fetches)).result()
        except BrokenProcessPool:
            self._start()
            raise CannotRun("TensorFlow aborts") from None


@pytest.fixture
def tensorflow():
    process = TensorFlowProcess()
    yield process
    process.pool.shutdown()


def difference(expected, actual, graph):
    types = {value.type for node in graph.node for value in node.attr.values()}
    tolerance = next(t for dtype, t in TOLERANCES.items() if dtype.as_datatype_enum in types)
    for name in expected:
        want, got = np.asarray(expected[name]), np.asarray(actual[name])
        if (want.dtype, want.shape) != (got.dtype, got.shape):
            return f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        want, got = want.astype(np.float64), got.astype(np.float64)
        if not np.allclose(got, want, rtol=0, atol=tolerance * max(np.abs(want).max(), 1)):
            return f"{name} is off by {np.abs(got - want).max()} of {np.abs(want).max()}"
    return None


def faults_of(path, cli, tensorflow, counts):
    graph, values = read(path), read(path.with_suffix(".values.pb"))
    feeds, interpreted = values_under("feed/", values), values_under("fetch/", values)
    try:
        expected = tensorflow.run(graph, feeds, interpreted)
    except CannotRun:
        # On a CPU, TensorFlow lacks many ops for channels-first data and for 16-bit types.
        counts["graphs that TensorFlow cannot run"] += 1
        return
    counts["graphs"] += 1
    yield "the interpreter", difference(expected, interpreted, graph)
    out = path.with_suffix(".out.pb")
    ends = ["--inputs", ",".join(feeds), "--outputs", ",".join(expected)]
    for passes in PIPELINES:
        cli("optimize", path, "-o", out, "--passes", passes, *ends)
        if (result := read(out)) == graph:
            continue
        counts["changed results"] += 1
        try:
            yield passes, difference(expected, tensorflow.run(result, feeds, expected), graph)
        except CannotRun as error:
            yield passes, str(error)


def test_random_graphs_keep_their_values(cli, graphfold_program, tensorflow, tmp_path):
    maker = graphfold_program.with_name("write_random_graphs")
    subprocess.run([maker, tmp_path, str(FIRST), str(COUNT)], check=True)
    counts = Counter()
    faults = [
        f"seed {seed}, {culprit}: {fault}"
        for seed in range(FIRST, FIRST + COUNT)
        for culprit, fault in faults_of(tmp_path / f"{seed}.pb", cli, tensorflow, counts)
        if fault
    ]
    print(dict(counts))
    assert not faults, "\n".join(faults)
    assert counts["graphs"] > COUNT / 2
    assert counts["changed results"] > COUNT
