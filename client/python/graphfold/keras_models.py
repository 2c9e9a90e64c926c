"""Keras 3 and tf_keras models, in memory and in files. Neither is imported until a file asks."""

import importlib
import json
import os
import sys
import zipfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from graphfold.errors import ModelError

_EXTENSIONS = {".keras", ".h5", ".hdf5"}
_HDF5_START = b"\x89HDF"
_ZIP_START = b"PK"


def is_keras_file(model: Any) -> bool:
    if not isinstance(model, str | os.PathLike):
        return False
    return Path(model).suffix.lower() in _EXTENSIONS and not os.path.isdir(model)


def keras_of(model: Any) -> Any:
    """The Keras that `model` is a model of, or None."""
    libraries = (sys.modules.get(name) for name in ("tf_keras", "keras"))
    return next((each for each in libraries if each and isinstance(model, each.Model)), None)


def load_keras_file(path: Path, scratch: Path) -> Any:
    """Keras's safe mode stays on, so a .keras file cannot bring code of its own."""
    # Keras goes by the extension, in lower case, and older versions wrote HDF5 under any name.
    link = scratch / f"model{_extension_by_content(path)}"
    link.symlink_to(path.absolute())
    if find_spec("tensorflow") is None:
        raise ModelError(f"{str(path)!r} is a Keras file, and needs TensorFlow to be installed")
    try:
        is_legacy = _keras_version(link).startswith("2.") and find_spec("tf_keras") is not None
        keras = importlib.import_module("tf_keras" if is_legacy else "keras")
        return keras.models.load_model(str(link), compile=False, safe_mode=True)
    except Exception as error:
        cause = str(error).replace(str(link), str(path))
        raise ModelError(
            f"cannot load {str(path)!r}. If it has Lambda or custom layers and you trust it, or "
            f"holds only weights, load it yourself and pass the model. Keras says: {cause}"
        ) from error


def export_keras_model(model: Any, input_signature: Sequence[Any] | None, folder: Path) -> None:
    keras = keras_of(model)
    if not model.built:
        raise ModelError(
            f"the Keras model {model.name!r} is not built, so it has no weights yet. Pass a model "
            "that starts with keras.Input(shape), or that was called on a batch"
        )
    # Keras would print the endpoints of a folder that is about to go.
    was_interactive = keras.utils.is_interactive_logging_enabled()
    keras.utils.disable_interactive_logging()
    try:
        _export(keras, model, input_signature, str(folder))
    finally:
        if was_interactive:
            keras.utils.enable_interactive_logging()


def keras_input_names(model: Any) -> list[str]:
    """In the order that `predict` takes them. A subclassed model has none."""
    return [tensor.name for tensor in getattr(model, "inputs", None) or ()]


def _export(keras: Any, model: Any, input_signature: Sequence[Any] | None, folder: str) -> None:
    if input_signature is None:
        model.export(folder)
        return
    # A model with several inputs takes them as one argument.
    if 1 < len(input_signature) == len(keras_input_names(model)):
        input_signature = [list(input_signature)]
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", model.__call__, input_signature)
    archive.write_out(folder)


def _extension_by_content(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(_HDF5_START):
        return ".h5"
    if start.startswith(_ZIP_START):
        return ".keras"
    if b"git-lfs" in start:
        raise ModelError(f"{str(path)!r} is a Git LFS pointer; fetch it with `git lfs pull`")
    raise ModelError(f"{str(path)!r} is not a Keras file: it is neither a zip archive nor HDF5")


def _keras_version(file: Path) -> str:
    if file.suffix == ".keras":
        with zipfile.ZipFile(file) as archive:
            return json.loads(archive.read("metadata.json")).get("keras_version", "")
    import h5py

    with h5py.File(file, "r") as content:
        return os.fsdecode(content.attrs.get("keras_version", ""))
