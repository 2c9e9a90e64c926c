"""tensorflow_optimizers.py NAME MODEL OUT: optimizes a frozen graph with TensorFlow.

Prints the seconds that reading, optimizing and writing took, without the imports.
"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf
from tensorflow.python.grappler.tf_optimizer import OptimizeGraph
from tensorflow.python.tools.optimize_for_inference_lib import optimize_for_inference

GraphDef = tf.compat.v1.GraphDef
# Those that a graph which is to be saved can take; the others make ops for one device.
PORTABLE_PASSES = ["function", "pruning", "constfold", "arithmetic", "loop", "dependency"]


def with_grappler(graph: GraphDef, outputs: Sequence[str] = ("y",)) -> GraphDef:
    item = tf.compat.v1.MetaGraphDef(graph_def=graph)
    item.collection_def["train_op"].node_list.value.extend(outputs)  # What Grappler must keep.
    options = {"rewrite_options": {"optimizers": PORTABLE_PASSES}}
    return OptimizeGraph(tf.compat.v1.ConfigProto(graph_options=options), item)


def with_optimize_for_inference(graph: GraphDef) -> GraphDef:
    return optimize_for_inference(graph, ["x"], ["y"], tf.float32.as_datatype_enum)


OPTIMIZERS = {"Grappler": with_grappler, "optimize_for_inference": with_optimize_for_inference}


def main() -> None:
    name, model, out = sys.argv[1:]
    began = time.perf_counter()
    optimized = OPTIMIZERS[name](GraphDef.FromString(Path(model).read_bytes()))
    Path(out).write_bytes(optimized.SerializeToString())
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main()
