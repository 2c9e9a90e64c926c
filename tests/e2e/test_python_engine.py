"""The private engine's life: how it is found, what it opens, and when it ends."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from conftest import PATIENCE_SECONDS, ROOT

import graphfold

pytestmark = pytest.mark.usefixtures("engine_on_path")

DIGITS = (ROOT / "docs" / "demo" / "digits.pb").read_bytes()
HANG_IN_A_CALL = """
import graphfold, sys
def hang(_):
    print(flush=True)
    sys.stdin.read()
graphfold.optimize(open(sys.argv[1], "rb").read(), on_progress=hang)
"""


def engines_of(parent):
    children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    commands = {int(pid): Path(f"/proc/{pid}/cmdline").read_bytes() for pid in children}
    return [pid for pid, command in commands.items() if b"--stop-with-stdin" in command]


def socket_inodes(pid, table):
    links = {os.readlink(each) for each in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [row.split() for row in Path(f"/proc/{pid}/net/{table}").read_text().splitlines()]
    column = 6 if table == "unix" else 9
    return [row[column] for row in rows[1:] if f"socket:[{row[column]}]" in links]


def test_it_opens_no_port_and_leaves_nothing(monkeypatch, tmp_path):
    # The folder is too long for a socket's path, and would not pass in a URI.
    scratch = tmp_path / ("a %20 b?#" * 15)
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setenv("GRAPHFOLD_SERVER_HEALTH_LISTEN", "127.0.0.1:0")
    seen = []

    def look(_):
        (engine,) = engines_of(os.getpid())
        (folder,) = scratch.iterdir()
        has_sockets = [bool(socket_inodes(engine, table)) for table in ("unix", "tcp", "tcp6")]
        seen.append((has_sockets, folder.stat().st_mode & 0o777))

    graphfold.optimize(DIGITS, passes="fold_constants", on_progress=look)
    assert seen == [([True, False, False], 0o700)]
    assert engines_of(os.getpid()) == [] and list(scratch.iterdir()) == []


def test_it_ends_with_a_parent_that_is_killed(tmp_path):
    command = [sys.executable, "-c", HANG_IN_A_CALL, ROOT / "docs" / "demo" / "digits.pb"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, env=environment) as parent:
        parent.stdout.readline()
        (engine,) = engines_of(parent.pid)
        ending = os.pidfd_open(engine)
        parent.kill()
    assert select.select([ending], [], [], PATIENCE_SECONDS)[0] == [ending]
    os.close(ending)


def test_its_death_is_named(monkeypatch):
    pack = graphfold.client.pack

    def kill_first(*arguments):
        os.kill(*engines_of(os.getpid()), signal.SIGKILL)
        return pack(*arguments)

    monkeypatch.setattr(graphfold.client, "pack", kill_first)
    with pytest.raises(graphfold.EngineError, match=r"ended during the call \(Killed\)"):
        graphfold.optimize(DIGITS)


def test_a_missing_or_old_one_says_how_to_get_one(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(graphfold.EngineError, match="no engine.*graphfold-engine wheel"):
        graphfold.optimize(DIGITS)
    (tmp_path / "graphfold-server").write_text("#!/bin/sh\necho unknown flag; exit 2\n")
    (tmp_path / "graphfold-server").chmod(0o755)
    with pytest.raises(graphfold.EngineError, match="unknown flag.*graphfold-engine wheel"):
        graphfold.optimize(DIGITS)


def test_it_takes_named_pipelines(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("mine.txtpb").write_text('pipelines { name: "mine" passes: "fold_constants" }')
    _, report = graphfold.optimize(DIGITS, passes="mine", pipelines="mine.txtpb")
    assert report.passes[0].name == "fold_constants"
    with pytest.raises(graphfold.EngineError, match="absent.txtpb"):
        graphfold.optimize(DIGITS, pipelines="absent.txtpb")
