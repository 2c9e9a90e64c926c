"""serve_minilm.py GRAPHFOLD FOLDER: times all-MiniLM-L6-v2 in TensorFlow, as three SavedModels.

They are the export of Transformers' TensorFlow class, Grappler's result and graphfold's. The first
run downloads the weights from the Hugging Face Hub.
"""

import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from harness import print_table
from serve_models import medians
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow_optimizers import with_grappler
from transformers import TFAutoModel

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SIGNATURE = "serving_default"
# Sentences by tokens.
BATCHES = [(1, 128), (32, 16)]
ANSWERS = 20

Answer = Callable[..., dict[str, tf.Tensor]]


def export(folder: Path) -> Path:
    saved = folder / "saved_model" / "1"
    if not (saved / "fingerprint.pb").exists():
        TFAutoModel.from_pretrained(MODEL).save_pretrained(folder, saved_model=True)
    return saved


def load(folder: Path) -> Answer:
    model = tf.saved_model.load(str(folder))
    return lambda **inputs: model.signatures[SIGNATURE](**inputs)


def frozen_by_grappler(folder: Path) -> Answer:
    model = tf.saved_model.load(str(folder))
    serve = model.signatures[SIGNATURE]
    frozen = convert_variables_to_constants_v2(serve)
    graph = with_grappler(frozen.graph.as_graph_def(), [each.op.name for each in frozen.outputs])
    whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph, name=""), [])
    feeds, fetches = ([each.name for each in ends] for ends in (frozen.inputs, frozen.outputs))
    pruned = whole.prune(feeds, dict(zip(sorted(serve.structured_outputs), fetches, strict=True)))
    return lambda **inputs: pruned(*(inputs[each.op.name] for each in frozen.inputs))


def sentences(shape: tuple[int, int]) -> dict[str, tf.Tensor]:
    tokens = np.random.default_rng(0).integers(1000, 30000, shape, dtype=np.int32)
    mask = np.ones_like(tokens)
    mask[:, -3:] = 0
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
    return {name: tf.constant(value) for name, value in inputs.items()}


def main() -> None:
    program, folder = sys.argv[1], Path(sys.argv[2])
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    original, optimized = export(folder), folder / "optimized"
    shutil.rmtree(optimized, ignore_errors=True)
    subprocess.run([program, "optimize", original, "-o", optimized, "--quiet"], check=True)
    rivals = [load(original), frozen_by_grappler(original), load(optimized)]
    rows = []
    for shape in BATCHES:
        calls = [partial(rival, **sentences(shape)) for rival in rivals]
        expected, *answers = (call() for call in calls)
        before, *seconds = medians(calls, ANSWERS)
        row = ["{} × {}".format(*shape), f"{before * 1e3:.1f} ms"]
        for answer, after in zip(answers, seconds, strict=True):
            error = max(np.abs(answer[key] - value).max() for key, value in expected.items())
            row.append(f"{after * 1e3:.1f} ms ({before / after:.2f}×), off by {error:.0e}")
        rows.append(row)
    print_table(["Sentences × tokens", "Original", "Grappler", "graphfold"], rows)


if __name__ == "__main__":
    main()
