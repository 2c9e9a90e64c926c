"""Writes a result whole or not at all, and loses none of the user's files to it."""

import filecmp
import os
import re
import shutil
import signal
import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from graphfold.errors import ModelError, ProtocolError
from graphfold.parts import ChunkReader, only_part
from graphfold.saved_model_layout import OWN_FILES, TOP_ENTRIES, companion_files, graph_file_in
from graphfold.v1.model_pb2 import ModelHeader

_CHUNK_BYTES = 1 << 20
_STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGHUP", "SIGINT", "SIGTERM")]


def cannot_write(destination: Path, why: str) -> ModelError:
    return ModelError(f"cannot write {str(destination)!r}: {why}")


def check_destination(
    destination: Path, writes_folder: bool, brought: Collection[str] = ()
) -> None:
    """`brought` names the files that come with the model."""
    if not destination.resolve().parent.is_dir():
        raise cannot_write(destination, "its folder does not exist")
    if not destination.exists():
        return
    if not writes_folder:
        if not destination.is_file():
            raise cannot_write(destination, "it is a folder or a device")
        return
    if not destination.is_dir():
        raise cannot_write(destination, "it is a file, and a SavedModel is a folder")
    replaceable = {*TOP_ENTRIES, *brought} if graph_file_in(destination) else set()
    if others := {entry.name for entry in destination.iterdir()} - replaceable:
        raise cannot_write(
            destination,
            f"it holds {min(others)!r}, which is no part of a SavedModel and would be lost",
        )


def check_keeps_inputs(destination: Path, inputs: Iterable[Path]) -> None:
    for each in inputs:
        if destination.exists() and each.exists() and destination.samefile(each):
            raise cannot_write(destination, f"it would overwrite the input {str(each)!r}")


def write_file(destination: Path, header: ModelHeader, chunks: Iterator[bytes]) -> Path:
    with (
        _received(destination, only_part(header, chunks)) as content,
        _published(destination) as fresh,
        fresh.open("xb") as file,
    ):
        file.writelines(content)
    return destination


def write_folder(
    destination: Path, sent: Collection[str], header: ModelHeader, chunks: Iterator[bytes]
) -> Path:
    """`sent` names the files of `destination` that were the input, which the result stands for."""
    with (
        _received(destination, _all_parts(header, chunks)) as content,
        _published(destination) as fresh,
    ):
        reader = ChunkReader(content)
        for part in header.parts:
            path = _path_inside(fresh, part.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.writelines(reader.take(part.size))
        if graph_file_in(fresh) is None:
            raise ProtocolError("the server sent a SavedModel without saved_model.pb")
        _mark_copies(fresh, destination)
        check_destination(destination, True, _entries_of(fresh))
        _keep_other_files(destination, fresh, sent)
    return destination


def _time_of_copies(folder: Path) -> int | None:
    """No archive or file system's clock puts two files just this far apart. The program agrees."""
    graph = graph_file_in(folder)
    return None if graph is None else graph.stat().st_mtime_ns - 1000


def _is_copy(file: Path, folder: Path) -> bool:
    return file.stat().st_mtime_ns == _time_of_copies(folder)


def _mark_copies(fresh: Path, replaced: Path) -> None:
    """Any edit changes that time. A file that was the user's own in `replaced` stays so."""
    time = _time_of_copies(fresh)
    for file in companion_files(fresh):
        old = replaced / file.name
        if time is not None and (not old.exists() or _is_copy(old, replaced)):
            os.utime(file, ns=(time, time))


def _entries_of(path: Path) -> list[str]:
    return [entry.name for entry in path.iterdir()] if path.is_dir() else []


def _all_parts(header: ModelHeader, chunks: Iterator[bytes]) -> Iterator[memoryview]:
    reader = ChunkReader(chunks)
    yield from reader.take(sum(part.size for part in header.parts))
    reader.finish()


def _path_inside(folder: Path, name: str) -> Path:
    # Path(step).name differs from a step that holds a drive or separator of this system.
    steps = name.split("/")
    if any(step in ("", "..") or "\0" in step or Path(step).name != step for step in steps):
        raise ProtocolError(f"the server sent the part {name!r}, which is no path inside a folder")
    return folder.joinpath(*steps)


def _keep_other_files(destination: Path, fresh: Path, sent: Collection[str]) -> None:
    """Copies into `fresh` what is neither the old model's own nor replaced by the new one's."""
    if not destination.exists():
        return
    for old in _files_and_links(destination):
        name = old.relative_to(destination).as_posix()
        new = fresh / name
        if name in sent or re.fullmatch(OWN_FILES, name):
            continue
        if not new.exists():
            new.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(old, new, follow_symlinks=False)
        elif not _may_replace(old, new, name, destination):
            why = f"its file {name!r} would be lost to the result's own; move or delete it"
            raise cannot_write(destination, why)


def _may_replace(old: Path, new: Path, name: str, folder: Path) -> bool:
    """TensorFlow fills assets/, while people write what is in assets.extra/."""
    if old.is_symlink() or _is_copy(old, folder):
        return True
    return new.is_file() and (name.startswith("assets/") or filecmp.cmp(old, new, shallow=False))


def _files_and_links(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if entry.is_dir() and not entry.is_symlink():
            yield from _files_and_links(entry)
        else:
            yield entry


@contextmanager
def _received(destination: Path, pieces: Iterator[memoryview]) -> Iterator[Iterator[bytes]]:
    """Holds the download in a file without a name, of which even a killed process leaves none."""
    with tempfile.TemporaryFile(dir=destination.resolve().parent) as file:
        file.writelines(pieces)
        file.seek(0)
        yield iter(partial(file.read, _CHUNK_BYTES), b"")


@contextmanager
def _published(destination: Path) -> Iterator[Path]:
    """Gives a path out of sight, and moves what is made there to `destination`."""
    target = destination.resolve()
    with (
        _stop_signals_deferred(),
        tempfile.TemporaryDirectory(prefix=".graphfold-", dir=target.parent) as stage,
    ):
        fresh, old = Path(stage, "new"), Path(stage, "old")
        yield fresh
        check_destination(destination, fresh.is_dir(), _entries_of(fresh))
        if target.exists():
            shutil.copymode(target, fresh)
        try:
            if target.is_dir():
                target.rename(old)
            fresh.replace(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


@contextmanager
def _stop_signals_deferred() -> Iterator[None]:
    """By default they end Python without unwinding. Only the main thread may set handlers."""
    is_main = threading.current_thread() is threading.main_thread()
    # A handler that Python did not install reads as None, and could not be put back.
    deferred = [each for each in _STOP_SIGNALS if is_main and signal.getsignal(each) is not None]
    arrived: list[int] = []
    handlers = {each: signal.signal(each, lambda n, _: arrived.append(n)) for each in deferred}
    try:
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
        for number in arrived:
            signal.raise_signal(number)
