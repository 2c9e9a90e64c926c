"""serving_memory.py python|session FOLDER: loads MiniLM in one way, and prints the cost as JSON.

The session is that of TensorFlow's C++ loader, which TensorFlow Serving uses.
"""

import ctypes
import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from serve_models import medians

SIGNATURE = "serving_default"
TOKENS = np.random.default_rng(0).integers(1000, 30000, (1, 128), dtype=np.int32)
INPUTS = {"input_ids": TOKENS, "attention_mask": TOKENS**0, "token_type_ids": 0 * TOKENS}
ANSWERS = 30


def resident_mib() -> float:
    """What the process holds once malloc has given back all that is free."""
    ctypes.CDLL(None).malloc_trim(0)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize() / (1 << 20)


def in_python(folder: str) -> Callable[[], object]:
    model = tf.saved_model.load(folder)
    tensors = {name: tf.constant(value) for name, value in INPUTS.items()}
    return lambda: model.signatures[SIGNATURE](**tensors)


def in_a_session(folder: str) -> Callable[[], object]:
    sys.path.append(str(Path(__file__).parents[1] / "e2e"))
    from c_loader import CSession

    session = CSession(folder)
    return lambda: session.call(SIGNATURE, **INPUTS)


def main() -> None:
    load = {"python": in_python, "session": in_a_session}[sys.argv[1]]
    # TensorFlow's own start is no part of a model's cost.
    tf.function(lambda x: x @ x)(tf.eye(2))
    idle, began = resident_mib(), time.perf_counter()
    answer = load(sys.argv[2])
    answer()
    seconds = time.perf_counter() - began
    (median,) = medians([answer], ANSWERS)
    print(json.dumps({"load": seconds, "answer": median, "mib": resident_mib() - idle}))


if __name__ == "__main__":
    main()
