"""serve_models.py BEFORE AFTER: times two frozen graphs in TensorFlow, in turns.

Prints the median seconds to load each and to answer with it, as JSON.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

LOADS = 3
ANSWERS = 100
IMAGE = np.random.default_rng(0).random((1, 224, 224, 3), dtype="f")


def load(model: str) -> Callable[[], object]:
    """Includes one answer, since TensorFlow optimizes a graph when it first runs."""
    graph = tf.Graph()
    with graph.as_default():
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(model).read_bytes()), name="")
    answer = partial(tf.compat.v1.Session(graph=graph).run, "y:0", {"x:0": IMAGE})
    answer()
    return answer


def medians(rivals: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    seconds: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds):
        for work, times in zip(rivals, seconds, strict=True):
            began = time.perf_counter()
            work()
            times.append(time.perf_counter() - began)
    return [statistics.median(times) for times in seconds]


def main() -> None:
    models = sys.argv[1:]
    answers = medians([load(model) for model in models], ANSWERS)
    loads = medians([partial(load, model) for model in models], LOADS)
    print(json.dumps({"load": loads, "answer": answers}))


if __name__ == "__main__":
    main()
