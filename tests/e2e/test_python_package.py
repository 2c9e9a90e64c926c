"""The Python package as users install it: outside the checkout, and without TensorFlow."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import BIN, ROOT

PACKAGE = ROOT / "client" / "python"
USE = """
import importlib.metadata, importlib.util, pathlib, sys, graphfold
assert pathlib.Path(graphfold.__file__).is_relative_to(sys.prefix)
assert pathlib.Path(graphfold.__file__).with_name("py.typed").exists()
assert importlib.util.find_spec("tensorflow") is None
assert importlib.util.find_spec("graphfold.keras.trainable") is not None
_, report = graphfold.Client(sys.argv[1]).optimize(sys.argv[2], destination="out.pb")
assert report.graphfold_version == importlib.metadata.version("graphfold")
print(report.batch_norms_folded)
"""
USE_ENGINE = """
import importlib.metadata, sys, graphfold
result = graphfold.optimize(sys.argv[1], "out.pb")
assert result.report.graphfold_version == importlib.metadata.version("graphfold-engine")
print(result)
"""
# What every Linux with Python has. All else must be inside the wheel.
SYSTEM_LIBRARIES = {"libc", "libm", "libz", "libgcc_s", "libstdc++"}


def run(*command, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= variables
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A copy of the packages' files, so that what is tested need not be committed yet."""
    folder = tmp_path_factory.mktemp("repository")
    litter = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
    for name in ("python", "engine"):
        shutil.copytree(ROOT / "client" / name, folder / "client" / name, ignore=litter)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        run(*git, *step)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installs_and_optimizes(python, repository, server, tmp_path, source):
    pip = (sys.executable, "-m", "pip")
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "-w", tmp_path, repository / "client" / "python")
        (requirement,) = tmp_path.glob("graphfold-*-py3-none-any.whl")
    else:
        requirement = f"git+{repository.as_uri()}#subdirectory=client/python"
    run(*pip, "--python", python, "install", requirement)
    model = ROOT / "docs" / "demo" / "digits.pb"
    assert run(python, "-c", USE, server.address, model, cwd=tmp_path) == "4\n"

    command = [python, "-I", "-m", "graphfold", "verify", model, tmp_path / "out.pb"]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1 and "TensorFlow, which is not installed" in refused.stderr
    run(*pip, "--python", python, "uninstall", "--yes", "graphfold")


def test_the_engine_installs_from_git_with_its_libraries(python, repository, tmp_path):
    pip = (sys.executable, "-m", "pip", "--python", python)
    url = f"git+{repository.as_uri()}#subdirectory=client"
    run(*pip, "install", f"{url}/python", f"{url}/engine", GRAPHFOLD_BIN=str(BIN))
    model = ROOT / "docs" / "demo" / "digits.pb"
    assert "Folded 4 of 4" in run(python, "-c", USE_ENGINE, model, cwd=tmp_path, PATH="")
    assert "80 nodes" in run(python.with_name("graphfold"), "inspect", model)

    venv = python.parents[1]
    programs = list(venv.glob("lib/*/site-packages/graphfold_engine/bin/*"))
    assert len(programs) == 2
    found = re.findall(r"(\S+)\.so\S* => (\S+)", run("ldd", *programs))
    assert {name for name, path in found if not path.startswith(str(venv))} <= SYSTEM_LIBRARIES
    run(*pip, "uninstall", "--yes", "graphfold", "graphfold-engine")


def test_the_message_classes_are_those_of_the_protos(tmp_path):
    run(ROOT / "tools" / "make_python_protos.sh", tmp_path)
    fresh = {path.name: path.read_text() for path in tmp_path.glob("graphfold/v1/*")}
    kept = {path.name: path.read_text() for path in PACKAGE.glob("graphfold/v1/*_pb2.py*")}
    assert kept == fresh, "run tools/make_python_protos.sh"
