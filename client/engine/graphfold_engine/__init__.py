"""graphfold's programs lie in bin/, beside this file. These functions put them on the PATH."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def run_cli() -> NoReturn:
    _become("graphfold")


def run_server() -> NoReturn:
    _become("graphfold-server")


def _become(name: str) -> NoReturn:
    # Python ignores SIGPIPE, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("bin") / name, [name, *sys.argv[1:]])
