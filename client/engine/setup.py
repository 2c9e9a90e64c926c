"""Builds the wheel. GRAPHFOLD_BIN names a folder of programs to use in place of compiling them."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ("graphfold", "graphfold-server")


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def compile_programs() -> Path:
    build = ROOT / "build"
    try:
        run("cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "-DGRAPHFOLD_TESTS=OFF")
    except (OSError, subprocess.CalledProcessError):
        packages = " ".join((ROOT / "apt-packages.txt").read_text().split())
        sys.exit(f"The engine is compiled from source. On Debian 12: apt-get install {packages}")
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()), "--target", *PROGRAMS)
    return build / "bin"


class BuildWithPrograms(build_py):
    def run(self) -> None:
        super().run()
        source = Path(os.environ.get("GRAPHFOLD_BIN") or compile_programs())
        target = Path(self.build_lib, "graphfold_engine", "bin")
        target.mkdir(exist_ok=True)
        for name in PROGRAMS:
            run("install", "--strip", source / name, target / name)


class WheelWithLibraries(bdist_wheel):
    dist_dir: str

    def get_tag(self) -> tuple[str, str, str]:
        """The programs depend on the platform, but on no version of Python."""
        return "py3", "none", super().get_tag()[2]

    def run(self) -> None:
        """auditwheel copies in the libraries that not every Linux has."""
        destination = self.dist_dir
        with tempfile.TemporaryDirectory() as bare:
            self.dist_dir = bare
            super().run()
            (wheel,) = Path(bare).glob("*.whl")
            run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", destination, wheel)


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    distclass=PlatformDistribution,
    cmdclass={"build_py": BuildWithPrograms, "bdist_wheel": WheelWithLibraries},
)
