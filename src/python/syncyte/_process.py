"""Runs the program, and turns what it says into a progress bar, warnings and exceptions."""

import json
import os
import selectors
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NoReturn

from tqdm.auto import tqdm

from .errors import InputError, StoppedError, SyncyteError, SyncyteWarning

# A launcher may put a rank's number in front of these.
PROGRESS = '{"activity":'
WARNING = "syncyte: warning: "
ERROR = "syncyte: error: "
BAD_INPUT = 2
STOPPED = 75


class Display:
    """One bar at a time, for the activity in hand. That of the training stays."""

    def __init__(self) -> None:
        self._bar: tqdm[NoReturn] | None = None
        self._activity = ""

    def advance(self, report: str) -> None:
        event = json.loads(report)
        if self._bar is None or event["activity"] != self._activity:
            if self._bar is not None:
                self._bar.total = self._bar.n  # early stopping is no failure
            self.close()
            self._activity = event["activity"]
            self._bar = tqdm(
                desc=self._activity,
                total=event["total"],
                initial=event["done"],
                leave=self._activity == "Training",
                bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
            )
        rate = f"{event['cells_per_second'] or 0:,.0f} cells/s"
        self._bar.n = event["done"]
        self._bar.set_postfix_str(", ".join(filter(None, [event["detail"], rate])))

    def say(self, line: str) -> None:
        if self._bar is not None and self._bar.n >= self._bar.total:
            self.close()
        tqdm.write(line)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None


def _lines(*streams: IO[bytes] | None) -> Iterator[tuple[int, str]]:
    """The lines of several pipes as they come, each with the place of its pipe."""
    rests = [b""] * len(streams)
    with selectors.DefaultSelector() as selector:
        for place, stream in enumerate(streams):
            if stream is not None:
                selector.register(stream, selectors.EVENT_READ, place)
        while selector.get_map():
            for key, _ in selector.select():
                piece = os.read(key.fd, 1 << 16)
                if not piece:
                    selector.unregister(key.fileobj)
                *whole, rests[key.data] = (rests[key.data] + (piece or b"\n")).split(b"\n")
                yield from ((key.data, line.decode(errors="replace").rstrip()) for line in whole if line)


def _failure(status: int, last_news: str, complaints: list[str]) -> SyncyteError:
    if status == STOPPED:
        return StoppedError(f"{last_news or 'The run stopped early.'} In Python that is resume=True.")
    for line in complaints:
        if ERROR in line:
            return (InputError if status == BAD_INPUT else SyncyteError)(line.partition(ERROR)[2])
    cause = f"syncyte ended with status {status}."
    if status == 128 + signal.SIGKILL:
        cause = "syncyte was killed, which often means that memory ran out. Give max_memory, or more memory."
    return SyncyteError("\n".join([cause, *complaints[-30:]]))


def run_program(
    words: Sequence[str],
    keep_open: int,
    reword: Callable[[str], str],
    variables: Mapping[str, str],
    answer: list[str] | None = None,
) -> None:
    """However it ends, no process is left. The descriptor `keep_open` is held until then.

    With `answer`, the standard output is added to that, and not shown.
    """
    guard = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_guard.py")), str(os.getpid())]
    display = Display()
    last_news = ""
    complaints: list[str] = []
    # In a session of its own, so that a signal to a notebook's process group does not kill the guard.
    with subprocess.Popen(
        [*guard, *words],
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[keep_open],
        start_new_session=True,
    ) as process:
        try:
            for is_stderr, line in _lines(process.stdout, process.stderr):
                if is_stderr and WARNING in line:
                    warnings.warn(reword(line.partition(WARNING)[2]), SyncyteWarning, stacklevel=4)
                elif is_stderr:
                    complaints.append(reword(line))
                elif answer is not None:
                    answer.append(line)
                elif PROGRESS in line and line.endswith("}"):
                    display.advance(line[line.index(PROGRESS) :])
                else:
                    last_news = reword(line)
                    display.say(last_news)
        except BaseException:
            process.terminate()
            process.communicate()
            raise
        finally:
            display.close()
    # `doctor` answers, and also fails, when it finds a fault.
    if process.returncode != 0 and not (answer and answer[-1] == "]"):
        raise _failure(process.returncode, last_news, complaints)
    for line in complaints:
        print(line, file=sys.stderr)
