"""Finds the program and its launcher."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from .errors import InputError, NotInstalledError


def _folder_beside() -> Path:
    """Where the install that holds this package has its programs."""
    home = Path(__file__).resolve().parents[1]
    if home.match("src/python"):
        return home.parents[1] / "build/bin"
    if home.match("lib*/python*/*-packages"):
        return home.parents[2] / "bin"
    return home / "bin"  # after pip's --target


def find_program() -> Path:
    if given := os.environ.get("SYNCYTE_PROGRAM"):
        if found := shutil.which(given):
            return Path(found).resolve()
        raise NotInstalledError(f"SYNCYTE_PROGRAM is {given}, which is no program. Correct it, or unset it.")
    if found := shutil.which("syncyte", path=_folder_beside()) or shutil.which("syncyte"):
        return Path(found).resolve()
    raise NotInstalledError(
        f"The syncyte program is neither in {_folder_beside()} nor on the PATH. Build it with jobs/setup.sh, "
        "or set SYNCYTE_PROGRAM to its path."
    )


def start_words(ranks: int | None, launcher: str | Sequence[str] | None) -> list[str]:
    """The command line, up to and with the program."""
    if ranks is not None and not (str(ranks).isdecimal() and ranks >= 1):
        raise InputError(f"ranks is {ranks!r}. Give a whole number, 1 or more.")
    program = find_program()
    if launcher:
        words = shlex.split(launcher) if isinstance(launcher, str) else [str(word) for word in launcher]
        if not shutil.which(words[0]):
            raise NotInstalledError(f"The launcher {words[0]} is not on the PATH. Give its whole path.")
    elif ranks is None or ranks == 1:
        return [str(program)]
    # Another MPI's mpirun would start separate jobs, so a bare mpirun is never guessed.
    elif own := shutil.which("syncyte-mpirun", path=program.parent) or shutil.which("syncyte-mpirun"):
        words = [own]
    else:
        raise NotInstalledError(
            f"syncyte-mpirun is neither in {program.parent} nor on the PATH. Give the launcher of the MPI "
            'that syncyte was built with, such as launcher="srun".'
        )
    return [*words, *([] if ranks is None else ["-n", str(ranks)]), str(program)]
