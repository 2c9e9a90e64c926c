"""quantize_resnet.py make|measure FOLDER [MODEL...]: the TensorFlow side of the int8 benchmark.

`make` freezes microsoft/resnet-50 from the Hugging Face Hub as float.pb, and saves samples.npz.
`measure` prints, as JSON, how each model compares with that one on crops of other photos.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from serve_models import medians
from skimage import data
from sklearn.datasets import load_sample_images
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

SIDE = 224
# What the network was trained with.
MEANS = np.array([0.485, 0.456, 0.406])
DEVIATIONS = np.array([0.229, 0.224, 0.225])
ANSWERS = 31


def crops(photos: list[np.ndarray], count: int) -> np.ndarray:
    """Each photo's crops lie together, so that those which graphfold holds back are of the last."""
    random = np.random.default_rng(0)
    found = []
    for photo in photos:
        for _ in range(count // len(photos)):
            side = int(min(photo.shape[:2]) * random.uniform(0.5, 1))
            top, left = (random.integers(size - side + 1) for size in photo.shape[:2])
            square = tf.image.resize(photo[top : top + side, left : left + side], (SIDE, SIDE))
            found.append((square.numpy() / 255 - MEANS) / DEVIATIONS)
    return np.array(found, "f").transpose(0, 3, 1, 2)


def make(folder: Path) -> None:
    from transformers import TFResNetForImageClassification

    model = TFResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    serve = tf.function(lambda x: tf.identity(model(x, training=False).logits, name="y"))
    concrete = serve.get_concrete_function(tf.TensorSpec([1, 3, SIDE, SIDE]))
    graph = convert_variables_to_constants_v2(concrete).graph.as_graph_def()
    photos = [*load_sample_images().images, data.astronaut(), data.coffee()]
    np.savez(folder / "samples.npz", x=crops(photos, 16))
    (folder / "float.pb").write_bytes(graph.SerializeToString())


def load(model: Path) -> Callable[[np.ndarray], np.ndarray]:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(model.read_bytes()), name="")
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=1, inter_op_parallelism_threads=1
    )
    session = tf.compat.v1.Session(graph=graph, config=config)
    return lambda picture: session.run("y:0", {"x:0": picture[None]})[0]


def measure(folder: Path, *models: str) -> None:
    pictures = crops([data.chelsea(), data.rocket(), data.stereo_motorcycle()[0]], 24)
    rivals = [load(Path(each)) for each in (folder / "float.pb", *models)]
    exact, *answers = (np.array([rival(each) for each in pictures]) for rival in rivals)
    before, *times = medians([partial(rival, pictures[0]) for rival in rivals], ANSWERS)
    figures = [
        {
            "seconds": seconds,
            "gain": before / seconds,
            "sqnr": 10 * np.log10(np.square(exact).sum() / np.square(exact - noisy).sum()).item(),
            "kept": np.mean(exact.argmax(-1) == noisy.argmax(-1)),
        }
        for noisy, seconds in zip(answers, times, strict=True)
    ]
    print(json.dumps(figures))


if __name__ == "__main__":
    verbs: dict[str, Callable[..., None]] = {"make": make, "measure": measure}
    verbs[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
