"""Jobs in the background, and what can be done to them from outside."""

import contextlib
import fcntl
import os
import re
import shutil
import struct
import subprocess
import termios
import time
import uuid

import psutil
import pytest

from support import program


def wait_until(condition, seconds=60, pause=0.01):
    """Returns what `condition` gave."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(pause)
    return result


def with_tmpfs(folder, size, before="true"):
    """A command's prefix that gives it a small file system of its own at `folder`."""
    script = f'mount -t tmpfs -o size={size} tmpfs "$0" && {before} && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
    if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this user cannot mount a file system of their own")
    return prefix


class Job:
    """Its processes are known by a mark in their environment, and so are found on any namespace host."""

    def __init__(self, process, mark, log, errors):
        self.process, self.mark, self.log, self.errors = process, mark, log, errors

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process.environ().get("SYNCYTE_TEST_JOB") == self.mark:
                    found.append(process)
        return found

    def ranks(self):
        """By rank, those that have started."""
        ranks = {}
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                if process.name() == "syncyte":
                    ranks[int(process.environ().get("PMIX_RANK", 0))] = process
        return ranks

    def wait_for(self, pattern):
        def has_come():
            has_ended = self.process.poll() is not None
            found = re.search(pattern, self.log.read_text())
            assert found or not has_ended, self.log.read_text() + self.errors.read_text()
            return found

        wait_until(has_come)

    def wait(self, seconds=60):
        """The exit status, once no process is left."""
        wait_until(lambda: self.process.poll() is not None and not self.processes(), seconds)
        return self.process.returncode


def training(data, out, **options):
    """`data` is one input or a list."""
    how = {name: options.pop(name) for name in program.RUN_KEYWORDS if name in options}
    data = data if isinstance(data, list) else [data]
    return running(["train", *data, *program.flags(out=out, **options)], out.parent, **how)


@contextlib.contextmanager
def running(arguments, folder, ranks=1, env=None, prefix=(), binary=program.BIN / "syncyte"):
    """Any command, with its logs in `folder`."""
    mark = uuid.uuid4().hex
    log, errors = (folder / f"{mark}.{kind}" for kind in ["log", "errors"])
    errors.touch()
    words = program.command(*arguments, ranks=ranks, errors=errors, binary=binary)
    env = {"SYNCYTE_TEST_JOB": mark} | (env or {})
    with (
        log.open("w") as file,
        program.started([*prefix, *words], env, stdout=file, stderr=subprocess.STDOUT) as process,
    ):
        job = Job(process, mark, log, errors)
        try:
            yield job
        finally:
            for left in job.processes():
                with contextlib.suppress(psutil.Error):
                    left.kill()


@contextlib.contextmanager
def held_in_mid_read(*arguments):
    """A command that has opened its inputs, and goes on when the scope ends. `.said` is then its stderr."""
    # This query gets two warnings, and the pipe has room only for the first.
    words = program.command(*arguments, f"--cells=batch != 'nonesuch' and batch != '{'long' * 200}'")
    reader, writer = os.pipe()
    size = os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096) - 600))
    with (
        open(reader, "rb") as errors,
        program.started(words, stdout=subprocess.DEVNULL, stderr=writer) as job,
    ):
        os.close(writer)
        wait_until(lambda: struct.unpack("i", fcntl.ioctl(reader, termios.FIONREAD, bytes(4)))[0] > size)
        yield job
        assert job.poll() is None
        first, second, job.said = errors.read()[size:].decode().split("\n", 2)
        job.wait()
    assert ("nonesuch" in first, "longlong" in second) == (True, True), first


def put_first_checkpoint_in(out):
    """The checkpoint of version 1, of tests/data/cells.h5ad. Returns the options that it was made with."""
    out.mkdir()
    shutil.copy(program.ROOT / "tests/data/checkpoint_v1.h5", out / "checkpoint.h5")
    return {"batch_key": "batch", "n_hidden": 4, "n_latent": 2, "batch_size": 64, "max_epochs": 2, "seed": 5}


def assert_same_files(run, unbroken):
    """Bit for bit, but for the times."""
    for name in ["latent.h5ad", "model.h5", "model.pt"]:
        assert (run.path / name).read_bytes() == (unbroken.path / name).read_bytes(), name
    assert run.history.drop(columns="seconds").equals(unbroken.history.drop(columns="seconds"))
    assert sorted(os.listdir(run.path)) == sorted(os.listdir(unbroken.path))
