"""_guard.py PARENT COMMAND...: runs a command, and exits with its status once nothing of it is left.

It ends the command on SIGTERM, or when the process PARENT has died. That takes a process of its own, because
a killed Python runs no clean-up. It is run as a script, and imports only the standard library.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
POLL_SECONDS = 0.02
# Time to save a checkpoint, or for a launcher to end its ranks on other nodes.
GRACE_SECONDS = 10


def signal_children(number: int) -> None:
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if b"\nPPid:\t%d\n" % os.getpid() in status.read_bytes():
                os.kill(int(status.parent.name), number)


def has_children() -> bool:
    """Reaps those that have ended."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def main(parent: int, words: list[str]) -> int:
    signals: list[int] = []
    for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(each, lambda number, _: signals.append(number))
    # Ranks that lose their launcher become this process's children.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *(ctypes.c_ulong(value) for value in (1, 0, 0, 0)))
    try:
        job = subprocess.Popen(words)
    except OSError as error:
        print(f"syncyte: error: {words[0]} cannot be started: {error.strerror}.", file=sys.stderr)
        return 1
    while job.poll() is None and not signals and os.getppid() == parent:
        time.sleep(POLL_SECONDS)

    signal_children(signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while job.poll() is None or has_children():
        if time.monotonic() > deadline:
            signal_children(signal.SIGKILL)
        time.sleep(POLL_SECONDS)
    return job.returncode if job.returncode >= 0 else 128 - job.returncode


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
