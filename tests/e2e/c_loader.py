"""Loads a SavedModel through TensorFlow's C API, which is the loader of TensorFlow Serving."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import numpy as np
import tensorflow as tf


class _Output(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


class _Buffer(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("length", c_size_t), ("free", c_void_p)]


_RESULT_TYPES = {
    "TF_NewBuffer": POINTER(_Buffer),
    "TF_Message": c_char_p,
    "TF_Dim": c_int64,
    "TF_TensorByteSize": c_size_t,
    **dict.fromkeys(["TF_GetCode", "TF_NumDims", "TF_TensorType"], c_int),
}


@cache
def _library():
    return ctypes.CDLL(str(Path(tf.__file__).parent / "libtensorflow_cc.so.2"))


def _c(name, *arguments):
    function = getattr(_library(), name)
    function.restype = _RESULT_TYPES.get(name, c_void_p)
    result = function(*arguments)
    return c_void_p(result) if function.restype is c_void_p else result


def _checked(name, *arguments):
    status = _c("TF_NewStatus")
    result = _c(name, *arguments, status)
    if _c("TF_GetCode", status):
        raise ValueError(_c("TF_Message", status).decode())
    return result


def _tensor_of(array):
    sizes = (c_int64 * array.ndim)(*array.shape)
    dtype = tf.as_dtype(array.dtype).as_datatype_enum
    tensor = _c("TF_AllocateTensor", dtype, sizes, array.ndim, c_size_t(array.nbytes))
    ctypes.memmove(_c("TF_TensorData", tensor), array.tobytes(), array.nbytes)
    return tensor


def _array_of(tensor):
    shape = [_c("TF_Dim", tensor, axis) for axis in range(_c("TF_NumDims", tensor))]
    content = ctypes.string_at(_c("TF_TensorData", tensor), _c("TF_TensorByteSize", tensor))
    dtype = tf.as_dtype(_c("TF_TensorType", tensor)).as_numpy_dtype
    return np.frombuffer(content, dtype).reshape(shape)


class CSession:
    """Takes and gives arrays of numbers."""

    def __init__(self, folder):
        self._graph, meta = _c("TF_NewGraph"), _c("TF_NewBuffer")
        options, tags = _c("TF_NewSessionOptions"), (c_char_p * 1)(b"serve")
        arguments = (options, None, bytes(Path(folder)), tags, 1, self._graph, meta)
        self._session = _checked("TF_LoadSessionFromSavedModel", *arguments)
        content = ctypes.string_at(meta.contents.data, meta.contents.length)
        _c("TF_DeleteBuffer", meta)
        # Copies, so that the graph's bytes are not kept alive.
        self._signatures = {
            key: [
                {name: info.name for name, info in ends.items()} for ends in (s.inputs, s.outputs)
            ]
            for key, s in tf.compat.v1.MetaGraphDef.FromString(content).signature_def.items()
        }

    def call(self, key, /, **inputs):
        feeds, fetches = self._signatures[key]
        given = (c_void_p * len(inputs))(*map(_tensor_of, map(np.asarray, inputs.values())))
        taken = (c_void_p * len(fetches))()
        feeding = (self._outputs(map(feeds.get, inputs)), given, len(given))
        fetching = (self._outputs(fetches.values()), taken, len(taken))
        _checked("TF_SessionRun", self._session, None, *feeding, *fetching, None, 0, None)
        arrays = [_array_of(c_void_p(tensor)) for tensor in taken]
        for tensor in [*given, *taken]:
            _c("TF_DeleteTensor", c_void_p(tensor))
        return dict(zip(fetches, arrays, strict=True))

    def _outputs(self, names):
        outputs = [
            _Output(_c("TF_GraphOperationByName", self._graph, node.encode()), int(port))
            for node, port in (name.split(":") for name in names)
        ]
        return (_Output * len(outputs))(*outputs)
