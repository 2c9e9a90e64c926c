"""tidy.py BUILD FILE...: runs clang-tidy on the files, with the flags of the build in BUILD.

clang-tidy spends most of its time on the libraries' headers, which it reads anew for each file.
So the files of a folder are joined, and checked as one. Two files whose private names clash go
into different batches. A batch that fails is halved until single files are left, and only those
can fail the run, so every message is about a real file.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

# Older versions also search the system's headers, and take twice as long.
PROGRAM = "clang-tidy-22"
CONFIGURATION = Path(__file__).resolve().parents[1] / ".clang-tidy"
# The name of a type, function or constant on a line that is not indented. A clash that this misses
# costs only time.
DEFINITION = re.compile(
    r"^(?=\w).*?(?<![:\w])((?:k?[A-Z]\w*[a-z]|main)\w*)(?:[(\[{]| [={:]| final)", re.MULTILINE
)
ALIAS = re.compile(r"^using .*", re.MULTILINE)


@dataclass
class Batch:
    # None for a file that must be checked alone.
    flags: list[str] | None
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)

    def takes(self, file: Path, flags: list[str] | None, names: set[str]) -> bool:
        is_alike = flags is not None and flags == self.flags and file.parent == self.files[0].parent
        return is_alike and names.isdisjoint(self.names)


def flags_by_file(build: Path) -> dict[Path, list[str]]:
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags[Path(entry["file"]).resolve()] = words[1 : words.index("-o")]
    return flags


def in_batches(files: list[Path], build: Path) -> list[Batch]:
    known_flags = flags_by_file(build)
    batches: list[Batch] = []
    for file in files:
        text = file.read_text()
        # A file of Highway kernels includes itself, once for each instruction set.
        flags = None if "foreach_target.h" in text else known_flags.get(file.resolve())
        names = set(DEFINITION.findall(ALIAS.sub("", text)))
        batch = next((each for each in batches if each.takes(file, flags, names)), None)
        if batch is None:
            batch = Batch(flags)
            batches.append(batch)
        batch.files.append(file)
        batch.names |= names
    return sorted(batches, key=lambda batch: len(batch.files), reverse=True)


def clang_tidy(*arguments: str | Path) -> "subprocess.CompletedProcess[str]":
    command = [PROGRAM, "--quiet", f"--config-file={CONFIGURATION}", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def are_clean_together(files: list[Path], flags: list[str]) -> bool:
    # Some checks pass over included files, so the texts themselves are joined.
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.write("\n".join(file.read_text() for file in files))
        joined.flush()
        return clang_tidy(joined.name, "--", *flags).returncode == 0


def are_clean(files: list[Path], flags: list[str], build: Path) -> bool:
    """Prints what is wrong with them."""
    if len(files) == 1:
        result = clang_tidy("-p", build, *files)
        if result.returncode != 0:
            print(f"{files[0]}:\n{result.stdout}", flush=True)
        return result.returncode == 0
    if are_clean_together(files, flags):
        return True
    middle = len(files) // 2
    halves = [are_clean(half, flags, build) for half in (files[:middle], files[middle:])]
    return all(halves)


def main(build: Path, files: list[Path]) -> int:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        checks = [
            threads.submit(are_clean, batch.files, batch.flags or [], build)
            for batch in in_batches(files, build)
        ]
    return 0 if all(check.result() for check in checks) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), [Path(each) for each in sys.argv[2:]]))
