"""Models as files and folders, by the same rules as the `graphfold` program."""

import os
import re
from functools import partial
from pathlib import Path

from graphfold.destination import cannot_write, check_destination, write_file, write_folder
from graphfold.errors import ModelError
from graphfold.parts import GRAPH_PART, Parcel, Part, files_of
from graphfold.saved_model_layout import (
    ASSET_FOLDERS,
    CHECKPOINT_PREFIX,
    CHECKPOINT_SUFFIX,
    GRAPH_FILES,
    OWN_FILES,
    companion_files,
    graph_file_in,
)
from graphfold.v1.model_pb2 import (
    GRAPH_DEF,
    GRAPH_DEF_TEXT,
    META_GRAPH_DEF,
    SAVED_MODEL,
    ModelFormat,
)

PathLike = str | os.PathLike[str]

_FORMATS = {".pb": GRAPH_DEF, ".pbtxt": GRAPH_DEF_TEXT, ".meta": META_GRAPH_DEF}
_KERAS_EXTENSIONS = {".keras", ".h5", ".hdf5"}
# A result under such a name would pass for what it is not.
_FOREIGN_EXTENSIONS = {
    *(".tflite", ".lite", ".onnx", ".ort", ".json", ".mlmodel", ".mlpackage"),
    *(".pt", ".pth", ".safetensors", ".gguf", ".engine", ".trt", ".uff"),
    *(".ckpt", ".index", ".npz", ".npy", ".html", ".htm"),
    *(".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar"),
}
_LOST_CHECKPOINT = (
    "The result replaced the model that it was made from, whose own checkpoint is gone. "
    "To train that model further, keep a copy or give another destination."
)


def locate(path: Path) -> tuple[ModelFormat, Path]:
    """The format of the model at `path`, and its file or folder."""
    if path.is_dir():
        if graph_file_in(path) is None:
            hint = _version_hint(path)
            raise ModelError(f"{str(path)!r} is not a SavedModel: it has no saved_model.pb{hint}")
        return SAVED_MODEL, path
    if path.suffix.lower() in _KERAS_EXTENSIONS:
        raise ModelError(
            f"{str(path)!r} is a Keras file, which holds no TensorFlow graph. Export it with "
            "keras.models.load_model(FILE).export(FOLDER), and give that folder"
        )
    if path.name in GRAPH_FILES and _starts_like_saved_model(path):
        return SAVED_MODEL, path.parent
    return _FORMATS.get(path.suffix.lower(), GRAPH_DEF), path


def pack_path(path: Path, typed_destination: PathLike) -> Parcel:
    model_format, path = locate(path)
    is_folder = model_format == SAVED_MODEL
    parts = _saved_model_parts(path) if is_folder else [Part.of_file(GRAPH_PART, path)]
    output_format = _output_format(typed_destination, model_format)
    destination = Path(typed_destination)
    if output_format != SAVED_MODEL:
        check_destination(destination, writes_folder=False)
        return Parcel(model_format, parts, output_format, partial(write_file, destination))
    parts += [Part.of_file(file.name, file) for file in companion_files(path)]
    check_destination(destination, True, [part.name for part in parts])
    is_in_place = destination.exists() and destination.samefile(path)
    replaced = {part.name for part in parts} if is_in_place else set()
    notes = [_LOST_CHECKPOINT] if f"{CHECKPOINT_PREFIX}.index" in replaced else []
    write = partial(write_folder, destination, replaced)
    return Parcel(model_format, parts, output_format, write, notes=notes)


def checkpoint_beside(model: PathLike) -> Path | None:
    """The checkpoint that was saved with a .meta file."""
    prefix, extension = os.path.splitext(model)
    return (
        Path(prefix) if extension.lower() == ".meta" and os.path.exists(prefix + ".index") else None
    )


def files_that_go_with(model: PathLike) -> list[Path]:
    """Those that no result may overwrite, whether or not a call reads them."""
    model_format, path = locate(Path(model))
    if model_format == SAVED_MODEL:
        return [each for each in path.rglob("*") if _is_own_file(each, path)]
    prefix = checkpoint_beside(path)
    return files_of(checkpoint_parts(prefix, "")) if prefix else []


def _is_own_file(file: Path, folder: Path) -> bool:
    return re.fullmatch(OWN_FILES, file.relative_to(folder).as_posix()) is not None


def checkpoint_prefix(typed: PathLike) -> Path:
    """A shell completes a prefix to the name of one of its files, so those count too."""
    prefix = re.sub(rf"({CHECKPOINT_SUFFIX}|\.meta)$", "", os.fspath(typed))
    if not os.path.exists(prefix + ".index"):
        raise ModelError(
            f"there is no checkpoint {os.fspath(typed)!r}: give the path of its .index file "
            "without that ending, such as train/model.ckpt-1000"
        )
    return Path(prefix)


def checkpoint_parts(prefix: Path, part_prefix: str) -> list[Part]:
    pattern = re.compile(f"{re.escape(prefix.name)}({CHECKPOINT_SUFFIX})")
    return [
        Part.of_file(part_prefix + match[1], file)
        for file in sorted(prefix.parent.glob("*"))
        if (match := pattern.fullmatch(file.name))
    ]


def _version_hint(folder: Path) -> str:
    """TensorFlow Serving keeps versions in numbered folders, and serves the highest."""

    def version(child: Path) -> tuple[int, str]:
        return int(child.name) if child.name.isdecimal() else -1, child.name

    models = [each for each in folder.iterdir() if os.path.exists(each / GRAPH_FILES[0])]
    return f"; did you mean {str(max(models, key=version))!r}?" if models else ""


def _starts_like_saved_model(file: Path) -> bool:
    """Some people give a frozen GraphDef the name saved_model.pb."""
    with file.open("rb") as stream:
        start = stream.read(64)
    return start.startswith(b"\x08") or b"saved_model_schema_version" in start


def _saved_model_parts(folder: Path) -> list[Part]:
    def part(file: Path) -> Part:
        return Part.of_file(file.relative_to(folder).as_posix(), file)

    assets = [
        Path(parent, name)
        for top in ASSET_FOLDERS
        for parent, _, names in os.walk(folder / top, followlinks=True)
        for name in names
    ]
    return [
        part(graph_file_in(folder) or folder / GRAPH_FILES[0]),
        *checkpoint_parts(folder / CHECKPOINT_PREFIX, CHECKPOINT_PREFIX),
        *map(part, sorted(assets)),
    ]


def _output_format(typed: PathLike, model_format: ModelFormat) -> ModelFormat:
    destination = Path(typed)
    extension = destination.suffix.lower()
    is_folder = os.fspath(typed).endswith(os.sep) or destination.is_dir()
    if is_folder and model_format != SAVED_MODEL:
        raise cannot_write(
            destination, "it is a folder, and only a SavedModel gives one; name a file"
        )
    is_foreign = extension in _FOREIGN_EXTENSIONS and not is_folder
    if is_foreign or extension in _KERAS_EXTENSIONS:
        raise cannot_write(
            destination,
            f"graphfold writes .pb, .pbtxt, .meta and SavedModels, not {extension} files. "
            "Write one of those, and convert it",
        )
    if model_format == SAVED_MODEL and destination.name in GRAPH_FILES:
        raise cannot_write(
            destination, "name the folder to get a SavedModel, or another file to get a GraphDef"
        )
    return model_format if is_folder else _FORMATS.get(extension, model_format)
