"""Models as files and folders, by the same rules as the `graphfold` program."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from graphfold.errors import ModelError, ProtocolError
from graphfold.parts import GRAPH_PART, ChunkReader, Parcel, Part, only_part
from graphfold.v1.model_pb2 import (
    GRAPH_DEF,
    GRAPH_DEF_TEXT,
    META_GRAPH_DEF,
    SAVED_MODEL,
    ModelFormat,
    ModelHeader,
)

PathLike = str | os.PathLike[str]

_FORMATS = {".pb": GRAPH_DEF, ".pbtxt": GRAPH_DEF_TEXT, ".meta": META_GRAPH_DEF}
_KERAS_EXTENSIONS = {".keras", ".h5", ".hdf5"}
_GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
_ASSET_FOLDERS = ("assets", "assets.extra")
# All that TensorFlow and Keras put at the top of a SavedModel.
_SAVED_MODEL_ENTRIES = {
    *_GRAPH_FILES,
    *_ASSET_FOLDERS,
    *("variables", "fingerprint.pb", "keras_metadata.pb", "debug"),
}
_CHECKPOINT_SUFFIX = r"\.index|\.data-\d+-of-\d+"


def locate(path: Path) -> tuple[ModelFormat, Path]:
    """The format of the model at `path`, and its file or folder."""
    if path.is_dir():
        if _graph_file_in(path) is None:
            raise ModelError(f"{str(path)!r} is not a SavedModel: it has no saved_model.pb")
        return SAVED_MODEL, path
    if path.suffix.lower() in _KERAS_EXTENSIONS:
        raise ModelError(
            f"{str(path)!r} is a Keras file, which holds no TensorFlow graph. Export it with "
            "keras.models.load_model(FILE).export(FOLDER), and give that folder"
        )
    if path.name in _GRAPH_FILES and _starts_like_saved_model(path):
        return SAVED_MODEL, path.parent
    return _FORMATS.get(path.suffix.lower(), GRAPH_DEF), path


def pack_path(path: Path, destination: Path) -> Parcel:
    model_format, path = locate(path)
    is_folder = model_format == SAVED_MODEL
    parts = _saved_model_parts(path) if is_folder else [Part.of_file(GRAPH_PART, path)]
    output_format = _output_format(destination, model_format)
    writes_folder = output_format == SAVED_MODEL
    _check_destination(destination, writes_folder)
    write = _write_folder if writes_folder else _write_file
    return Parcel(model_format, parts, output_format, partial(write, destination))


def checkpoint_prefix(typed: PathLike) -> Path:
    """A shell completes a prefix to the name of one of its files, so those count too."""
    prefix = re.sub(rf"({_CHECKPOINT_SUFFIX}|\.meta)$", "", os.fspath(typed))
    if not os.path.exists(prefix + ".index"):
        raise ModelError(
            f"there is no checkpoint {os.fspath(typed)!r}: give the path of its .index file "
            "without that ending, such as train/model.ckpt-1000"
        )
    return Path(prefix)


def checkpoint_parts(prefix: Path, part_prefix: str) -> list[Part]:
    pattern = re.compile(f"{re.escape(prefix.name)}({_CHECKPOINT_SUFFIX})")
    return [
        Part.of_file(part_prefix + match[1], file)
        for file in sorted(prefix.parent.glob("*"))
        if (match := pattern.fullmatch(file.name))
    ]


def _graph_file_in(folder: Path) -> Path | None:
    return next((folder / name for name in _GRAPH_FILES if (folder / name).exists()), None)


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
        for top in _ASSET_FOLDERS
        for parent, _, names in os.walk(folder / top, followlinks=True)
        for name in names
    ]
    return [
        part(_graph_file_in(folder) or folder / _GRAPH_FILES[0]),
        *checkpoint_parts(folder / "variables" / "variables", "variables/variables"),
        *map(part, sorted(assets)),
    ]


def _output_format(destination: Path, model_format: ModelFormat) -> ModelFormat:
    if destination.suffix.lower() in _KERAS_EXTENSIONS:
        raise _cannot_write(destination, "graphfold writes .pb, .pbtxt, .meta and SavedModels")
    if model_format == SAVED_MODEL and destination.name in _GRAPH_FILES:
        raise _cannot_write(
            destination, "name the folder to get a SavedModel, or another file to get a GraphDef"
        )
    if destination.is_dir():
        return model_format
    return _FORMATS.get(destination.suffix.lower(), model_format)


def _check_destination(destination: Path, writes_folder: bool) -> None:
    if not destination.resolve().parent.is_dir():
        raise _cannot_write(destination, "its folder does not exist")
    if not destination.exists():
        return
    if not writes_folder:
        if not destination.is_file():
            raise _cannot_write(destination, "it is a folder or a device")
        return
    if not destination.is_dir():
        raise _cannot_write(destination, "it is a file, and a SavedModel is a folder")
    replaceable = _SAVED_MODEL_ENTRIES if _graph_file_in(destination) else set()
    if others := {entry.name for entry in destination.iterdir()} - replaceable:
        raise _cannot_write(
            destination,
            f"it holds {min(others)!r}, which is no part of a SavedModel and would be lost",
        )


def _cannot_write(destination: Path, why: str) -> ModelError:
    return ModelError(f"cannot write {str(destination)!r}: {why}")


@contextmanager
def _published(destination: Path) -> Iterator[Path]:
    """Gives a path out of sight, and moves what is made there to `destination`."""
    target = destination.resolve()
    with tempfile.TemporaryDirectory(prefix=".graphfold-", dir=target.parent) as stage:
        fresh, old = Path(stage, "new"), Path(stage, "old")
        yield fresh
        _check_destination(destination, fresh.is_dir())
        if target.exists():
            shutil.copymode(target, fresh)
        try:
            if target.is_dir():
                target.rename(old)
            fresh.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


def _write_file(destination: Path, header: ModelHeader, chunks: Iterator[bytes]) -> Path:
    with _published(destination) as fresh, fresh.open("xb") as file:
        file.writelines(only_part(header, chunks))
    return destination


def _write_folder(destination: Path, header: ModelHeader, chunks: Iterator[bytes]) -> Path:
    reader = ChunkReader(chunks)
    with _published(destination) as fresh:
        for part in header.parts:
            path = _path_inside(fresh, part.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.writelines(reader.take(part.size))
        reader.finish()
        if _graph_file_in(fresh) is None:
            raise ProtocolError("the server sent a SavedModel without saved_model.pb")
    return destination


def _path_inside(folder: Path, name: str) -> Path:
    # Path(step).name differs from a step that holds a drive or separator of this system.
    steps = name.split("/")
    if any(step in ("", "..") or "\0" in step or Path(step).name != step for step in steps):
        raise ProtocolError(f"the server sent the part {name!r}, which is no path inside a folder")
    return folder.joinpath(*steps)
