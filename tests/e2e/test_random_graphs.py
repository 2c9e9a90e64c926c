"""Random graphs keep their values in real TensorFlow, which also checks the tests' interpreter.

A result must be right in each setting in which its original is. GRAPHFOLD_SEEDS=FIRST,COUNT chooses
other graphs or more of them.
"""

import os
import subprocess
from collections import Counter
from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf
from tf_settings import GRAPPLER_OFF, SETTINGS, CannotRun, outcomes, run_as_function, run_graph

FIRST, COUNT = map(int, os.environ.get("GRAPHFOLD_SEEDS", "0,40").split(","))
PIPELINES = [
    "inference",
    "fold_affine",
    "fold_old_batch_norms fold_batch_norms push_mul_into_conv",
    "expand_batch_norms fold_constants",
    "lower_batch_norms inline_functions fold_branches remove_identities",
]
# As a share of an output's largest value, by the coarsest type on the way to it.
TOLERANCES = {tf.bfloat16: 1e-1, tf.float16: 2e-2, tf.float32: 1e-4, tf.float64: 1e-10}


def read(path):
    return tf.GraphDef.FromString(path.read_bytes())


def values_under(prefix, graph):
    return {
        node.name.removeprefix(prefix): tf.make_ndarray(node.attr["value"].tensor)
        for node in graph.node
        if node.name.startswith(prefix)
    }


def running(graph, feeds, fetches, run=run_graph):
    tensors = {f"{name}:0": value for name, value in feeds.items()}
    return partial(run, graph, {name: f"{name}:0" for name in fetches}, tensors)


def weights_of(graph):
    """Fed, they are as opaque to Grappler as the variables of a model that is not yet frozen."""
    constants = (node for node in graph.node if node.op == "Const" and not node.input)
    return {
        node.name: tf.make_ndarray(node.attr["value"].tensor)
        for node in constants
        if node.attr["value"].tensor.tensor_shape.dim
        and tf.as_dtype(node.attr["dtype"].type).is_floating
    }


def tolerance_of(output, graph):
    nodes = {node.name: node for node in graph.node}
    reached, pending = set(), [output]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            pending += (each.split(":")[0] for each in nodes[name].input if each[0] != "^")
    types = {value.type for name in reached for value in nodes[name].attr.values()}
    return max((t for dtype, t in TOLERANCES.items() if dtype.as_datatype_enum in types), default=0)


def difference(expected, actual, graph):
    if isinstance(actual, CannotRun):
        return str(actual)
    for name in expected:
        want, got = np.asarray(expected[name]), np.asarray(actual[name])
        if (want.dtype, want.shape) != (got.dtype, got.shape):
            return f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        want, got = want.astype(np.float64), got.astype(np.float64)
        bound = tolerance_of(name, graph) * max(np.abs(want).max(), 1)
        if not np.allclose(got, want, rtol=0, atol=bound):
            return f"{name} is off by {np.abs(got - want).max()} of {np.abs(want).max()}"
    return None


def is_right(setting, job, expected, graph):
    return not difference(expected, outcomes(job, [setting])[setting], graph)


def faults_of(path, cli, counts):
    graph, values = read(path), read(path.with_suffix(".values.pb"))
    feeds, interpreted = values_under("feed/", values), values_under("fetch/", values)
    frozen = running(graph, feeds, interpreted)
    try:
        expected = GRAPPLER_OFF.run(frozen)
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
        # Only `inference` freezes, and so answers for a model that had variables.
        is_whole = passes == "inference"
        inputs = [feeds, weights_of(graph) | feeds] if is_whole else [feeds]
        for run in [run_graph, run_as_function] if is_whole else [run_graph]:
            originals = [running(graph, each, expected, run) for each in inputs]
            for setting, actual in outcomes(running(result, feeds, expected, run)).items():
                fault = difference(expected, actual, graph)
                if not fault:
                    counts[f"right by {run.__name__} with {setting}"] += 1
                elif any(is_right(setting, job, expected, graph) for job in originals):
                    yield f"{passes}, {run.__name__}, {setting}", fault
                else:
                    counts[f"wrong like their original with {setting}"] += 1


def test_random_graphs_keep_their_values(cli, graphfold_program, tmp_path):
    maker = graphfold_program.with_name("write_random_graphs")
    subprocess.run([maker, tmp_path, str(FIRST), str(COUNT)], check=True)
    counts = Counter()
    faults = [
        f"seed {seed}, {culprit}: {fault}"
        for seed in range(FIRST, FIRST + COUNT)
        for culprit, fault in faults_of(tmp_path / f"{seed}.pb", cli, counts)
        if fault
    ]
    print(dict(counts))
    assert not faults, "\n".join(faults)
    assert counts["graphs"] > COUNT / 2
    assert counts["changed results"] > COUNT
    for setting in SETTINGS:
        assert counts[f"right by run_graph with {setting}"] > COUNT / 2
        assert counts[f"right by run_as_function with {setting}"] > COUNT / 4
