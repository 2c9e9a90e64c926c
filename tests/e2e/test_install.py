"""The Debian packages, made of what `cmake --install` installs, unpacked elsewhere."""

import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
DIGITS = HERE.parents[1] / "docs" / "demo" / "digits.pb"


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def root(graphfold_program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", graphfold_program.parents[1] / "CPackConfig.cmake", "-B", folder)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)
    return folder


def test_the_package_has_working_programs_their_dependencies_and_a_unit(root, tmp_path):
    text = run(root / "usr/bin/graphfold", "optimize", DIGITS, "-o", tmp_path / "out.pb")
    assert "Folded 4 of 4" in text
    assert run(root / "usr/bin/graphfold-server", "--version").startswith("graphfold-server ")
    (package,) = root.glob("graphfold_*.deb")
    assert "libprometheus-cpp-pull" in run("dpkg-deb", "--field", package, "Depends")
    unit = root / "usr/lib/systemd/system/graphfold-server.service"
    assert "ExecStart=graphfold-server\n" in unit.read_text()


def test_another_cmake_project_links_the_client(root, cli, server, tmp_path):
    prefix = f"-DCMAKE_PREFIX_PATH={root / 'usr'}"
    run("cmake", "-S", HERE / "client_project", "-B", tmp_path, "-G", "Ninja", prefix)
    run("cmake", "--build", tmp_path)
    text = run(tmp_path / "fold_remotely", server.address, DIGITS, tmp_path / "theirs.pb")
    assert text == "4 batch norms folded\n"
    cli("optimize", DIGITS, "-o", tmp_path / "ours.pb")
    assert (tmp_path / "theirs.pb").read_bytes() == (tmp_path / "ours.pb").read_bytes()


def test_the_credentials_header_keeps_its_released_path(root, tmp_path):
    source = tmp_path / "tls.cc"
    source.write_text('#include "server/transport/credential_files.h"\ngraphfold::TlsFiles tls;\n')
    run("c++", "-std=c++20", "-fsyntax-only", "-I", root / "usr/include/graphfold", source)
