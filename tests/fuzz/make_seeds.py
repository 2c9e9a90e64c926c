"""usage: make_seeds.py BIN FOLDER. Writes each fuzz target's first inputs to FOLDER/TARGET."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

PIPELINES = [
    "inference fold_affine()",
    'strip_unused_nodes(type=float, shape="1,2") remove_nodes(op=Identity, op=Neg max_inputs=1)',
    'strip_unused_nodes(name=x, type_for_name=int32, shape_for_name="-1,3")',
    "rename_node(old_node_name=read, new_node_name=a/b) round_weights(num_steps=4)",
    "rename_op(old_op_name=Neg, new_op_name=Abs) remove_attribute(attribute_name=T)",
    'set_device(device="/cpu:0", if_default=true) fold_constants(ignore_errors=true)',
]


class Network(tf.Module):
    def __init__(self):
        self.weights = tf.Variable(tf.ones([1, 1, 2, 2]))
        self.scale = tf.Variable([1.0, 2.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 2, 2, 2])])
    def __call__(self, x):
        return tf.nn.conv2d(x, self.weights, 1, "SAME") * self.scale


class Objects(tf.Module):
    """It has an object of each kind: containers, a table, an asset, a constant, a slot, a cycle."""

    def __init__(self, words: Path) -> None:
        self.parts = {"networks": [Network()], "owner": self}
        self.offset = tf.constant([[1.0, 2.0]] * 2)
        self.calls = tf.Variable(0)
        initializer = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
        self.table = tf.lookup.StaticHashTable(initializer, -1)
        self.optimizer = tf.compat.v1.train.MomentumOptimizer(0.1, 0.9)
        self.optimizer.apply_gradients([(tf.ones(2), self.parts["networks"][0].scale)])

    @tf.function(input_signature=[tf.TensorSpec([None, 2, 2, 2])])
    def __call__(self, x: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"y": self.parts["networks"][0](x) + self.offset}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def look_up(self, words: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self.table.lookup(words), self.calls.assign_add(1)


def object_graphs(model: Path, scratch: Path) -> list[bytes]:
    """Saves `model`, and gives its two graphs under the flags of targets/object_graph.cc."""
    (scratch / "words.txt").write_text("a\nb\n")
    objects = Objects(scratch / "words.txt")
    tf.saved_model.save(objects, str(model), signatures=objects.__call__)
    [meta] = SavedModel.FromString((model / "saved_model.pb").read_bytes()).meta_graphs
    variables = str(model / "variables/variables")
    of_checkpoint = tf.train.load_variable(variables, "_CHECKPOINTABLE_OBJECT_GRAPH")
    graphs = [meta.object_graph_def.SerializeToString(), of_checkpoint]
    return [bytes([flags]) + graphs[flags % 2] for flags in range(4)]


def training_graph(fused, resource):
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        v1.Variable(0, name="global_step", use_resource=resource)
        weights, gamma, mean, variance = (
            v1.Variable(tf.ones(shape), use_resource=resource) for shape in ([1, 1, 2, 2], 2, 2, 2)
        )
        z = tf.nn.conv2d(v1.placeholder(tf.float32, [None, 2, 2, 2]), weights, 1, "SAME")
        if fused:
            y, *moments = v1.nn.fused_batch_norm(z, gamma, gamma)
        else:
            moments = tf.nn.moments(z, [0, 1, 2])
            y = tf.nn.batch_normalization(z, *moments, gamma, gamma, 0.001)
        for moving, batch in zip((mean, variance), moments, strict=True):
            v1.add_to_collection("update_ops", v1.assign_sub(moving, (moving - batch) * 0.1))
        tf.nn.relu(y)
        return v1.train.export_meta_graph().SerializeToString()


def checkpoint(scratch):
    tf.raw_ops.SaveV2(
        prefix=str(scratch / "c"),
        tensor_names=["floats", "sliced", "sliced", "strings"],
        shape_and_slices=["", "4 2 0,2:-", "4 2 2,2:-", ""],
        tensors=[tf.ones([4, 2]), tf.ones([2, 2]), tf.zeros([2, 2]), tf.constant(["a", "bc"])],
    )
    shard = (scratch / "c.data-00000-of-00001").read_bytes()
    return bytes([len(shard)]) + shard + (scratch / "c.index").read_bytes()


def samples():
    arrays = [np.ones([2, 3], "f4"), np.ones([2, 2, 2], ">f8", order="F"), np.arange(3)]
    for save in (np.save, np.savez, np.savez_compressed):
        for array in arrays:
            file = io.BytesIO()
            save(file, array)
            yield file.getvalue()


def main(programs, folder, scratch):
    subprocess.run([programs / "write_random_graphs", scratch, "0", "300"], check=True)
    graphs = [(scratch / f"{seed}.pb").read_bytes() for seed in range(300)]
    graphs = [graph for graph in graphs if len(graph) < 4000]
    tf.saved_model.save(Network(), str(folder / "model"))
    seeds = {
        "checkpoint": [checkpoint(scratch)],
        "graph_def": graphs[:20],
        "graph_text": [str(tf.compat.v1.GraphDef.FromString(g)).encode() for g in graphs[:20]],
        "meta_graph": [training_graph(f, r) for f in (False, True) for r in (False, True)],
        "object_graph": object_graphs(folder / "objects", scratch),
        "optimize": graphs,
        "pipeline": [text.encode() for text in PIPELINES],
        "samples": list(samples()),
        "saved_model": [(folder / "model/saved_model.pb").read_bytes()],
    }
    for target, inputs in seeds.items():
        (folder / target).mkdir(exist_ok=True)
        for number, content in enumerate(inputs):
            (folder / target / f"seed{number}").write_bytes(content)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(scratch_folder))
