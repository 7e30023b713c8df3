"""The wheel's commands. Each becomes the bundled program of its name."""

import os
import signal
import sys


def _become(name: str) -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    path = os.path.join(os.path.dirname(__file__), "syncyte/_bundle/bin", name)
    os.execv(path, [path, *sys.argv[1:]])


def program() -> None:
    _become("syncyte")


def mpirun() -> None:
    _become("syncyte-mpirun")


def launch() -> None:
    _become("syncyte-launch")
