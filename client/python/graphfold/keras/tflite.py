"""Converts the inference form to TFLite, and checks that the result computes in integers."""

import logging
import os
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.python.convert_phase import ConverterError
from tensorflow.lite.tools import flatbuffer_utils

from graphfold.errors import ModelError
from graphfold.keras.barriers import with_barriers
from graphfold.keras.forms import Form
from graphfold.model_files import PathLike

_FLOATS = (schema.TensorType.FLOAT16, schema.TensorType.FLOAT32, schema.TensorType.FLOAT64)
_BORDERS = ("QUANTIZE", "DEQUANTIZE")
_MOST_NAMED = 5


def write_tflite(
    form: Form,
    specs: Sequence[Any],
    state: Mapping[str, Any],
    output_names: Sequence[str] | None,
    path: PathLike,
    allow_float: bool,
) -> None:
    if not allow_float:
        _refuse([f"{each.node!r} ({each.op}): {each.reason}" for each in form.report.left_in_float])
    exported = replace(
        form,
        trace=replace(form.trace, annotations=[], losses=[]),
        graph_def=with_barriers(form.graph_def, {each.node for each in form.report.left_in_float}),
    )
    function = exported.bound(specs, state).get_concrete_function()
    with _without_warnings():
        model = flatbuffer_utils.convert_bytearray_to_object(_converted(function, form))
    if not allow_float:
        _refuse(_float_ops(model))
    _check_biases_fit(model)
    _add_signature(model, [spec.name for spec in specs], _names_of(form, output_names))
    content = flatbuffer_utils.convert_object_to_bytearray(model)
    with _without_warnings():
        _check_kernels(content)
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".graphfold-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(content)
        os.replace(draft, path)


@contextmanager
def _without_warnings() -> Iterator[None]:
    """TFLite's are about how it is called, which a user cannot change."""
    logger = logging.getLogger("absl")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logger.setLevel(level)


def _refuse(float_ops: list[str]) -> None:
    if not float_ops:
        return
    lines = float_ops[:_MOST_NAMED]
    if len(float_ops) > _MOST_NAMED:
        lines.append(f"and {len(float_ops) - _MOST_NAMED} more")
    raise ModelError(
        "these ops cannot be int8, so nothing was written. With allow_float=True they stay in "
        "float:" + "".join(f"\n  {line}" for line in lines)
    )


def _converted(function: Any, form: Form) -> bytes:
    """An input or an output of a float op stays in float, since it has no range."""
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if not form.report.left_in_float:
        converter.inference_input_type = converter.inference_output_type = tf.int8
    try:
        return bytes(converter.convert())
    except (ConverterError, ValueError) as error:
        missing = re.search(r"TF Select ops: (.*)", str(error))
        cause = f"it has no op for {missing[1]}" if missing else str(error)
        raise ModelError(f"TFLite cannot convert the model: {cause}") from error


def _float_ops(model: Any) -> list[str]:
    found = []
    for graph in model.subgraphs:
        for op in graph.operators:
            tensors = [graph.tensors[index] for index in (*op.outputs, *op.inputs) if index >= 0]
            if any(tensor.type in _FLOATS for tensor in tensors):
                kind = flatbuffer_utils.opcode_to_name(model, op.opcodeIndex)
                found.append((kind, tensors[0].name.decode().split(";")[0]))
    causes = [each for each in found if each[0] not in _BORDERS] or found
    return [f"{name!r} ({kind}): TFLite's converter left it in float." for kind, name in causes]


def _check_biases_fit(model: Any) -> None:
    """A bias counts in the input's step times the weights', and the converter clips it."""
    for tensor in (each for graph in model.subgraphs for each in graph.tensors):
        content = model.buffers[tensor.buffer].data
        has_steps = tensor.quantization is not None and tensor.quantization.scale is not None
        if tensor.type != schema.TensorType.INT32 or content is None or not has_steps:
            continue
        if np.abs(np.frombuffer(content, np.int32).astype(np.int64)).max() >= tf.int32.max:
            raise ModelError(
                f"the bias {tensor.name.decode().split(';')[0]!r} does not fit an int32, since the "
                "weights or the input of its layer are all near zero. Train on, or skip that layer"
            )


def _names_of(form: Form, output_names: Sequence[str] | None) -> list[str]:
    structure, count = form.trace.structure, len(form.trace.outputs)
    if (
        isinstance(structure, Mapping)
        and len(tf.nest.flatten(structure)) == len(structure) == count
    ):
        return sorted(structure)
    if output_names is not None and len(output_names) == count:
        return list(output_names)
    return [f"output_{index}" for index in range(count)]


def _add_signature(model: Any, input_names: list[str], output_names: list[str]) -> None:
    """The converter would make one only from a SavedModel, and then shuffle inputs and outputs."""

    def entries(names: list[str], indices: Any) -> list[Any]:
        found = [schema.TensorMapT() for _ in names]
        for entry, name, index in zip(found, names, indices, strict=True):
            entry.name, entry.tensorIndex = name, index
        return found

    signature = schema.SignatureDefT()
    signature.signatureKey = "serving_default"
    signature.inputs = entries(input_names, model.subgraphs[0].inputs)
    signature.outputs = entries(output_names, model.subgraphs[0].outputs)
    model.signatureDefs = [signature]


def _check_kernels(content: bytes) -> None:
    resolver = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        tf.lite.Interpreter(
            model_content=content, experimental_op_resolver_type=resolver
        ).allocate_tensors()
    except (RuntimeError, ValueError) as error:
        raise ModelError(f"TFLite cannot run the converted model: {error}") from error
